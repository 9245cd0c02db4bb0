package restore

import (
	"cmp"
	"context"
	"runtime/debug"
	"time"

	"github.com/pkg/errors"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// A failed transfer is shown for firstTransferPause before it is tried again, and twice as long each further time.
const (
	firstTransferPause = 5 * time.Second
	maxTransferPause   = 2 * time.Minute
)

// Transfer reads a restore's source beside the passes. It only feeds a host's staging area: it stops and starts nothing.
type Transfer struct {
	// key names the token and the seed that it is for.
	key    string
	cancel context.CancelFunc
	// pending delivers the outcome. It is nil once that has been taken.
	pending chan error
	err     error
	retryAt time.Time
	pause   time.Duration
	// generation is the EtcdadmCluster's. A new one may have put the fault right, and so ends the pause.
	generation int64
	// failingSince is when the first try for key failed.
	failingSince time.Time
}

func (t *Transfer) begin(ctx context.Context, work func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	pending := make(chan error, 1)
	t.cancel, t.pending, t.err = cancel, pending, nil
	go func() {
		defer cancel()
		// Outside a pass, nothing else keeps one cluster's panic from ending the manager.
		defer func() {
			if cause := recover(); cause != nil {
				ctrl.LoggerFrom(ctx).Error(nil, "A transfer has panicked", "cause", cause, "stack", string(debug.Stack()))
				pending <- errors.New("the transfer met a fault in the manager: see its log")
			}
		}()
		pending <- work(ctx)
	}()
}

// Fail shows the error for a while, in which nothing is tried.
func (t *Transfer) Fail(err error) {
	t.pause = min(max(2*t.pause, firstTransferPause), maxTransferPause)
	t.failingSince = cmp.Or(t.failingSince, time.Now())
	t.err, t.retryAt = err, time.Now().Add(t.pause)
}

// Stop gives up the transfer, and forgets it.
func (t *Transfer) Stop() {
	if t.cancel != nil {
		t.cancel()
	}
	*t = Transfer{}
}

// Collect is called before the hosts are probed, so that a transfer is not seen to end before its host can say so.
func (t *Transfer) Collect() {
	select {
	case err := <-t.pending:
		if t.pending = nil; err != nil {
			t.Fail(err)
		}
	default:
		if time.Now().After(t.retryAt) {
			t.err = nil
		}
	}
}

// Follow gives up a transfer that is no longer for the record's token and seed.
func (t *Transfer) Follow(o *inventory.Objects) {
	key := o.Record.Token + "/" + o.Record.Seed
	if running := o.Record.Restore; running.Name != "" {
		key = running.Token + "/" + running.Seed
	}
	switch failingSince := t.failingSince; {
	case t.key != key:
		t.Stop()
	case t.generation != o.Etcd.Generation && t.pending == nil:
		t.Stop()
		t.failingSince = failingSince
	default:
		return
	}
	t.key, t.generation = key, o.Etcd.Generation
}

// State is what the planner knows of it.
func (t *Transfer) State() plan.Transfer {
	if t.err == nil {
		return plan.Transfer{Running: t.pending != nil}
	}
	hopeless := errors.As(t.err, &finalError{}) || errors.Is(t.err, snapshot.ErrUnusable) || errors.Is(t.err, agent.ErrRefused)
	return plan.Transfer{Error: t.err.Error(), Final: hopeless, FailingSince: t.failingSince}
}

// finalError is one that another try would meet again.
type finalError struct{ error }

func final(err error) error { return finalError{err} }
