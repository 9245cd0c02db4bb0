package controllers

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestFirstPassesTakeTurns(t *testing.T) {
	g, r := NewWithT(t), &limiter{}
	admitted := func(clusters int) (n int) {
		for range clusters {
			if _, delay := r.start("ns", new(false)); delay == 0 {
				n++
			}
		}
		return n
	}
	known := &clusterState{}
	done, _ := r.start("ns", &known.started)
	g.Expect(admitted(100)).To(Equal(maxFirstPasses - 1))

	known.bind("uid")
	_, delay := r.start("ns", &known.started)
	g.Expect(delay).To(BeZero(), "a later pass never waits")

	done()
	g.Expect(admitted(100)).To(Equal(1))
}

func TestOneNamespaceCannotTakeEveryWorker(t *testing.T) {
	g, r := NewWithT(t), troubledReconciler(nil)
	r.limiter.workers = 8
	var leave func()
	for range 6 {
		g.Expect(r.Reconcile(t.Context(), requestFor("busy", 0))).To(BeZero())
		leave, _ = r.limiter.enter("busy")
	}
	g.Expect(r.Reconcile(t.Context(), requestFor("busy", 0))).NotTo(BeZero())
	g.Expect(r.Reconcile(t.Context(), requestFor("other", 0))).To(BeZero())
	leave()
	g.Expect(r.Reconcile(t.Context(), requestFor("busy", 0))).To(BeZero())
}
