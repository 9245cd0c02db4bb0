package status

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kerrors "k8s.io/apimachinery/pkg/util/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// clusterctl refuses to move a Machine without a Node. For the length of a window that a person opens,
// our Machines name one that does not exist. The window is kept in status, which a move leaves behind.
const moveWindow = 15 * time.Minute

// BlockMoveAnnotation makes clusterctl wait after pausing, until we have seen the pause and so act no more.
const BlockMoveAnnotation = "clusterctl.cluster.x-k8s.io/block-move"

func placeholderNode(m *clusterv1.Machine) string { return "etcd-not-a-node-" + string(m.UID) }

// reportMove opens and closes the window, and brings the Machines in line with it.
func (w writer) reportMove(ctx context.Context, next *etcdv1.EtcdadmCluster) error {
	o := w.Objects
	status := &next.Status
	if request, asked := o.Etcd.Annotations[etcdv1.PrepareMoveAnnotation]; asked {
		status.MoveWindowEnd = optionalTime(time.Now().Add(moveWindow))
		if request == "cancel" {
			status.MoveWindowEnd = nil
		}
	}
	if o.Deleting() || time.Now().After(inventory.TimeOf(status.MoveWindowEnd)) {
		status.MoveWindowEnd = nil
	}

	open := status.MoveWindowEnd != nil
	var errs []error
	for _, m := range o.Machines {
		wanted := open && m.DeletionTimestamp.IsZero()
		switch {
		// Some providers delete the user data once there is a Node, so a host must have joined, or be a spare that is enrolled.
		case wanted && (inventory.IsReady(m) || (inventory.IsSpare(m) && inventory.PinOf(m) != "")) && !m.Status.NodeRef.IsDefined():
			errs = append(errs, w.editor.EditStatus(ctx, m, func() { m.Status.NodeRef.Name = placeholderNode(m) }))
		case !wanted && m.Status.NodeRef.Name == placeholderNode(m):
			errs = append(errs, w.editor.EditStatus(ctx, m, func() { m.Status.NodeRef.Name = "" }))
		}
	}
	err := kerrors.NewAggregate(errs)
	if open && !o.Secrets.ClientTime(inventory.HeldAnnotation).IsZero() {
		setCondition(next, etcdv1.ReadyToMoveCondition, metav1.ConditionFalse, plan.NewNotice(plan.ReasonWaitingForClients,
			"The API servers have not all loaded their new certificate. Move once the condition CertificatesCurrent no longer says so."))
		return err
	}
	if i := slices.IndexFunc(o.Machines, func(m *clusterv1.Machine) bool { return inventory.IsSpare(m) && inventory.PinOf(m) == "" }); open && i >= 0 {
		setCondition(next, etcdv1.ReadyToMoveCondition, metav1.ConditionFalse, plan.NewNotice(plan.ReasonWaitingForSpare,
			"The spare "+o.Machines[i].Name+" has no host that answers. Wait for it, or lower spec.remediation.spares."))
		return err
	}
	movable := !slices.ContainsFunc(o.Machines, func(m *clusterv1.Machine) bool { return !m.Status.NodeRef.IsDefined() })
	prepared := !w.Template.Unowned && err == nil && inventory.Annotated(o.Etcd, BlockMoveAnnotation)
	setFlag(next, etcdv1.ReadyToMoveCondition, when(open && movable && prepared,
		plan.NewNotice(reasonReadyToMove, "Run clusterctl move before status.moveWindowEnd.")))
	return err
}
