package backup

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

const goneMessage = "Its data is no longer in the storage: retention or a person has deleted it."

const (
	// minCheckPause is the least time between two looks for a cluster's stored data. The most is twice that.
	minCheckPause = 40 * time.Minute
	// checkNow is what untilCheck returns when a look is due.
	checkNow time.Duration = -1
)

// untilCheck returns how long it is until the cluster's stored data is to be looked for, or zero if it has none.
func (r *Reconciler) untilCheck(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	t, err := r.readConfirmed(ctx, r.Client, key)
	if err != nil {
		return 0, err
	}
	snapshots, err := r.snapshotsOf(ctx, key)
	if err != nil {
		return 0, err
	}
	if !r.hasStorage(t) || !slices.ContainsFunc(snapshots, func(s etcdv1.EtcdSnapshot) bool { return s.Status.Phase == etcdv1.CompletedPhase }) {
		r.setCheck(key, time.Time{})
		return 0, nil
	}
	r.mu.Lock()
	due := r.checks[key]
	r.mu.Unlock()
	if due.IsZero() {
		return r.postponeCheck(key), nil
	}
	if pause := time.Until(due); pause > 0 {
		return pause, nil
	}
	return checkNow, nil
}

func (r *Reconciler) hasStorage(t target) bool {
	return t.hold == "" && r.manages(t.etcd) && t.etcd.Spec.Backup != nil && t.etcd.DeletionTimestamp.IsZero()
}

func (r *Reconciler) postponeCheck(key client.ObjectKey) time.Duration {
	pause := wait.Jitter(minCheckPause, 1)
	r.setCheck(key, time.Now().Add(pause))
	return pause
}

// setCheck forgets the cluster if due is zero.
func (r *Reconciler) setCheck(key client.ObjectKey, due time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if due.IsZero() {
		delete(r.checks, key)
		return
	}
	if r.checks == nil {
		r.checks = map[client.ObjectKey]time.Time{}
	}
	r.checks[key] = due
}

// checkStored returns the time until the next look. A storage that does not answer says nothing of the data.
func (r *Reconciler) checkStored(ctx context.Context, key client.ObjectKey) time.Duration {
	ctx, stop := context.WithTimeout(ctx, retentionTimeout)
	defer stop()
	go r.stopWhenPreempted(ctx, key, stop, func(s *etcdv1.EtcdSnapshot) bool { return s.Status.Phase == "" }) // a new one
	t, err := readTarget(ctx, r.APIReader, key)
	if err == nil && r.hasStorage(t) {
		var archive *snapshot.Archive
		if archive, err = r.Stores.openOwn(ctx, t.etcd); err == nil {
			defer archive.Close()
			err = r.reportStored(ctx, archive, key)
		}
	}
	if err != nil {
		ctrl.LoggerFrom(ctx).Info("Cannot tell which snapshots are still stored", "cause", err.Error())
	}
	return r.postponeCheck(key)
}

// reportStored makes the completed EtcdSnapshots of a cluster say whether their data is still there.
// It leaves alone those that were stored somewhere else.
func (r *Reconciler) reportStored(ctx context.Context, archive *snapshot.Archive, key client.ObjectKey) error {
	snapshots, err := r.snapshotsOf(ctx, key)
	if err != nil {
		return err
	}
	var locations, gone []string
	for i := range snapshots {
		if o, _ := outcomeOf(&snapshots[i]); o.Status.Phase == etcdv1.CompletedPhase {
			if locations = append(locations, o.Status.Location); o.Status.Gone() {
				gone = append(gone, o.Status.Location)
			}
		}
	}
	if len(locations) == 0 {
		return nil
	}
	stored, err := archive.Stored(ctx, locations, gone)
	if err != nil {
		return err
	}
	for i := range snapshots {
		s := &snapshots[i]
		o, _ := outcomeOf(s)
		there, known := stored[o.Status.Location]
		if !known || o.Status.Gone() != there {
			continue
		}
		if there {
			o.Status = withStorage(s, o.Status, metav1.ConditionTrue, reasonStored, fmt.Sprintf("Stored revision %d.", o.Status.Revision))
		} else {
			o.Status = withStorage(s, o.Status, metav1.ConditionFalse, reasonGone, goneMessage)
		}
		if err = r.keepOutcome(ctx, s, o); err == nil {
			err = r.setStatus(ctx, s, o.Status)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// withStorage sets Stored, and repeats its words in Complete, which kubectl shows. The phase is final.
func withStorage(s *etcdv1.EtcdSnapshot, status etcdv1.EtcdSnapshotStatus, stored metav1.ConditionStatus, reason, message string) etcdv1.EtcdSnapshotStatus {
	next := &etcdv1.EtcdSnapshot{ObjectMeta: metav1.ObjectMeta{Generation: s.Generation}, Status: *status.DeepCopy()}
	conditions.Set(next, metav1.Condition{Type: etcdv1.CompleteCondition, Status: metav1.ConditionTrue, Reason: reason, Message: message})
	conditions.Set(next, metav1.Condition{Type: etcdv1.StoredCondition, Status: stored, Reason: reason, Message: message})
	return next.Status
}
