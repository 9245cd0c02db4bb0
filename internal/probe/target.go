package probe

import (
	"context"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/panics"
)

const (
	// failingWait is how long a pass waits for a target that is known to be failing.
	failingWait = 50 * time.Millisecond
	// failureLife is how long a failed probe counts as fresh.
	failureLife = 3 * time.Second
)

type answer interface{ etcd.Probe | HostAnswer }

// targetProber probes one target, so that a dead host does not cost every pass a whole time-out.
//
// A success is returned only if its probe began in this call. A failure may be up to failureLife old,
// provided that the probe since then has not been answered either.
type targetProber[T answer] struct {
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

// A probeFunc must return by itself within a few seconds.
type probeFunc[T answer] func(context.Context) (result T, good bool)

// probe is for a target that ought to answer.
func (t *targetProber[T]) probe(ctx context.Context, probe probeFunc[T]) T {
	return t.await(ctx, probe, failureLife)
}

// probeIfUp is for a target that may not be up yet: it is not waited for until it has answered once.
func (t *targetProber[T]) probeIfUp(ctx context.Context, probe probeFunc[T]) T {
	return t.await(ctx, probe, 1<<63-1)
}

func (t *targetProber[T]) await(ctx context.Context, probe probeFunc[T], freshFor time.Duration) T {
	for {
		earlier := t.pending != nil
		if !earlier {
			pending := make(chan outcome[T], 1)
			t.pending = pending
			go func() {
				var o outcome[T]
				o.panicked = panics.Catch(func() { o.answer, o.good = probe(context.WithoutCancel(ctx)) })
				o.at = time.Now()
				pending <- o
			}()
		}
		var impatience <-chan time.Time
		if !t.last.good && time.Since(t.last.at) <= freshFor {
			impatience = time.After(failingWait)
		}
		select {
		case o := <-t.pending:
			t.pending = nil
			o.panicked.Raise()
			t.last = o
			if !earlier {
				return t.last.answer
			}
		case <-impatience:
			return t.last.answer
		}
	}
}
