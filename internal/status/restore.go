package status

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kerrors "k8s.io/apimachinery/pkg/util/errors"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/editor"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// reportRestores only copies from the record, so an EtcdRestore that is applied again shows how its name ended.
func (w writer) reportRestores(ctx context.Context, step plan.Step) error {
	var errs []error
	for _, restore := range w.Objects.Restores {
		current := w.View.Record.Restore
		outcome, over := w.View.Record.Outcome(restore.Name)
		switch {
		case current.Name == restore.Name:
			errs = append(errs, writeRestore(ctx, w.editor, restore, etcdv1.RunningPhase, current.Source, step.Notice))
		case inventory.Ended(restore):
		case !over && !step.Acts():
			errs = append(errs, writeRestore(ctx, w.editor, restore, etcdv1.PendingPhase, plan.Source{}, step.Notice))
		case over:
			phase, verdict := etcdv1.CompletedPhase, plan.NewNotice(plan.ReasonRestored, strings.TrimSpace(outcome.Source.Describe()+" "+outcome.Saved))
			if outcome.Failure != "" {
				phase, verdict = etcdv1.FailedPhase, plan.NewNotice(plan.ReasonRestoreFailed, outcome.Failure)
			}
			if outcome.At.Before(restore.CreationTimestamp.Time) {
				verdict.Message += fmt.Sprintf(" That was at %s. A name runs once: to restore again, use another.", outcome.At.UTC().Format(time.RFC3339))
			}
			errs = append(errs, writeRestore(ctx, w.editor, restore, phase, outcome.Source, verdict))
		}
	}
	return kerrors.NewAggregate(errs)
}

func (w writer) reportUnreadableRestores(ctx context.Context) error {
	var errs []error
	for _, restore := range w.Objects.UnreadableRestores {
		errs = append(errs, writeRestore(ctx, w.editor, restore, etcdv1.PendingPhase, plan.Source{}, inventory.Unreadable(restore)))
	}
	return kerrors.NewAggregate(errs)
}

func writeRestore(ctx context.Context, e editor.Editor, restore *etcdv1.EtcdRestore, phase etcdv1.Phase, source plan.Source, n plan.Notice) error {
	next := restore.DeepCopy()
	status := &next.Status
	status.Phase, status.Source, status.Revision, status.RestoredTo = phase, source.Name, source.Revision, optionalTime(source.Time)
	setCondition(next, etcdv1.CompleteCondition, conditions.BoolToStatus(phase == etcdv1.CompletedPhase), n)
	if equality.Semantic.DeepEqual(status, &restore.Status) {
		return nil
	}
	restore.Status = *status
	return e.UpdateStatus(ctx, restore)
}

// RefuseOrphans ends the restores of a cluster that does not exist, so that none lies in wait for it.
func RefuseOrphans(ctx context.Context, e editor.Editor, cluster client.ObjectKey) error {
	restores, err := inventory.ReadRestores(ctx, e.Reader.Cache, cluster)
	if restores = slices.DeleteFunc(restores, inventory.Ended); len(restores) == 0 {
		return err
	}
	if etcd, err := inventory.Get[etcdv1.EtcdadmCluster](ctx, e.Reader.Live, cluster.Namespace, cluster.Name); etcd != nil || err != nil {
		return err // it is another manager's
	}
	var errs []error
	for _, restore := range restores {
		errs = append(errs, writeRestore(ctx, e, restore, etcdv1.FailedPhase, plan.Source{}, plan.NewNotice(plan.ReasonClusterNotFound,
			fmt.Sprintf("spec.etcdClusterName: there is no EtcdadmCluster %s in this namespace. Delete this object, and create it with the right name.", cluster.Name))))
	}
	return kerrors.NewAggregate(errs)
}

// ReportTrust says on the running EtcdRestore whether its snapshot is authentic.
// It writes nothing the second time, so that a manager that died after the first gets further.
func ReportTrust(ctx context.Context, e editor.Editor, o *inventory.Objects, d snapshot.Description) error {
	request := o.RunningRequest()
	if request == nil {
		return nil
	}
	before := request.DeepCopy()
	setCondition(request, etcdv1.AuthenticatedCondition, conditions.BoolToStatus(d.Trust == snapshot.Authentic), describeTrust(d))
	if editor.Same(before, request) {
		return nil
	}
	return e.UpdateStatus(ctx, request)
}

// describeOrigin gives the cluster the condition Authenticated only while that is false.
func (in *Inputs) describeOrigin(next conditions.Setter) {
	switch r := in.Objects.Record; {
	case r.Fault.IsSet():
	// A cluster that has begun empty after all holds nothing of the snapshot.
	case r.Unauthenticated == "", r.ClusterID != 0 && r.FirstRevision == 0:
		conditions.Delete(next, etcdv1.AuthenticatedCondition)
	default:
		setCondition(next, etcdv1.AuthenticatedCondition, metav1.ConditionFalse, describeTrust(snapshot.Description{Name: r.Unauthenticated}))
	}
}

func describeTrust(d snapshot.Description) plan.Notice {
	if d.Trust == snapshot.Authentic {
		return plan.NewNotice(reasonAuthenticated, "A known key has signed the snapshot "+d.Name+".")
	}
	return plan.NewNotice(reasonUnauthenticated, "The snapshot "+d.Name+" is not authenticated: whoever can write to the storage could have made it.")
}
