package backup

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

// progress is a status with only the phase and the Complete condition, whose time is that of the phase.
func progress(s *etcdv1.EtcdSnapshot, phase etcdv1.Phase, reason, message string) etcdv1.EtcdSnapshotStatus {
	next := &etcdv1.EtcdSnapshot{ObjectMeta: metav1.ObjectMeta{Generation: s.Generation}, Status: etcdv1.EtcdSnapshotStatus{Phase: phase}}
	if phase == s.Status.Phase {
		next.SetConditions(slices.Clone(s.GetConditions()))
	}
	conditions.Set(next, metav1.Condition{
		Type: etcdv1.CompleteCondition, Status: conditions.BoolToStatus(phase == etcdv1.CompletedPhase), Reason: reason, Message: errtext.Printable(message),
	})
	return next.Status
}

func (r *Reconciler) setStatus(ctx context.Context, s *etcdv1.EtcdSnapshot, status etcdv1.EtcdSnapshotStatus) error {
	if equality.Semantic.DeepEqual(s.Status, status) {
		return nil
	}
	s.Status = status
	return r.Client.Status().Update(ctx, s)
}

func (r *Reconciler) wait(ctx context.Context, why string, snapshots ...*etcdv1.EtcdSnapshot) error {
	for _, s := range snapshots {
		if err := r.setStatus(ctx, s, progress(s, etcdv1.PendingPhase, reasonWaiting, why)); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reconciler) fail(ctx context.Context, s *etcdv1.EtcdSnapshot, message string) error {
	return r.end(ctx, s, progress(s, etcdv1.FailedPhase, reasonFailed, message))
}

// editStatus changes the fields and the conditions of an EtcdadmCluster that are this package's. It writes only a difference.
func (r *Reconciler) editStatus(ctx context.Context, seen *etcdv1.EtcdadmCluster, edit func(*etcdv1.EtcdadmCluster)) error {
	changed := func(etcd *etcdv1.EtcdadmCluster) bool {
		before := etcd.Status.DeepCopy()
		edit(etcd)
		return !equality.Semantic.DeepEqual(before, &etcd.Status)
	}
	if !changed(seen.DeepCopy()) {
		return nil
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		t, err := readTarget(ctx, r.APIReader, client.ObjectKeyFromObject(seen))
		if err != nil || t.hold != "" || t.etcd.UID != seen.UID || !r.manages(t.etcd) || !changed(t.etcd) {
			return err
		}
		return r.Client.Status().Update(ctx, t.etcd)
	})
}

// verdict is a condition without its type.
type verdict struct {
	status          metav1.ConditionStatus
	reason, message string
}

// set takes the zero verdict for no condition.
func (v verdict) set(etcd *etcdv1.EtcdadmCluster, kind string) {
	if v == (verdict{}) {
		conditions.Delete(etcd, kind)
		return
	}
	conditions.Set(etcd, metav1.Condition{Type: kind, Status: v.status, Reason: v.reason, Message: errtext.Printable(v.message)}, conditions.ConditionSortFunc(nil))
}

// keepOutcome comes before the write of status, which a later pass can make from it.
func (r *Reconciler) keepOutcome(ctx context.Context, s *etcdv1.EtcdSnapshot, o outcome) error {
	text, err := json.Marshal(o)
	if err != nil {
		return err
	}
	// With the UID in it, the patch cannot apply to a later object of the same name, and yet meets no conflict.
	before := s.DeepCopy()
	before.UID = ""
	metav1.SetMetaDataAnnotation(&s.ObjectMeta, etcdv1.OutcomeAnnotation, string(text))
	return r.Client.Patch(ctx, s, client.MergeFrom(before))
}

func (r *Reconciler) end(ctx context.Context, s *etcdv1.EtcdSnapshot, status etcdv1.EtcdSnapshotStatus) error {
	if err := r.keepOutcome(ctx, s, outcome{Of: subject(s), EndedAt: time.Now().UTC(), Status: status}); err != nil {
		return err
	}
	c, kind := complete(status), corev1.EventTypeWarning
	if c.Reason == reasonStored {
		kind = corev1.EventTypeNormal
	}
	ctrl.LoggerFrom(ctx).Info(c.Message, "EtcdSnapshot", s.Name, "reason", c.Reason)
	r.Recorder.Eventf(s, nil, kind, c.Reason, "Snapshot", "%s", c.Message)
	return r.setStatus(ctx, s, status)
}

// adopt leaves alone an EtcdSnapshot that belongs to an earlier EtcdadmCluster of the same name, and is going with it.
func (r *Reconciler) adopt(ctx context.Context, etcd *etcdv1.EtcdadmCluster, s *etcdv1.EtcdSnapshot) error {
	owner := ownerRef(etcd)
	if slices.ContainsFunc(s.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == owner.Kind && ref.Name == owner.Name }) {
		return nil
	}
	before := s.DeepCopy()
	s.OwnerReferences = append(s.OwnerReferences, owner)
	return r.Client.Patch(ctx, s, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
