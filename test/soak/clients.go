package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

const (
	clientCount    = 4
	clientInterval = 100 * time.Millisecond
	requestTimeout = time.Second
	followInterval = time.Second

	// All clients share a few keys, and move on to others after keyLife, which keeps each key's history short.
	keyCount = 3
	keyLife  = 10 * time.Second

	keyPrefix = "/soak/"
)

// testimony is what clients have seen.
type testimony struct {
	// start is the zero of the operations' times.
	start   time.Time
	history []operation
	// ledger holds the acknowledged writes to keys that are written once.
	ledger map[string]string
}

type clients struct {
	all     []*client
	start   time.Time
	cancel  func()
	running sync.WaitGroup
	// access is what the clients are to use. Each takes it up between two requests.
	access atomic.Pointer[access]
}

type access struct {
	endpoints   []string
	certificate []byte
}

func readAccess(ctx context.Context, cluster *lab.Cluster) (*access, error) {
	endpoints, err := cluster.Endpoints(ctx)
	if err != nil {
		return nil, err
	}
	config, err := cluster.TLSConfig(ctx)
	if err != nil {
		return nil, err
	}
	return &access{endpoints: endpoints, certificate: config.Certificates[0].Certificate[0]}, nil
}

func startClients(ctx context.Context, cluster *lab.Cluster, seed uint64) (*clients, error) {
	first, err := readAccess(ctx, cluster)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	group := &clients{start: time.Now(), cancel: cancel}
	group.access.Store(first)
	for id := range clientCount {
		etcd, err := cluster.EtcdClient(ctx)
		if err != nil {
			group.stop()
			return nil, err
		}
		c := &client{
			id: id, etcd: etcd, certificate: first.certificate, dice: rand.New(rand.NewPCG(seed, uint64(100+id))), known: map[string]string{},
			testimony: testimony{start: group.start, ledger: map[string]string{}},
		}
		group.all = append(group.all, c)
		turn := func(ctx context.Context) {
			c.keepUp(ctx, cluster, group.access.Load())
			c.request(ctx)
		}
		group.running.Go(func() { wait.JitterUntilWithContext(ctx, turn, clientInterval*2/3, 1, true) })
	}
	group.running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) { group.follow(ctx, cluster) }, followInterval)
	})
	return group, nil
}

// follow keeps the last access when it cannot get one, as a client does whose management cluster is away.
func (g *clients) follow(ctx context.Context, cluster *lab.Cluster) {
	if now, err := readAccess(ctx, cluster); err == nil {
		g.access.Store(now)
	}
}

func (g *clients) stop() testimony {
	g.cancel()
	g.running.Wait()
	all := testimony{start: g.start, ledger: map[string]string{}}
	for _, c := range g.all {
		_ = c.etcd.Close() // It only reports that its context has ended.
		all.history = append(all.history, c.history...)
		maps.Copy(all.ledger, c.ledger)
	}
	return all
}

// client has one request in flight at a time.
type client struct {
	testimony
	id   int
	etcd *clientv3.Client
	// certificate is the one that etcd was made with, or an earlier one.
	certificate []byte
	dice        *rand.Rand
	serial      int
	// known is the value that the client last saw in each key, which its next swap expects.
	known map[string]string
}

// keepUp connects anew after a renewal. The CAs to trust change only along with the certificate.
func (c *client) keepUp(ctx context.Context, cluster *lab.Cluster, now *access) {
	if !bytes.Equal(now.certificate, c.certificate) {
		if etcd, err := cluster.EtcdClient(ctx, now.endpoints...); err == nil {
			_ = c.etcd.Close() // It only reports that its context has ended.
			c.etcd, c.certificate = etcd, now.certificate
		}
	}
	if !slices.Equal(now.endpoints, c.etcd.Endpoints()) {
		c.etcd.SetEndpoints(now.endpoints...)
	}
}

func (c *client) request(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	c.serial++
	unique := fmt.Sprintf("%d-%d", c.id, c.serial)
	if c.dice.IntN(4) == 0 {
		key := keyPrefix + "ledger/" + unique
		if _, err := c.etcd.Put(ctx, key, unique); err == nil {
			c.ledger[key] = unique
		}
		return
	}
	op := operation{
		client: c.id, verb: pick(c.dice, []verb{read, read, write, swap}),
		key: fmt.Sprintf("%sshared/%d/%d", keyPrefix, time.Since(c.start)/keyLife, c.dice.IntN(keyCount)),
	}
	if op.verb != read {
		op.value = unique
	}
	if op.verb == swap {
		op.expected = c.known[op.key]
	}
	op.call = time.Since(c.start)
	found, err := c.send(ctx, op)
	op.reply = time.Since(c.start)
	if op.found, op.answered = found, err == nil; op.answered {
		c.known[op.key] = op.after(found)
	}
	c.history = append(c.history, op)
}

// send returns the value that a read or a swap found.
func (c *client) send(ctx context.Context, op operation) (string, error) {
	switch op.verb {
	case write:
		_, err := c.etcd.Put(ctx, op.key, op.value)
		return "", errors.WithStack(err)
	case read:
		reply, err := c.etcd.Get(ctx, op.key)
		if err != nil {
			return "", errors.WithStack(err)
		}
		return valueOf(reply.Kvs), nil
	}
	condition := clientv3.Compare(clientv3.Value(op.key), "=", op.expected)
	if op.expected == "" {
		condition = clientv3.Compare(clientv3.CreateRevision(op.key), "=", 0)
	}
	reply, err := c.etcd.Txn(ctx).If(condition).Then(clientv3.OpPut(op.key, op.value)).Else(clientv3.OpGet(op.key)).Commit()
	switch {
	case err != nil:
		return "", errors.WithStack(err)
	case reply.Succeeded:
		return op.expected, nil
	}
	return valueOf(reply.Responses[0].GetResponseRange().Kvs), nil
}

func valueOf(kvs []*mvccpb.KeyValue) string {
	if len(kvs) == 0 {
		return ""
	}
	return string(kvs[0].Value)
}
