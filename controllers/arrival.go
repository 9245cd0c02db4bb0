package controllers

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// A cluster's first pass makes a TLS connection to each member and agent. A manager that began them all at once would
	// miss its own time-outs, and report a healthy fleet as unreachable. Taking turns also spreads the later polls evenly.
	maxArrivals = 16
	// overstay is when a first pass stops counting against other namespaces. Against its own it always counts:
	// on a slow API server first passes would otherwise pile up.
	overstay = 10 * time.Second
)

// turns says which passes may run now. The zero value is ready.
type turns struct {
	// workers is zero without a manager.
	workers int

	mu sync.Mutex
	// arrivals are the first passes that are under way.
	arrivals []*arrival
	// running counts the passes of each namespace.
	running map[string]int
}

type arrival struct {
	namespace string
	began     time.Time
}

// enter keeps a quarter of the workers from any one namespace, whose passes may all be waiting for dead hosts.
// It returns how long to stay away. If that is zero, the pass calls leave when it ends.
func (t *turns) enter(namespace string) (leave func(), delay time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.workers > 0 && t.running[namespace] >= t.workers-t.workers/4 {
		return nil, untilNextTurn()
	}
	if t.running == nil {
		t.running = map[string]int{}
	}
	t.running[namespace]++
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.running[namespace]--; t.running[namespace] == 0 {
			delete(t.running, namespace)
		}
	}, 0
}

// arrive returns how long to stay away if it is not the cluster's turn for a first pass yet.
// Otherwise the pass calls done after its probes. It may call it again.
func (t *turns) arrive(namespace string, m *memory) (done func(), delay time.Duration) {
	if m.arrived {
		return func() {}, 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var ahead int
	for _, other := range t.arrivals {
		if other.namespace == namespace || time.Since(other.began) < overstay {
			ahead++
		}
	}
	if ahead >= maxArrivals {
		return nil, untilNextTurn()
	}
	own := &arrival{namespace, time.Now()}
	m.arrived, t.arrivals = true, append(t.arrivals, own)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.arrivals = slices.DeleteFunc(t.arrivals, func(a *arrival) bool { return a == own })
	}, 0
}

func untilNextTurn() time.Duration { return wait.Jitter(200*time.Millisecond, 2) }
