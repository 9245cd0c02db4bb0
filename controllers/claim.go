package controllers

import (
	"context"
	"sync"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/status"
)

// claimPoll is how often a manager looks whether a cluster that it asks for has become free.
const claimPoll = 3 * time.Second

// takeovers name the earlier manager of each cluster whose claim is not confirmed yet.
type takeovers struct {
	mu   sync.Mutex
	from map[client.ObjectKey]string
}

func (t *takeovers) get(key client.ObjectKey) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.from[key]
}

// set takes an empty name for none.
func (t *takeovers) set(key client.ObjectKey, earlier string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.from == nil {
		t.from = map[client.ObjectKey]string{}
	}
	if t.from[key] = earlier; earlier == "" {
		delete(t.from, key)
	}
}

// settleClaim is true if the cluster is this manager's, or is gone. Otherwise it claims the cluster or gives it up, where
// that is due, and returns when to look again. A change of the claim wakes every manager that sees the cluster.
func (r *Reconciler) settleClaim(ctx context.Context, key client.ObjectKey) (ours bool, again time.Duration, err error) {
	if r.ManagerName == "" {
		return true, 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, stageTimeout)
	defer cancel()
	etcd, err := inventory.Get[etcdv1.EtcdadmCluster](ctx, r.Client, key.Namespace, key.Name)
	if etcd == nil {
		if err == nil {
			r.takeovers.set(key, "")
		}
		return err == nil, 0, err
	}
	matches, claimed := inventory.Manages(etcd, r.WatchFilterValue, ""), etcd.Status.Manager == r.ManagerName
	if matches && claimed {
		ours, err = r.confirmClaim(ctx, etcd)
		return ours, claimPoll, err
	}
	r.forget(key)
	switch {
	case matches:
		again, err = r.claim(ctx, etcd)
		return false, again, err
	case !claimed:
		return false, 0, nil
	case r.Busy != nil && r.Busy(key):
		return false, claimPoll, nil
	}
	ctrl.LoggerFrom(ctx).Info("Giving the cluster up: its watch-filter label no longer matches")
	return false, 0, status.WriteManager(ctx, r.Client, etcd, "")
}

// claim takes a cluster that has no manager, or one whose Lease has lapsed. It returns when to look again.
func (r *Reconciler) claim(ctx context.Context, etcd *etcdv1.EtcdadmCluster) (time.Duration, error) {
	earlier := etcd.Status.Manager
	if earlier != "" {
		if lapsed, err := r.leases.Lapsed(ctx, earlier); !lapsed {
			return claimPoll, errors.WithMessagef(err, "reading the Lease %s", earlier)
		}
	}
	// A whole fleet may fall to this manager at once.
	done, delay := r.limiter.start(etcd.Namespace, new(bool))
	if delay > 0 {
		return delay, nil
	}
	defer done()
	r.takeovers.set(client.ObjectKeyFromObject(etcd), earlier)
	if err := status.WriteManager(ctx, r.Client, etcd, r.ManagerName); err != nil || etcd.Status.Manager != "" {
		return claimPoll, err
	}
	const message = "The cluster is not looked after, because its CRD lacks status.manager. Apply the CRDs of the manager's release."
	r.Recorder.Eventf(etcd, nil, corev1.EventTypeWarning, string(plan.ReasonStepFailed), "Claim", message)
	return 0, errors.New(message)
}

// Unconfirmed is true if a cluster that names this manager may yet go back to its earlier one. Ask after reading the name.
func (r *Reconciler) Unconfirmed(cluster client.ObjectKey) bool {
	return r.takeovers.get(cluster) != ""
}

// confirmClaim reads the earlier manager's Lease once more after a takeover, and hands the cluster back if that is held again:
// a replica that took it just before the write may have found the cluster still its own.
func (r *Reconciler) confirmClaim(ctx context.Context, etcd *etcdv1.EtcdadmCluster) (bool, error) {
	key := client.ObjectKeyFromObject(etcd)
	earlier := r.takeovers.get(key)
	if earlier == "" {
		return true, nil
	}
	if lapsed, err := r.leases.LapsedStill(ctx, earlier); err != nil {
		return false, errors.WithMessagef(err, "reading the Lease %s", earlier)
	} else if !lapsed {
		return false, status.WriteManager(ctx, r.Client, etcd, earlier)
	}
	r.takeovers.set(key, "")
	ctrl.LoggerFrom(ctx).Info("Taking the cluster over from a manager whose Lease has lapsed", "lease", earlier)
	return true, nil
}
