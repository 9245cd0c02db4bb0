// Package editor writes to the management cluster. A change succeeds only if the object is still as it was read.
package editor

import (
	"cmp"
	"context"
	"reflect"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
)

// Editor writes one cluster's objects, and tells its Freshness of each write.
type Editor struct {
	Client client.Client
	// Reader is for what a write must look up itself.
	Reader    inventory.Reader
	Freshness *inventory.Freshness
}

// Edit writes what change does to the object, if anything, provided that nobody else has written it since.
func (e Editor) Edit(ctx context.Context, object client.Object, change func()) error {
	before := object.DeepCopyObject().(client.Object)
	if change(); Same(before, object) {
		return nil
	}
	e.Freshness.DistrustCache()
	return e.wrote(object, e.Client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// EditStatus is Edit for the status of Cluster API's objects, which have other writers.
func (e Editor) EditStatus(ctx context.Context, object client.Object, change func()) error {
	before := object.DeepCopyObject().(client.Object)
	if change(); Same(before, object) {
		return nil
	}
	return e.wrote(object, e.Client.Status().Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// UpdateStatus replaces the status of one of our own objects.
func (e Editor) UpdateStatus(ctx context.Context, object client.Object) error {
	return e.wrote(object, e.Client.Status().Update(ctx, object))
}

// Create makes the object.
func (e Editor) Create(ctx context.Context, object client.Object) error {
	return e.wrote(object, e.Client.Create(ctx, object))
}

// Discard deletes this very object, and not a later one of its name.
func (e Editor) Discard(ctx context.Context, object client.Object) error {
	e.Freshness.ForgetLists()
	return client.IgnoreNotFound(e.Client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}))
}

// DiscardUnchanged deletes the object, provided that nobody has written it since it was read.
func (e Editor) DiscardUnchanged(ctx context.Context, object client.Object) error {
	e.Freshness.ForgetLists()
	asRead := client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
	return client.IgnoreNotFound(e.Client.Delete(ctx, object, asRead))
}

// wrote sees to it that later lists have the write. It passes the error on.
func (e Editor) wrote(object client.Object, err error) error {
	e.Freshness.Wrote(object, err)
	return err
}

// Same tries the exact comparison first, which decides at rest. The semantic one reflects on each byte of a Secret.
func Same(a, b client.Object) bool {
	return reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a, b)
}

// Own gives an object that we made its labels and its controller back.
func (e Editor) Own(ctx context.Context, o *inventory.Objects, object client.Object) error {
	return e.Edit(ctx, object, func() {
		inventory.AddLabels(object, o.Labels())
		if !inventory.ControlledByAnother(object, o.Etcd.Name) {
			object.SetOwnerReferences(util.EnsureOwnerRef(object.GetOwnerReferences(), o.ControllerRef()))
		}
	})
}

// Relabel passes on the error of a create. If the object exists but has lost our labels, and so is in no list,
// it gets them back for the next pass.
func (e Editor) Relabel(ctx context.Context, o *inventory.Objects, object client.Object, createErr error) error {
	labels := inventory.Merged(object.GetLabels())
	object.SetLabels(nil)
	if apierrors.IsAlreadyExists(createErr) && e.Reader.Live.Get(ctx, client.ObjectKeyFromObject(object), object) == nil {
		if owner := object.GetLabels()[etcdv1.EtcdClusterLabel]; owner != "" && owner != o.Etcd.Name {
			return errors.Errorf("%s belongs to the EtcdadmCluster %s", object.GetName(), owner)
		}
		return cmp.Or(e.Edit(ctx, object, func() { inventory.AddLabels(object, labels) }), createErr)
	}
	return createErr
}

// DiscardMembers deletes the EtcdMembers whose Machines are gone.
func (e Editor) DiscardMembers(ctx context.Context, o *inventory.Objects) error {
	for name, member := range o.Members {
		if o.Machine(name) == nil {
			if err := e.Discard(ctx, member); err != nil {
				return err
			}
		}
	}
	return nil
}
