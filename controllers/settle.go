package controllers

import (
	"cmp"
	"context"
	"maps"
	"reflect"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// settle puts in place what every step rests on: the finalizer, the owner references and the CAs.
// None of it depends on the state of etcd, and all of it is a no-op at rest.
func (p *pass) settle(ctx context.Context) error {
	if p.cluster == nil || p.rival() != "" {
		return nil
	}
	if !ownedBy(p.etcd, p.cluster) && p.readAt.IsZero() {
		// A cache may not show yet that the Cluster is deleted, and has let us go on purpose.
		return p.startOverLive()
	}
	held := controllerutil.ContainsFinalizer(p.etcd, etcdv1.Finalizer)
	err := p.edit(ctx, p.etcd, func() {
		controllerutil.AddFinalizer(p.etcd, etcdv1.Finalizer)
		// clusterctl moves what has a chain of owners up to the Cluster.
		if !ownedBy(p.etcd, p.cluster) {
			p.etcd.OwnerReferences = util.EnsureOwnerRef(p.etcd.OwnerReferences, p.clusterRef())
		}
		if p.etcd.Labels[clusterv1.ClusterNameLabel] == "" {
			metav1.SetMetaDataLabel(&p.etcd.ObjectMeta, clusterv1.ClusterNameLabel, p.clusterName)
		}
	})
	if err != nil && (!held || lostRace(err)) {
		return err
	}
	p.postpone(err)
	if p.record.object != nil && !p.record.fault.IsSet() {
		p.postpone(p.own(ctx, p.record.object))
	}
	p.protectHosts(ctx)
	p.checkTemplate(ctx)
	return p.settleSecrets(ctx)
}

// postpone keeps an error for the end of the pass, so that a patch which is refused stops no probe and no repair.
func (p *pass) postpone(err error) { p.postponed = append(p.postponed, err) }

// own gives an object that we made its labels and its controller back.
func (p *pass) own(ctx context.Context, object client.Object) error {
	return p.edit(ctx, object, func() {
		addLabels(object, p.labels())
		if owner := metav1.GetControllerOf(object); owner == nil || refersTo(*owner, p.etcd) {
			object.SetOwnerReferences(util.EnsureOwnerRef(object.GetOwnerReferences(), p.controllerRef()))
		}
	})
}

// edit writes what change does to the object, if anything, provided that nobody else has written it since.
func (p *pass) edit(ctx context.Context, object client.Object, change func()) error {
	before := object.DeepCopyObject().(client.Object)
	change()
	if same(before, object) {
		return nil
	}
	p.memory.distrustCache.Store(true)
	return p.wrote(object, p.Client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// same tries the exact comparison first, which decides at rest. The semantic one reflects on each byte of a Secret.
func same(a, b client.Object) bool {
	return reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a, b)
}

// wrote must see every write to a kind that is listed, so that later lists have it. It passes the error on.
func (p *pass) wrote(object client.Object, err error) error {
	p.memory.freshness.wrote(object, err)
	return err
}

// editStatus is edit for the status of Cluster API's objects, which have other writers.
func (p *pass) editStatus(ctx context.Context, object client.Object, change func()) error {
	before := object.DeepCopyObject().(client.Object)
	if change(); same(before, object) {
		return nil
	}
	return p.wrote(object, p.Client.Status().Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// discard deletes this very object, and not a later one of its name.
func (p *pass) discard(ctx context.Context, object client.Object) error {
	p.memory.freshness.forget()
	return client.IgnoreNotFound(p.Client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}))
}

func addLabels(object client.Object, labels map[string]string) {
	object.SetLabels(merged(object.GetLabels(), labels))
}

// merged returns a new map in which later values win.
func merged(all ...map[string]string) map[string]string {
	result := map[string]string{}
	for _, m := range all {
		maps.Copy(result, m)
	}
	return result
}

// relabel passes on the error of a create. If the object exists but has lost our labels, and so is in no list,
// it gets them back for the next pass.
func (p *pass) relabel(ctx context.Context, object client.Object, createErr error) error {
	labels := merged(object.GetLabels())
	object.SetLabels(nil)
	if apierrors.IsAlreadyExists(createErr) && p.APIReader.Get(ctx, client.ObjectKeyFromObject(object), object) == nil {
		if owner := object.GetLabels()[etcdv1.EtcdClusterLabel]; owner != "" && owner != p.etcd.Name {
			return errors.Errorf("%s belongs to the EtcdadmCluster %s", object.GetName(), owner)
		}
		return cmp.Or(p.edit(ctx, object, func() { addLabels(object, labels) }), createErr)
	}
	return createErr
}
