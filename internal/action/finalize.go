package action

import (
	"context"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/editor"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func (e *Executor) finalize(ctx context.Context, _ plan.Step) error {
	o := e.Objects
	leave := e.disownAll
	if e.View.Teardown == plan.Destroy {
		leave = e.discardGenerated
	}
	if err := leave(ctx); err != nil {
		return err
	}
	if !controllerutil.ContainsFinalizer(o.Etcd, etcdv1.Finalizer) {
		return errors.New("another finalizer holds the EtcdadmCluster")
	}
	return e.Editor.Edit(ctx, o.Etcd, func() { controllerutil.RemoveFinalizer(o.Etcd, etcdv1.Finalizer) })
}

// discardGenerated does not leave the Secrets and the record to the garbage collector, or a new cluster of the same
// name could find them first.
func (e *Executor) discardGenerated(ctx context.Context) error {
	o := e.Objects
	if err := e.Editor.DiscardMembers(ctx, o); err != nil {
		return err
	}
	for _, object := range o.Generated() {
		if metav1.IsControlledBy(object, o.Etcd) {
			if err := e.Editor.Discard(ctx, object); err != nil {
				return err
			}
		}
	}
	return nil
}

// disownAll keeps the garbage collector from deleting what it has not orphaned itself.
func (e *Executor) disownAll(ctx context.Context) error {
	o := e.Objects
	dependents := o.Generated()
	for _, m := range o.Machines {
		dependents = append(dependents, m)
	}
	for _, object := range dependents {
		if err := e.Editor.Edit(ctx, object, func() { disown(o, object) }); err != nil {
			return err
		}
	}
	return nil
}

// UnhookWithoutCluster is for an EtcdadmCluster that is gone, and so has no View and no Step.
func UnhookWithoutCluster(ctx context.Context, e editor.Editor, cluster client.ObjectKey) error {
	var machines clusterv1.MachineList
	if err := e.Reader.Cache.List(ctx, &machines, client.InNamespace(cluster.Namespace), client.MatchingLabels{etcdv1.EtcdClusterLabel: cluster.Name}); err != nil {
		return err
	}
	for i := range machines.Items {
		m := &machines.Items[i]
		if inventory.ControlledByAnother(m, cluster.Name) || !plan.UnhookWithoutCluster(inventory.ViewWithoutCluster(m)) {
			continue
		}
		if etcd, err := inventory.Get[etcdv1.EtcdadmCluster](ctx, e.Reader.Live, cluster.Namespace, cluster.Name); etcd != nil || err != nil {
			return err // it is another manager's
		}
		if err := e.Edit(ctx, m, func() { delete(m.Annotations, etcdv1.MemberHookAnnotation) }); err != nil {
			return err
		}
		ctrl.LoggerFrom(ctx).Info("Letting a Machine go: its EtcdadmCluster is gone, and it runs no member.", "Machine", m.Name)
	}
	return nil
}
