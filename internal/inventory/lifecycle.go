package inventory

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// Lifecycle gathers the evidence on which the planner decides a teardown.
func (o *Objects) Lifecycle() plan.Lifecycle {
	l := plan.Lifecycle{
		Deleting: !o.Etcd.DeletionTimestamp.IsZero(),
		Allowed:  o.Etcd.Annotations[etcdv1.AllowDeletionAnnotation] == "true",
		Machines: len(o.Machines),
		Offered:  o.Etcd.Status.CreationComplete || (o.Secrets.Client != nil && o.HasHistory()),
	}
	if l.Deleting {
		l.Deletion = o.deletion()
	}
	if o.Cluster != nil {
		stage := conditions.Get(o.Cluster, clusterv1.ClusterDeletingCondition)
		l.Cluster = plan.ClusterLifecycle{
			HasControlPlane: o.hasControlPlane(),
			Deleting:        !o.Cluster.DeletionTimestamp.IsZero(),
			Orphaning:       slices.Contains(o.Cluster.Finalizers, metav1.FinalizerOrphanDependents),
			OwnsEtcd:        OwnedBy(o.Etcd, o.Cluster),
			PastHooks: stage != nil && stage.Status == metav1.ConditionTrue &&
				stage.Reason != clusterv1.ClusterDeletingWaitingForBeforeDeleteHookReason,
			WorkersRemain: o.workersRemain,
		}
	}
	return l
}

func (o *Objects) deletion() plan.Deletion {
	d := plan.Deletion{
		Orphaning:  slices.Contains(o.Etcd.Finalizers, metav1.FinalizerOrphanDependents),
		Foreground: slices.Contains(o.Etcd.Finalizers, metav1.FinalizerDeleteDependents),
	}
	for _, object := range o.Generated() {
		d.Owned = append(d.Owned, metav1.IsControlledBy(object, o.Etcd))
	}
	for _, m := range o.Machines {
		d.Machines = append(d.Machines, plan.Machine{Ownership: o.ownership(m), Deleting: !m.DeletionTimestamp.IsZero()})
	}
	return d
}
