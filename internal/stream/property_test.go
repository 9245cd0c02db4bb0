package stream

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/offline"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/plainetcd"
)

var (
	seed  = flag.Uint64("seed", 0, "The seed of the writes and faults. The default is a random one, which a failure prints.")
	steps = flag.Int("steps", 600, "How many of them there are.")
)

// version is all that etcd says of a key.
type version struct {
	Value                            string
	Created, Modified, Number, Lease int64
}

type keys map[string]version

func keysOf(kvs []*mvccpb.KeyValue) keys {
	all := keys{}
	for _, kv := range kvs {
		all[string(kv.Key)] = version{string(kv.Value), kv.CreateRevision, kv.ModRevision, kv.Version, kv.Lease}
	}
	return all
}

// sample is what the source held at a revision, which was its latest at some moment between two times.
type sample struct {
	revision        int64
	asked, answered time.Time
	keys            keys
}

// history makes random writes and faults.
type history struct {
	*site
	*rand.Rand
	// leases have their TTLs. Those that were revoked are not among them.
	leases    map[clientv3.LeaseID]int64
	used      []clientv3.LeaseID
	samples   []sample
	snapshots sync.WaitGroup
}

// try gives up soon, because etcd drops a proposal that meets a change of leader. The samples do not rest on its outcome.
func (h *history) try(call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(h.ctx, time.Second)
	defer cancel()
	_ = call(ctx)
}

func (h *history) someKey(group int) string {
	return fmt.Sprintf("/%d/\x00\xff%02d", group, h.IntN(30))
}

func (h *history) someOperation(group int) clientv3.Op {
	key, value := h.someKey(group), strings.Repeat(fmt.Sprint(h.Int32()), h.IntN(300))
	switch n := h.IntN(10); {
	case n == 0:
		return clientv3.OpDelete(key, clientv3.WithRange(h.someKey(group)))
	case n <= 2:
		return clientv3.OpDelete(key)
	case n <= 5 && len(h.used) > 0:
		return clientv3.OpPut(key, value, clientv3.WithLease(h.used[h.IntN(len(h.used))]))
	}
	return clientv3.OpPut(key, value)
}

func (h *history) write() {
	operations := make([]clientv3.Op, 1+h.IntN(2)*h.IntN(4))
	for i, group := range h.Perm(4)[:len(operations)] {
		operations[i] = h.someOperation(group)
	}
	exists := clientv3.Compare(clientv3.Version(h.someKey(0)), ">", 0)
	h.try(func(ctx context.Context) error {
		_, err := h.Txn(ctx).If(exists).Then(operations...).Else(operations[0]).Commit()
		return err
	})
}

func (h *history) changeLeases() {
	revoke, ttl := len(h.used) > 3, 600+h.Int64N(600)
	h.try(func(ctx context.Context) error {
		if revoke {
			delete(h.leases, h.used[0])
			_, err := h.Revoke(ctx, h.used[0])
			h.used = h.used[1:]
			return err
		}
		lease, err := h.Grant(ctx, ttl)
		if err == nil {
			h.leases[lease.ID], h.used = ttl, append(h.used, lease.ID)
		}
		return err
	})
}

func (h *history) read(from *plainetcd.Cluster) (s sample) {
	h.EventuallyWithOffset(1, func() error {
		ctx, cancel := context.WithTimeout(h.ctx, time.Second)
		defer cancel()
		asked := time.Now()
		reply, err := from.Get(ctx, "\x00", clientv3.WithFromKey())
		if err == nil {
			s = sample{reply.Header.Revision, asked, time.Now(), keysOf(reply.Kvs)}
		}
		return err
	}).Should(Succeed())
	return s
}

// compact goes no further than the stream has come, as an API server's does not while the stream keeps up.
func (h *history) compact() {
	revision := h.awaitStored().Tip.Last - h.Int64N(2)*h.Int64N(20)
	h.try(func(ctx context.Context) error { _, err := h.Compact(ctx, revision); return err })
}

func (h *history) moveLeader() {
	next := h.Dial(h.IntN(3))
	defer next.Close()
	at, _ := next.Locate(h.ctx)
	for i := range h.Members {
		member := h.Dial(i)
		_ = member.MoveLeader(h.ctx, at.MemberID) // Only the leader can.
		member.Close()
	}
}

// around writes while something is down.
func (h *history) around(mend func()) {
	for range 10 {
		h.write()
	}
	h.samples = append(h.samples, h.read(h.Cluster))
	mend()
}

func (h *history) run() {
	faults := []func(){
		h.compact, h.moveLeader, h.compact,
		func() {
			name := fmt.Sprint("at-", len(h.samples))
			h.snapshots.Wait()
			h.snapshots.Go(func() { _, _ = h.Save(h.ctx, 1, h.archive(), name) }) // One that meets a fault is just not there.
		},
		func() {
			member := h.Members[h.watched.Load()]
			member.Kill()
			h.around(func() { h.must(h.Launch(member)) })
			h.must(h.Await(h.ctx))
		},
		func() { h.stop(); h.around(h.record) },
		func() { h.snapshots.Wait(); h.around(h.breakStore()) },
	}
	for step, due := 1, []int(nil); step <= *steps; step++ {
		switch n := h.IntN(20); {
		case step%40 == 0:
			if len(due) == 0 {
				due = h.Perm(len(faults))
			}
			faults[due[0]]()
			due = due[1:]
		case n == 0:
			h.changeLeases()
		case n == 1:
			h.samples = append(h.samples, h.read(h.Cluster))
		default:
			h.write()
		}
	}
	h.snapshots.Wait()
}

func (h *history) replayed(target snapshot.Target) (keys, snapshot.Chain) {
	file, chain := h.download(target)
	all := keys{}
	h.must(file.Keys(h.ctx, chain.Last, func(r changes.Row) error {
		all[string(r.Key)] = version{string(r.Value), r.Created, r.Revision, r.Version, r.Lease}
		return nil
	}))
	return all, chain
}

// expectServed starts a real etcd at the sample's revision.
func (h *history) expectServed(want sample) *plainetcd.Cluster {
	restored := h.restore(snapshot.Target{Revision: want.revision})
	// A lease that was revoked before its TTL could be asked for ends at once, and moves the revision.
	reply, err := restored.Get(h.ctx, "\x00", clientv3.WithFromKey(), clientv3.WithRev(want.revision))
	h.must(err)
	h.Expect(keysOf(reply.Kvs)).To(Equal(want.keys))
	for key, v := range want.keys {
		if ttl, known := h.leases[clientv3.LeaseID(v.Lease)]; known {
			h.Expect(restored.TimeToLive(h.ctx, clientv3.LeaseID(v.Lease), clientv3.WithAttachedKeys())).
				To(And(HaveField("GrantedTTL", ttl), HaveField("Keys", ContainElement([]byte(key)))))
		}
	}
	return restored
}

// expectSameHash has a drill restore the cluster's latest revision.
func (s *site) expectSameHash() {
	member := s.Dial(0)
	defer member.Close()
	var want etcd.Hash
	s.Eventually(func() error {
		at, err := member.CatchUp(s.ctx)
		if err == nil {
			want, err = member.Hash(s.ctx, at.Revision)
		}
		return err
	}).Should(Succeed())
	s.awaitStored()
	drill := offline.Drill{Etcdutl: filepath.Join(s.programs, "etcdutl"), Dir: s.t.TempDir()}
	chain, err := plainetcd.Download(s.ctx, s.archive(), snapshot.Target{Revision: want.Span.Revision}, drill.Bundle())
	s.must(err)
	drill.Request = agent.DrillRequest{Changes: chain.ChangeBytes(), Revision: want.Span.Revision, Compacted: want.Span.Compacted}
	s.Expect(drill.Run(s.ctx, filepath.Join(s.programs, "etcd"))).To(And(HaveField("Hash", want.Value), HaveField("Compacted", want.Span.Compacted)))
}

func TestAnyRevisionIsRestoredExactly(t *testing.T) {
	for *seed == 0 {
		*seed = rand.Uint64()
	}
	for i, minor := range []string{"3.5", "3.6", "3.7"} {
		t.Run(minor, func(t *testing.T) {
			t.Parallel()
			t.Logf("-seed %d", *seed)
			h := &history{site: newSite(t, minor, 3), Rand: rand.New(rand.NewPCG(*seed, uint64(i))), leases: map[clientv3.LeaseID]int64{}}
			for range 3 {
				h.changeLeases()
				h.write()
			}
			h.record()
			h.save("first")
			h.run()
			h.expectSameHash()

			short, err := h.Grant(h.ctx, 2)
			h.must(err)
			leased, err := h.Put(h.ctx, "short", "", clientv3.WithLease(short.ID))
			h.must(err)
			h.Expect(h.awaitStored().Gap).To(BeEmpty())
			h.Expect(h.windows()).To(HaveLen(1))

			for i, want := range h.samples {
				got, _ := h.replayed(snapshot.Target{Revision: want.revision})
				h.Expect(got).To(Equal(want.keys), "at revision %d", want.revision)
				if from := h.windows()[0].From; want.asked.After(from) {
					_, chain := h.replayed(snapshot.Target{Time: want.asked})
					h.Expect(chain.Last).To(BeNumerically("<=", want.revision), "a time restores no later write")
					for _, earlier := range h.samples[:i] {
						h.Expect(earlier.revision <= chain.Last || !earlier.answered.Before(chain.CompleteAt)).To(BeTrue(), "it holds all that it says it does")
					}
				}
			}
			for range 3 {
				h.expectServed(h.samples[h.IntN(len(h.samples))]).Close()
			}
			restored := h.restore(snapshot.Target{Revision: leased.Header.Revision})
			h.Expect(restored.Get(h.ctx, "short", clientv3.WithRev(leased.Header.Revision))).To(HaveField("Count", int64(1)))
			h.Eventually(func() keys { return h.read(restored).keys }).ShouldNot(HaveKey("short"), "a leased key still expires")
		})
	}
}
