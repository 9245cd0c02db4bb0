package controllers

import (
	"context"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/panics"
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
	// panicked is raised in the pass that takes the outcome.
	panicked *panics.Caught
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
				var o outcome[T]
				o.panicked = panics.Catch(func() { o.answer, o.good = probe(context.WithoutCancel(ctx)) })
				o.at = time.Now()
				pending <- o
			}()
		}
		var impatience <-chan time.Time
		if !l.last.good && time.Since(l.last.at) <= freshFor {
			impatience = time.After(glance)
		}
		select {
		case o := <-l.pending:
			l.pending = nil
			o.panicked.Raise()
			l.last = o
			if !inherited {
				return l.last.answer
			}
		case <-impatience:
			return l.last.answer
		}
	}
}
