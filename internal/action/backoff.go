package action

import (
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	// firstDelay follows a first failure. It doubles up to maxDelay.
	firstDelay = 100 * time.Millisecond
	maxDelay   = 10 * time.Second
	// maxRoutineDelay bounds the delay of a step that only needs time.
	maxRoutineDelay = 2 * time.Second
	// backoffLife is how long a backoff is remembered after its end.
	backoffLife = time.Minute
)

// Backoffs are one cluster's attempts that are not to be repeated yet. The zero value has none.
type Backoffs struct {
	// Progressed is when an action last worked or the reason for waiting last changed.
	Progressed time.Time
	held       map[plan.Attempt]*backoff
}

type backoff struct {
	plan.Backoff
	delay time.Duration
	until time.Time
	// lapsed backoffs no longer hold their action back, but still lengthen the delay if it fails again.
	lapsed bool
}

// Active are those that the planner is to heed.
func (b *Backoffs) Active() map[plan.Attempt]plan.Backoff {
	active := map[plan.Attempt]plan.Backoff{}
	for attempt, held := range b.held {
		if !held.lapsed {
			active[attempt] = held.Backoff
		}
	}
	return active
}

// Any is true if an attempt was held back lately.
func (b *Backoffs) Any() bool { return len(b.held) > 0 }

// Lapse shortens a pause to the end of the first backoff, but not below shortest, and lets those lapse that end by then.
// It is called only after a pass that found nothing else to do, so that actions which keep failing cannot starve
// the rules after them.
func (b *Backoffs) Lapse(now time.Time, pause, shortest time.Duration) time.Duration {
	for attempt, held := range b.held {
		switch {
		case now.Sub(held.until) > backoffLife:
			delete(b.held, attempt)
		case !held.lapsed:
			pause = min(pause, max(held.until.Sub(now), shortest))
		}
	}
	for _, held := range b.held {
		held.lapsed = held.lapsed || !held.until.After(now.Add(pause))
	}
	return pause
}

func (b *Backoffs) succeeded(attempt plan.Attempt) { delete(b.held, attempt) }

// deferred waits longer the longer nothing has progressed, because a refusal that lasts is not about to end.
func (b *Backoffs) deferred(attempt plan.Attempt, detail string) {
	delay := min(max(time.Since(b.Progressed)/100, routineDelay), maxRoutineDelay)
	b.holdBack(attempt, plan.Backoff{Routine: true, Detail: detail}, delay)
}

// failed doubles the delay with each failure in a row. A step that fails slowly gets at most a third of the time,
// because nothing is probed meanwhile.
func (b *Backoffs) failed(attempt plan.Attempt, detail string, took time.Duration) {
	delay := firstDelay
	if last := b.held[attempt]; last != nil && !last.Routine {
		delay = max(min(2*last.delay, maxDelay), 2*took)
	}
	b.holdBack(attempt, plan.Backoff{Detail: detail}, delay)
}

func (b *Backoffs) holdBack(attempt plan.Attempt, cause plan.Backoff, delay time.Duration) {
	if b.held == nil {
		b.held = map[plan.Attempt]*backoff{}
	}
	b.held[attempt] = &backoff{Backoff: cause, delay: delay, until: time.Now().Add(delay)}
}
