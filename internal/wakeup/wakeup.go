// Package wakeup says which events are worth a reconcile.
package wakeup

import (
	"maps"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// A Change tells whether an update matters.
type Change func(before, after client.Object) bool

// On passes every event but the updates that do not matter.
func On(changed Change) predicate.Funcs {
	return predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return changed(e.ObjectOld, e.ObjectNew) }}
}

// OnCluster also passes over the Clusters that exist at the start, when all of our objects are queued anyway.
// Searching the namespace for each would take minutes in a large fleet.
func OnCluster(changed Change) predicate.Funcs {
	funcs := On(changed)
	funcs.CreateFunc = func(e event.CreateEvent) bool { return !e.IsInInitialList }
	return funcs
}

// Intent ignores status, so that our own reports cause no further pass.
func Intent(before, after client.Object) bool {
	return before.GetUID() != after.GetUID() || before.GetGeneration() != after.GetGeneration() ||
		!maps.Equal(before.GetLabels(), after.GetLabels()) ||
		!maps.Equal(before.GetAnnotations(), after.GetAnnotations()) ||
		!equality.Semantic.DeepEqual(before.GetOwnerReferences(), after.GetOwnerReferences())
}

// IntentOrManager is for EtcdadmClusters.
func IntentOrManager(before, after client.Object) bool {
	return Intent(before, after) || Manager(before, after)
}

// Manager is a change of the claim on an EtcdadmCluster.
func Manager(before, after client.Object) bool {
	return before.(*etcdv1.EtcdadmCluster).Status.Manager != after.(*etcdv1.EtcdadmCluster).Status.Manager
}

// Pause is for Clusters.
func Pause(before, after client.Object) bool {
	return !ptr.Equal(before.(*clusterv1.Cluster).Spec.Paused, after.(*clusterv1.Cluster).Spec.Paused)
}
