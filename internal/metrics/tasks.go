package metrics

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// task is what an EtcdSnapshot and an EtcdRestore have in common.
type task struct {
	cluster   client.ObjectKey
	operation operation
	phase     etcdv1.Phase
}

var taskGauges = map[operation]*prometheus.Desc{snapshot: snapshotCount, restore: restoreCount}

// taskOf returns the zero task for any other kind.
func taskOf(object client.Object) task {
	switch o := object.(type) {
	case *etcdv1.EtcdSnapshot:
		return task{client.ObjectKey{Namespace: o.Namespace, Name: o.Spec.EtcdClusterName}, snapshot, cmp.Or(o.Status.Phase, etcdv1.PendingPhase)}
	case *etcdv1.EtcdRestore:
		return task{client.ObjectKey{Namespace: o.Namespace, Name: o.Spec.EtcdClusterName}, restore, cmp.Or(o.Status.Phase, etcdv1.PendingPhase)}
	}
	return task{}
}

func countTasks(snapshots []etcdv1.EtcdSnapshot, restores []etcdv1.EtcdRestore) map[task]float64 {
	counts := map[task]float64{}
	for i := range snapshots {
		counts[taskOf(&snapshots[i])]++
	}
	for i := range restores {
		counts[taskOf(&restores[i])]++
	}
	return counts
}
