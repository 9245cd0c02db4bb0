package controllers

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestFirstPassesTakeTurns(t *testing.T) {
	g, r := NewWithT(t), &Reconciler{}
	admitted := func(clusters int) (n int) {
		for range clusters {
			if _, delay := r.arrive(&memory{}); delay == 0 {
				n++
			}
		}
		return n
	}
	known := &memory{}
	done, _ := r.arrive(known)
	g.Expect(admitted(100)).To(Equal(maxArrivals - 1))

	known.bind("uid")
	_, delay := r.arrive(known)
	g.Expect(delay).To(BeZero(), "a later pass never waits")

	done()
	g.Expect(admitted(100)).To(Equal(1))
}
