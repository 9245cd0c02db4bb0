package backup

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

func nth(namespace string, n int) client.ObjectKey {
	return client.ObjectKey{Namespace: namespace, Name: fmt.Sprint(n)}
}

func TestNamespacesTakeTurns(t *testing.T) {
	g, w := NewWithT(t), &workers{size: 2}
	var woken client.ObjectKey
	w.wakeBy(func(key client.ObjectKey) { woken = key })
	for n := range 10 {
		g.Expect(w.acquire(nth("crowd", n))).To(Equal(n == 0), "one namespace has half")
	}
	g.Expect(w.acquire(nth("slow", 0))).To(BeTrue())
	g.Expect(w.acquire(nth("late", 0))).To(BeFalse())

	running := nth("crowd", 0)
	var order []client.ObjectKey
	for range 4 {
		w.release(running)
		running = woken
		g.Expect(w.acquire(running)).To(BeTrue())
		order = append(order, running)
	}
	g.Expect(order).To(HaveExactElements(nth("crowd", 1), nth("late", 0), nth("crowd", 2), nth("crowd", 3)))
}

// A cluster asks again only when it is woken, as in the controller.
func TestEveryClusterThatWaitsIsWoken(t *testing.T) {
	g := NewWithT(t)
	for seed := range uint64(200) {
		random, w := rand.New(rand.NewPCG(seed, 0)), &workers{size: 1 + int(seed%5)}
		var queue, running []client.ObjectKey
		w.wakeBy(func(key client.ObjectKey) { queue = append(queue, key) })
		wanting := map[client.ObjectKey]bool{}
		for n := range 30 {
			key := nth(fmt.Sprint(random.IntN(3)), n)
			queue, wanting[key] = append(queue, key), true
		}
		for len(queue)+len(running) > 0 {
			if i := random.IntN(len(queue) + len(running)); i < len(running) {
				w.release(running[i])
				running = slices.Delete(running, i, i+1)
				continue
			}
			key := queue[0]
			switch queue = queue[1:]; {
			case !wanting[key], random.IntN(10) == 0:
				delete(wanting, key)
				w.leave(key)
			case w.acquire(key):
				delete(wanting, key)
				running = append(running, key)
				same := slices.DeleteFunc(slices.Clone(running), func(other client.ObjectKey) bool { return other.Namespace != key.Namespace })
				g.Expect(len(running) <= w.size && len(same) <= (w.size+1)/2).To(BeTrue(), "%v of %d", running, w.size)
			}
		}
		g.Expect(wanting).To(BeEmpty(), "seed %d", seed)
		g.Expect(w.namespaces).To(BeEmpty())
	}
}

func TestASnapshotWaitsForItsNamespacesShare(t *testing.T) {
	t.Parallel()
	s, neighbour := newSite(t, keep(1), "a"), nth(prod.Namespace, 0)
	s.workers.size, s.urgent.size = 2, 2
	var woken []client.ObjectKey
	s.workers.wakeBy(func(key client.ObjectKey) { woken = append(woken, key) })
	s.Expect(s.workers.acquire(neighbour)).To(BeTrue())
	s.Expect(s.run(manual("patient"))).To(in(etcdv1.PendingPhase, "this namespace's share"))
	s.Expect(s.run(labelled("urgent", etcdv1.PreRestorePurpose))).To(completed("Stored"))

	s.pass()
	s.workers.release(neighbour)
	s.Expect(woken).To(ConsistOf(prod))
	s.pass()
	s.Expect(s.statusOf("patient")).To(completed("Stored"))
	s.Expect(s.workers.namespaces).To(BeEmpty())
}

func TestSchedulesAreSpread(t *testing.T) {
	g := NewWithT(t)
	for namespaceQueue, limit := range map[string]time.Duration{"* * * * *": 6 * time.Second, "*/20 * * * *": 2 * time.Minute, "@monthly": maxJitter} {
		tenths := map[time.Duration]bool{}
		for n := range 200 {
			etcd := onSchedule(namespaceQueue)
			etcd.Name = fmt.Sprint(n)
			tenths[10*jitter(etcd)/limit] = true
		}
		g.Expect(tenths).To(And(HaveLen(10), HaveKey(time.Duration(0)), HaveKey(time.Duration(9))), namespaceQueue)
	}
}
