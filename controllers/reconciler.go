// Package controllers is the loop that reconciles EtcdadmClusters, with its watches and its pace. It decides nothing,
// and does nothing itself: each stage of a pass is a package under internal. docs/architecture.md lists them.
package controllers

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/backup"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

// Reconciler runs EtcdadmClusters. All that it keeps between passes may be lost at any time.
type Reconciler struct {
	// Client may read from a cache. Nothing is done on the word of a cache alone.
	Client    client.Client
	APIReader client.Reader
	Recorder  events.EventRecorder
	Network   Network
	// Dialers choose the way to each cluster. A Network without the method Via has its own.
	Dialers          transport.Dialers
	Stores           backup.Stores
	WatchFilterValue string
	// MaxCertificateValidity, unless zero, bounds what any cluster may ask for.
	MaxCertificateValidity time.Duration

	// startWatch is nil without a manager.
	startWatch func() error
	indexed    bool
	limiter    limiter

	mu     sync.Mutex
	states map[client.ObjectKey]*clusterState
}

// stageTimeout bounds what a pass reads before its step, and what it writes after. The step has a timeout of its own.
const stageTimeout = time.Minute

// Reconcile takes at most one step.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	state := r.stateOf(request.NamespacedName)
	turn, delay := r.limiter.admit(request.Namespace, &state.started)
	if delay > 0 {
		return ctrl.Result{RequeueAfter: delay}, nil
	}
	defer turn.leave()

	reading, cancel := context.WithTimeout(ctx, stageTimeout)
	defer cancel()
	seen, err := r.observe(reading, request.NamespacedName, state)
	turn.probed()
	if seen == nil {
		return retry(err)
	}
	step := plan.Next(seen.view)
	if step.Acts() && !seen.objects.Current() {
		if seen, err = r.observeAgain(reading, seen, state); err != nil {
			return retry(err)
		}
		step = plan.Next(seen.view)
	}

	worked := step.Acts() && r.executor(seen, state).Run(ctx, step)
	outcome := seen.outcome(step, state)
	if step.Acts() && (!worked || step.Action == plan.Finalize || state.reportCanWait(outcome)) {
		return ctrl.Result{RequeueAfter: immediately}, nil
	}

	writing, cancel := context.WithTimeout(ctx, stageTimeout)
	defer cancel()
	err = r.report(writing, seen, outcome, state)
	pause := state.pace(step, outcome.Report)
	if err != nil {
		return retry(err)
	}
	return ctrl.Result{RequeueAfter: pause}, nil
}

// immediately puts the cluster at the back of the queue without the rate limiter's delay.
const immediately = time.Nanosecond

// retry keeps a lost race with another writer out of the log: the next pass sees who won.
func retry(err error) (ctrl.Result, error) {
	if inventory.LostRace(err) {
		return ctrl.Result{RequeueAfter: fastestPoll}, nil
	}
	return ctrl.Result{}, err
}
