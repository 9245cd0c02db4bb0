package controllers

import (
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// A cluster's first pass makes a TLS connection to each member and agent. A manager that began them all at once would
// miss its own time-outs, and report a healthy fleet as unreachable. Taking turns also spreads the later polls evenly.
// A turn has no time limit: on a slow API server that would only let first passes pile up.
const maxArrivals = 16

// arrive returns how long to stay away if it is not the cluster's turn yet. Otherwise the pass calls done after its probes.
func (r *Reconciler) arrive(m *memory) (done func(), delay time.Duration) {
	if m.arrived {
		return func() {}, 0
	}
	if r.arrivals.Add(1) > maxArrivals {
		r.arrivals.Add(-1)
		return nil, wait.Jitter(200*time.Millisecond, 2)
	}
	m.arrived = true
	return func() { r.arrivals.Add(-1) }, 0
}
