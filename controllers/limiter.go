package controllers

import (
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// A cluster's first pass makes a TLS connection to each member and agent. A manager that began them all at once would
	// miss its own time-outs, and report a healthy fleet as unreachable. Taking turns also spreads the later polls evenly.
	maxFirstPasses = 16
	// firstPassLimit is when a first pass stops counting against other namespaces. Against its own it always counts:
	// on a slow API server first passes would otherwise pile up.
	firstPassLimit = 10 * time.Second
	// retryGap is the least time between two clusters that ask again for a first pass, or a large fleet would do little else.
	retryGap = 2 * time.Millisecond
)

// limiter says which passes may run now. The zero value is ready.
type limiter struct {
	// workers is zero without a manager.
	workers int

	mu sync.Mutex
	// firstPasses are the first passes that are under way.
	firstPasses []*firstPass
	retries     spacing
	// running counts the passes of each namespace.
	running map[string]int
}

type firstPass struct {
	namespace string
	began     time.Time
}

// turn is a pass that may run. It calls probed after its probes, and leave when it ends.
type turn struct{ probed, leave func() }

// admit returns how long to stay away, or else a turn. started is false until the cluster has had one.
func (l *limiter) admit(namespace string, started *bool) (turn, time.Duration) {
	leave, delay := l.enter(namespace)
	if delay > 0 {
		return turn{}, delay
	}
	probed, delay := l.start(namespace, started)
	if delay > 0 {
		leave()
		return turn{}, delay
	}
	return turn{probed: probed, leave: func() { probed(); leave() }}, 0
}

// enter keeps a quarter of the workers from any one namespace, whose passes may all be waiting for dead hosts.
// It returns how long to stay away. If that is zero, the pass calls leave when it ends.
func (l *limiter) enter(namespace string) (leave func(), delay time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.workers > 0 && l.running[namespace] >= l.workers-l.workers/4 {
		return nil, untilNextTurn()
	}
	if l.running == nil {
		l.running = map[string]int{}
	}
	l.running[namespace]++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.running[namespace]--; l.running[namespace] == 0 {
			delete(l.running, namespace)
		}
	}, 0
}

// start returns how long to stay away if it is not the cluster's turn for a first pass yet.
// Otherwise the pass calls done after its probes. It may call it again.
func (l *limiter) start(namespace string, started *bool) (done func(), delay time.Duration) {
	if *started {
		return func() {}, 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var ahead int
	for _, other := range l.firstPasses {
		if other.namespace == namespace || time.Since(other.began) < firstPassLimit {
			ahead++
		}
	}
	if ahead >= maxFirstPasses {
		return nil, max(l.retries.reserve(retryGap), untilNextTurn())
	}
	own := &firstPass{namespace, time.Now()}
	*started, l.firstPasses = true, append(l.firstPasses, own)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.firstPasses = slices.DeleteFunc(l.firstPasses, func(a *firstPass) bool { return a == own })
	}, 0
}

func untilNextTurn() time.Duration { return wait.Jitter(200*time.Millisecond, 2) }

// spacing hands out moments that are a gap apart. The zero value is ready.
type spacing struct {
	mu   sync.Mutex
	next time.Time
}

// reserve returns how long it is until the caller's moment.
func (s *spacing) reserve(gap time.Duration) time.Duration {
	return s.reserveWithin(gap, math.MaxInt64)
}

// reserveWithin returns limit, and reserves nothing, if all moments up to then are taken.
func (s *spacing) reserveWithin(gap, limit time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	delay := max(time.Until(s.next), 0)
	if delay > limit {
		return limit
	}
	s.next = time.Now().Add(delay + gap)
	return delay
}
