package action

import (
	"context"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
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
