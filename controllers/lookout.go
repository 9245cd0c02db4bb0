package controllers

import (
	"context"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
)

const (
	// glance is how long a pass waits for a target that is known to be failing.
	glance = 50 * time.Millisecond
	// failureLife is how long a failed probe counts as fresh.
	failureLife = 3 * time.Second
)

type answer interface{ etcd.Probe | hostAnswer }

// lookout probes one target, so that a dead host does not cost every pass a whole time-out.
//
// A success is returned only if its probe began in this call. A failure may be up to failureLife old,
// provided that the probe since then has not been answered either.
type lookout[T answer] struct {
	// pending delivers the outcome of the probe in flight.
	pending chan outcome[T]
	last    outcome[T]
}

type outcome[T answer] struct {
	answer T
	good   bool
	at     time.Time
}

// A prober must return by itself within a few seconds.
type prober[T answer] func(context.Context) (result T, good bool)

// look is for a target that ought to answer.
func (l *lookout[T]) look(ctx context.Context, probe prober[T]) T {
	return l.watch(ctx, probe, failureLife)
}

// peek is for a target that may not be up yet: it is not waited for until it has answered once.
func (l *lookout[T]) peek(ctx context.Context, probe prober[T]) T {
	return l.watch(ctx, probe, 1<<63-1)
}

func (l *lookout[T]) watch(ctx context.Context, probe prober[T], freshFor time.Duration) T {
	for {
		inherited := l.pending != nil
		if !inherited {
			pending := make(chan outcome[T], 1)
			l.pending = pending
			go func() {
				result, good := probe(context.WithoutCancel(ctx))
				pending <- outcome[T]{answer: result, good: good, at: time.Now()}
			}()
		}
		var impatience <-chan time.Time
		if !l.last.good && time.Since(l.last.at) <= freshFor {
			impatience = time.After(glance)
		}
		select {
		case l.last = <-l.pending:
			l.pending = nil
			if !inherited {
				return l.last.answer
			}
		case <-impatience:
			return l.last.answer
		}
	}
}
