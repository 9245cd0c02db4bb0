package backup

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/stream"
)

const (
	// auditPoll is how often a stream's lag and length are looked at. That asks nobody.
	auditPoll = 10 * time.Second
	// flushPoll is how often, for auditPoll after a snapshot, it is asked whether the stream has gone past that.
	flushPoll = 100 * time.Millisecond
	// failedAuditPause is the least time that a store that could not be listed is left alone.
	failedAuditPause = 30 * time.Second
)

// auditor lists what a cluster's storage can restore, shows that in status, and asks for the snapshots that a stream needs.
type auditor struct {
	*Reconciler
	// audits has an *audit for each cluster. Losing one only brings the next listing forward.
	audits sync.Map
}

// audit is the last listing of one cluster's storage.
type audit struct {
	cause   auditCause
	expires time.Time
	// listed is false until a listing has worked, and failure is set while the last has not.
	listed  bool
	failure error
	windows []snapshot.Window
	// before is the recorder's state from just before the listing.
	before stream.State

	// askedAt is when a snapshot was last asked for, which the cache may not show yet.
	askedAt time.Time
	// asks counts those in a row that have not brought rest.
	asks int
	// announced is the stream whose gap was last told in an event.
	announced snapshot.Stream
}

// auditCause is what may change the windows, short of the stream's growth and of people.
type auditCause struct {
	uid                    types.UID
	generation             int64
	stream                 snapshot.Stream
	gap                    string
	snapshotEnded, drilled int64
}

func (a *auditor) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	key := request.NamespacedName
	queued := false
	defer func() {
		if !queued {
			a.auditors.leave(key)
		}
	}()
	t, err := a.readConfirmed(ctx, a.Client, key)
	if err != nil {
		return result(0, err)
	}
	if !a.hasStorage(t) || !hasChanges(t.etcd) {
		a.audits.Delete(key)
		return result(0, a.withdraw(ctx, t))
	}
	c := changesOf{etcd: t.etcd, follower: a.followers.get(key)}
	if c.snapshots, err = a.snapshotsOf(ctx, key); err != nil {
		return result(0, err)
	}
	stored, _ := a.audits.LoadOrStore(key, &audit{})
	c.audit = stored.(*audit)
	if c.follower != nil {
		c.state = c.follower.State()
	}
	pause := auditPoll
	switch ended := c.lastEnded(); {
	case t.etcd.Spec.Backup.Continuous != nil && (c.follower == nil || c.state.Tip.Stream.ClusterID == ""):
	case c.follower != nil && c.state.Tip.Until.Before(ended):
		if time.Since(ended) < auditPoll {
			c.follower.Flush()
			pause = flushPoll
		}
	case c.cause() == c.audit.cause && time.Now().Before(c.audit.expires):
	case a.auditors.acquire(key):
		func() {
			defer a.auditors.release(key)
			a.list(ctx, c)
		}()
	default:
		queued = true
	}
	return result(pause, a.report(ctx, c))
}

// hasChanges is also true for a cluster that records no more, while some can still be restored.
func hasChanges(etcd *etcdv1.EtcdadmCluster) bool {
	return etcd.Spec.Backup.Continuous != nil || len(etcd.Status.Restorable) > 0 || conditions.Has(etcd, etcdv1.ContinuousBackupHealthyCondition)
}

// withdraw clears the status of a cluster that has no storage any more.
func (a *auditor) withdraw(ctx context.Context, t target) error {
	if t.hold != "" || !a.manages(t.etcd) || t.etcd.Spec.Backup != nil {
		return nil
	}
	return a.editStatus(ctx, t.etcd, func(etcd *etcdv1.EtcdadmCluster) {
		etcd.Status.Restorable = nil
		conditions.Delete(etcd, etcdv1.ContinuousBackupHealthyCondition)
	})
}

func (a *auditor) list(ctx context.Context, c changesOf) {
	ctx, cancel := context.WithTimeout(ctx, retentionTimeout)
	defer cancel()
	cause, began := c.cause(), time.Now()
	archive, err := a.Stores.openOwn(ctx, c.etcd)
	var windows []snapshot.Window
	if err == nil {
		defer archive.Close()
		windows, err = archive.Windows(ctx, snapshot.OnlyAuthentic)
	}
	if superseded := false; err == nil && c.follower != nil && c.state.Tip.Gap == "" {
		if superseded, err = archive.Superseded(ctx, c.state.Tip.Stream); superseded && c.follower.State().Gap == c.state.Gap && c.follower.State().Tip.Stream == c.state.Tip.Stream {
			c.follower.EndStream("another manager had begun a stream of its own")
		}
	}
	last := c.audit
	if last.cause, last.failure, last.expires = cause, err, time.Now().Add(max(failedAuditPause, 4*time.Since(began))); err == nil {
		last.listed, last.windows, last.before, last.expires = true, windows, c.state, time.Now().Add(wait.Jitter(minCheckPause, 1))
	}
}

func (a *auditor) report(ctx context.Context, c changesOf) error {
	if gap, current := c.gap(), c.state.Tip.Stream; gap != "" && c.current() && c.audit.announced != current {
		c.audit.announced = current
		a.Recorder.Eventf(c.etcd, nil, corev1.EventTypeWarning, reasonGap, "Record", "%s", c.judge().message)
	}
	err := a.editStatus(ctx, c.etcd, func(etcd *etcdv1.EtcdadmCluster) {
		if c.current() {
			etcd.Status.Restorable = c.restorable(etcd.Status.Restorable)
		}
		if v := c.judge(); v.reason != "" || etcd.Spec.Backup == nil || etcd.Spec.Backup.Continuous == nil {
			v.set(etcd, etcdv1.ContinuousBackupHealthyCondition)
		}
	})
	if err != nil {
		return err
	}
	switch now := time.Now(); {
	case !c.needsBase(now):
		if c.current() && now.Sub(c.audit.askedAt) > basePause {
			c.audit.asks = 0
		}
	case c.mayAskForBase(now):
		if err := client.IgnoreAlreadyExists(a.Client.Create(ctx, baseSnapshot(c.etcd, now))); err != nil {
			return err
		}
		c.audit.askedAt, c.audit.asks = now, c.audit.asks+1
	}
	for _, old := range surplus(c.bases()) {
		if err := client.IgnoreNotFound(a.Client.Delete(ctx, old, client.Preconditions{UID: &old.UID})); err != nil {
			return err
		}
	}
	return nil
}
