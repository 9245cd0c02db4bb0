package backup

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

const goneMessage = "Its data is no longer in the storage: retention or a person has deleted it."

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
