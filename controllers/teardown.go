package controllers

import (
	"context"
	"slices"

	"github.com/pkg/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func (o *objects) teardown() plan.Teardown {
	clusterGoes := o.cluster != nil && !o.cluster.DeletionTimestamp.IsZero()
	switch {
	case clusterGoes && !o.leftByCluster():
		// Until Cluster API turns to the workers, its hooks may need the API server.
		stage := conditions.Get(o.cluster, clusterv1.ClusterDeletingCondition)
		early := stage == nil || stage.Status != metav1.ConditionTrue || stage.Reason == clusterv1.ClusterDeletingWaitingForBeforeDeleteHookReason
		if len(o.machines) > 0 && (early || o.workersRemain) {
			return plan.AwaitWorkers
		}
		return plan.Destroy
	case clusterGoes && o.etcd.DeletionTimestamp.IsZero():
		return plan.Keep
	case o.etcd.DeletionTimestamp.IsZero() || o.deletionRefused():
		return plan.NoTeardown
	}
	return o.deletion().Teardown()
}

// leftByCluster also holds once the garbage collector has dropped its finalizer: then we have lost our owner.
func (o *objects) leftByCluster() bool {
	return len(o.machines) > 0 && (controllerutil.ContainsFinalizer(o.cluster, metav1.FinalizerOrphanDependents) || !ownedBy(o.etcd, o.cluster))
}

func ownedBy(object, owner metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() })
}

func (o *objects) deletion() plan.Deletion {
	d := plan.Deletion{
		Orphaning:  controllerutil.ContainsFinalizer(o.etcd, metav1.FinalizerOrphanDependents),
		Foreground: controllerutil.ContainsFinalizer(o.etcd, metav1.FinalizerDeleteDependents),
	}
	for _, object := range o.generated() {
		d.Owned = append(d.Owned, metav1.IsControlledBy(object, o.etcd))
	}
	for _, m := range o.machines {
		d.Machines = append(d.Machines, plan.Machine{Ownership: o.ownership(m), Deleting: !m.DeletionTimestamp.IsZero()})
	}
	return d
}

// generated are the record and those Secrets that were made for this EtcdadmCluster.
func (o *objects) generated() (all []client.Object) {
	for _, secret := range o.secrets.all() {
		if annotated(secret, generatedAnnotation) && secret.Labels[etcdv1.EtcdClusterLabel] == o.etcd.Name {
			all = append(all, secret)
		}
	}
	if o.record.object != nil && !o.record.fault.IsSet() {
		all = append(all, o.record.object)
	}
	return all
}

func (o *objects) hasControlPlane() bool {
	return o.cluster != nil && (o.cluster.Spec.ControlPlaneRef.IsDefined() || o.cluster.Spec.Topology.IsDefined())
}

// inUse is true once a control plane can have started on this etcd, until its Cluster is deleted.
func (o *objects) inUse() bool {
	return o.hasControlPlane() && o.cluster.DeletionTimestamp.IsZero() &&
		(o.etcd.Status.CreationComplete || (o.secrets.client != nil && o.hasHistory()))
}

// deletionRefused backs up the admission policy, which may not be installed, or may have seen an old status.
func (o *objects) deletionRefused() bool {
	return !o.etcd.DeletionTimestamp.IsZero() && o.inUse() && o.deletion().Teardown() == plan.Destroy &&
		o.etcd.Annotations[etcdv1.AllowDeletionAnnotation] != "true"
}

func (p *pass) finalize(ctx context.Context) error {
	leave := p.disownAll
	if p.view.Teardown == plan.Destroy {
		leave = p.discardGenerated
	}
	if err := leave(ctx); err != nil {
		return err
	}
	if !controllerutil.ContainsFinalizer(p.etcd, etcdv1.Finalizer) {
		return errors.New("another finalizer holds the EtcdadmCluster")
	}
	return p.edit(ctx, p.etcd, func() { controllerutil.RemoveFinalizer(p.etcd, etcdv1.Finalizer) })
}

// discardGenerated does not leave the Secrets and the record to the garbage collector, or a new cluster of the same
// name could find them first.
func (p *pass) discardGenerated(ctx context.Context) error {
	if err := p.discardMembers(ctx); err != nil {
		return err
	}
	for _, object := range p.generated() {
		if metav1.IsControlledBy(object, p.etcd) {
			if err := p.discard(ctx, object); err != nil {
				return err
			}
		}
	}
	return nil
}

// disownAll keeps the garbage collector from deleting what it has not orphaned itself.
func (p *pass) disownAll(ctx context.Context) error {
	dependents := p.generated()
	for _, m := range p.machines {
		dependents = append(dependents, m)
	}
	for _, object := range dependents {
		if err := p.edit(ctx, object, func() {
			object.SetOwnerReferences(slices.DeleteFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return refersTo(ref, p.etcd) }))
		}); err != nil {
			return err
		}
	}
	return nil
}

// coOwnHost gives a Machine's InfraMachine the second owner that a new one has. With the Machine as its only owner,
// deleting that in the foreground would destroy the host at once, whatever the hook says.
func (p *pass) coOwnHost(ctx context.Context, m *clusterv1.Machine) error {
	ref := m.Spec.InfrastructureRef
	infra, err := p.getForeign(ctx, schema.GroupVersionKind{Group: ref.APIGroup, Kind: ref.Kind}, m.Namespace, ref.Name)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) || (err == nil && (ownedBy(infra, p.etcd) || !p.isHostOf(infra, m))) {
		return nil
	}
	if err != nil {
		return err
	}
	return p.edit(ctx, infra, func() {
		infra.SetOwnerReferences(util.EnsureOwnerRef(infra.GetOwnerReferences(), ownerRef(p.etcd, etcdv1.GroupVersion.String(), etcdClusterKind)))
	})
}

func (o *objects) isHostOf(infra, m metav1.Object) bool {
	return ownedBy(infra, m) || infra.GetLabels()[etcdv1.EtcdClusterLabel] == o.etcd.Name
}

// protectHosts does that once for each Machine. An orphaning delete and a restore of the management cluster undo it,
// but both also make the EtcdadmCluster anew.
func (p *pass) protectHosts(ctx context.Context) {
	protected := map[string]bool{}
	for _, m := range p.machines {
		key := string(m.UID)
		if protected[key] = p.memory.protectedHosts[key]; !protected[key] && m.DeletionTimestamp.IsZero() {
			err := p.coOwnHost(ctx, m)
			protected[key] = err == nil
			p.postpone(err)
		}
	}
	p.memory.protectedHosts = protected
}
