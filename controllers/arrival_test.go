package controllers

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestFirstPassesTakeTurns(t *testing.T) {
	g, r := NewWithT(t), &turns{}
	admitted := func(clusters int) (n int) {
		for range clusters {
			if _, delay := r.arrive("ns", &memory{}); delay == 0 {
				n++
			}
		}
		return n
	}
	known := &memory{}
	done, _ := r.arrive("ns", known)
	g.Expect(admitted(100)).To(Equal(maxArrivals - 1))

	known.bind("uid")
	_, delay := r.arrive("ns", known)
	g.Expect(delay).To(BeZero(), "a later pass never waits")

	done()
	g.Expect(admitted(100)).To(Equal(1))
}

func TestOneNamespaceCannotTakeEveryWorker(t *testing.T) {
	g, r := NewWithT(t), troubledReconciler(nil)
	r.turns.workers = 8
	var leave func()
	for range 6 {
		g.Expect(r.Reconcile(t.Context(), requestFor("busy", 0))).To(BeZero())
		leave, _ = r.turns.enter("busy")
	}
	g.Expect(r.Reconcile(t.Context(), requestFor("busy", 0))).NotTo(BeZero())
	g.Expect(r.Reconcile(t.Context(), requestFor("other", 0))).To(BeZero())
	leave()
	g.Expect(r.Reconcile(t.Context(), requestFor("busy", 0))).To(BeZero())
}
