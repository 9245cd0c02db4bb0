package backup

import (
	"context"
	"fmt"
	"slices"

	"github.com/pkg/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
)

// target is an EtcdadmCluster as snapshots see it.
type target struct {
	// etcd is nil if there is none.
	etcd *etcdv1.EtcdadmCluster
	// hold says why nothing may be done for it now.
	hold string
}

func readTarget(ctx context.Context, from client.Reader, key client.ObjectKey) (target, error) {
	etcd, cluster := &etcdv1.EtcdadmCluster{}, &clusterv1.Cluster{}
	if err := from.Get(ctx, key, etcd); err != nil {
		return target{hold: fmt.Sprintf("spec.etcdClusterName: there is no EtcdadmCluster %s in this namespace.", key.Name)}, client.IgnoreNotFound(err)
	}
	t := target{etcd: etcd}
	switch err := from.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: etcd.ClusterName()}, cluster); {
	// A move deletes the paused Cluster, and that must not end the pause.
	case apierrors.IsNotFound(err):
		t.hold = fmt.Sprintf("There is no Cluster %s in this namespace.", etcd.ClusterName())
	case err != nil:
		return t, err
	case annotations.HasPaused(etcd):
		t.hold = fmt.Sprintf("The EtcdadmCluster has the annotation %s. Remove it to go on.", clusterv1.PausedAnnotation)
	case annotations.IsPaused(cluster, etcd):
		t.hold = fmt.Sprintf("The Cluster %s has spec.paused. Unset it to go on.", cluster.Name)
	}
	return t, nil
}

var errUnconfirmed = errors.New("the claim on the cluster is not confirmed yet")

// readConfirmed fails while the cluster's earlier manager may still be working on it.
func (r *Reconciler) readConfirmed(ctx context.Context, from client.Reader, key client.ObjectKey) (target, error) {
	t, err := readTarget(ctx, from, key)
	if err == nil && t.etcd != nil && r.manages(t.etcd) && r.Unconfirmed != nil && r.Unconfirmed(key) {
		return t, errUnconfirmed
	}
	return t, err
}

func (r *Reconciler) watches(o metav1.Object) bool {
	return r.WatchFilterValue == "" || labels.HasWatchLabel(o, r.WatchFilterValue)
}

func (r *Reconciler) manages(etcd *etcdv1.EtcdadmCluster) bool {
	return inventory.Manages(etcd, r.WatchFilterValue, r.ManagerName)
}

// snapshotsOf reads the cache, and returns the oldest first.
func (r *Reconciler) snapshotsOf(ctx context.Context, key client.ObjectKey) ([]etcdv1.EtcdSnapshot, error) {
	var list etcdv1.EtcdSnapshotList
	if err := r.Client.List(ctx, &list, client.InNamespace(key.Namespace), client.MatchingFields{etcdClusterField: key.Name}); err != nil {
		return nil, err
	}
	snapshots := slices.DeleteFunc(list.Items, func(s etcdv1.EtcdSnapshot) bool { return !s.DeletionTimestamp.IsZero() })
	slices.SortFunc(snapshots, func(a, b etcdv1.EtcdSnapshot) int { return byAge(&a, &b) })
	return snapshots, nil
}

// ownerRef makes an EtcdSnapshot move with its cluster, and go with it. The stored data stays.
func ownerRef(etcd *etcdv1.EtcdadmCluster) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: etcdv1.GroupVersion.String(), Kind: "EtcdadmCluster", Name: etcd.Name, UID: etcd.UID}
}
