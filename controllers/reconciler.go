// Package controllers reconciles EtcdadmClusters: observe, ask the planner, act, report.
// It decides nothing about membership itself.
package controllers

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/backup"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// Reconciler runs EtcdadmClusters. All that it keeps between passes may be lost at any time.
type Reconciler struct {
	// Client may read from a cache. Nothing is done on the word of a cache alone.
	Client           client.Client
	APIReader        client.Reader
	Recorder         events.EventRecorder
	Network          Network
	Stores           backup.Stores
	WatchFilterValue string
	// MaxCertificateValidity, unless zero, bounds what any cluster may ask for.
	MaxCertificateValidity time.Duration

	// startWatch is nil without a manager.
	startWatch func() error
	indexed    bool
	turns      turns

	mu       sync.Mutex
	memories map[client.ObjectKey]*memory
}

// pass is one turn of the loop for one cluster.
type pass struct {
	*Reconciler
	*objects
	memory    *memory
	facts     facts
	view      plan.View
	postponed []error
	// unreadableRestores are left out of restores.
	unreadableRestores []*etcdv1.EtcdRestore
}

// stageTimeout bounds what a pass reads before its step, and what it writes after. The step has a timeout of its own.
const stageTimeout = time.Minute

// Reconcile takes at most one step.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	leave, delay := r.turns.enter(request.Namespace)
	if delay > 0 {
		return ctrl.Result{RequeueAfter: delay}, nil
	}
	defer leave()
	done, delay := r.turns.arrive(request.Namespace, r.memoryOf(request.NamespacedName))
	if delay > 0 {
		return ctrl.Result{RequeueAfter: delay}, nil
	}
	defer done()

	reading, cancel := context.WithTimeout(ctx, stageTimeout)
	defer cancel()
	p, err := r.observe(reading, request.NamespacedName)
	done()
	if p == nil {
		return retry(err)
	}
	step := plan.Next(p.view)
	if step.Acts() && !p.current() {
		if err := p.reread(reading); err != nil {
			return retry(err)
		}
		p.heedUnreadable()
		step = plan.Next(p.view)
	}
	report := plan.Assess(p.view)
	if step.Acts() && (!p.act(ctx, step) || step.Action == plan.Finalize || p.reportCanWait(report)) {
		return ctrl.Result{RequeueAfter: immediately}, nil
	}
	writing, cancel := context.WithTimeout(ctx, stageTimeout)
	defer cancel()
	err = p.report(writing, step, report)
	pause := p.memory.pace(step, report)
	if err != nil {
		return retry(err)
	}
	return ctrl.Result{RequeueAfter: pause}, nil
}

// observe reads the cluster's objects, puts in place what every step needs, and probes the hosts.
// It returns nil if there is nothing to reconcile.
func (r *Reconciler) observe(ctx context.Context, key client.ObjectKey) (*pass, error) {
	p := &pass{Reconciler: r, memory: r.memoryOf(key)}
	if err := p.load(ctx, key); err != nil {
		return nil, err
	}
	if p.objects == nil {
		r.forget(key)
		return nil, r.refuseOrphans(ctx, key)
	}
	if p.pausedBy() == "" && !p.deleting() && !p.unreadableInput().IsSet() {
		if err := p.settle(ctx); err != nil {
			return nil, err
		}
		p.facts = p.probe(ctx)
	} else {
		p.memory.comparer.stop()
	}
	p.view = p.buildView()
	p.heedUnreadable()
	return p, nil
}

// immediately puts the cluster at the back of the queue without the rate limiter's delay.
const immediately = time.Nanosecond

// retry keeps a lost race with another writer out of the log: the next pass sees who won.
func retry(err error) (ctrl.Result, error) {
	if lostRace(err) {
		return ctrl.Result{RequeueAfter: fastestPoll}, nil
	}
	return ctrl.Result{}, err
}

func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}
