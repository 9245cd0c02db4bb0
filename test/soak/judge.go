package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/pkg/errors"
	clientv3 "go.etcd.io/etcd/client/v3"
	kerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

const searchTimeout = time.Minute

// judge holds what the clients have seen against itself, and against what etcd has now.
func judge(ctx context.Context, cluster *lab.Cluster, seen testimony) error {
	printRequests(seen)
	stored, err := readAll(ctx, cluster)
	if err == nil {
		seen.history = append(seen.history, finalReads(seen.history, stored, time.Since(seen.start))...)
		if err = checkLedger(seen.ledger, stored); err == nil {
			fmt.Printf("All %d acknowledged writes of the ledger are there.\n", len(seen.ledger))
		}
	}
	found := checkHistory(seen.history, searchTimeout)
	if found == nil {
		fmt.Println("The history is linearizable.")
		return err
	}
	picture := filepath.Join(cluster.Lab.Dir, "history.html")
	return kerrors.NewAggregate([]error{err, errors.WithMessage(found, "see "+picture), porcupine.VisualizePath(register, found.info, picture)})
}

func readAll(ctx context.Context, cluster *lab.Cluster) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	etcd, err := cluster.EtcdClient(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = etcd.Close() }()
	reply, err := etcd.Get(ctx, keyPrefix, clientv3.WithPrefix())
	if err != nil {
		return nil, errors.Wrap(err, "reading the writes back")
	}
	stored := map[string]string{}
	for _, kv := range reply.Kvs {
		stored[string(kv.Key)] = string(kv.Value)
	}
	return stored, nil
}

func printRequests(seen testimony) {
	answered, unanswered := map[verb]int{}, map[verb]int{}
	replies := []time.Duration{0, time.Since(seen.start)}
	for _, op := range seen.history {
		if op.answered {
			answered[op.verb]++
			replies = append(replies, op.reply)
		} else {
			unanswered[op.verb]++
		}
	}
	slices.Sort(replies)
	var silence time.Duration
	for i := range replies[1:] {
		silence = max(silence, replies[i+1]-replies[i])
	}
	fmt.Printf("Requests of %d clients to shared keys, with at most %s between two answers:\n", clientCount, silence.Round(100*time.Millisecond))
	for _, v := range []verb{read, write, swap} {
		fmt.Printf("%7d answered, %5d of unknown outcome  %s\n", answered[v], unanswered[v], v)
	}
}
