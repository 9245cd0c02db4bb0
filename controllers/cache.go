package controllers

import (
	"unique"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/controlplane"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
)

// CacheOptions keeps other people's Machines, Secrets and the like out of the manager's memory.
// An empty namespace means all.
func CacheOptions(namespace string) cache.Options {
	labelled, err := labels.NewRequirement(etcdv1.EtcdClusterLabel, selection.Exists, nil)
	utilruntime.Must(err)
	ours := cache.ByObject{Label: labels.NewSelector().Add(*labelled)}
	options := cache.Options{
		DefaultTransform: func(item any) (any, error) {
			if object, isObject := item.(client.Object); isObject {
				shrink(object)
			}
			return item, nil
		},
		ByObject: map[client.Object]cache.ByObject{
			&clusterv1.Machine{}: ours, &corev1.Secret{}: ours, &corev1.ConfigMap{}: ours, &corev1.Service{}: ours, &discoveryv1.EndpointSlice{}: ours,
		},
	}
	if namespace != "" {
		options.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	return options
}

// shrink drops what no pass reads, and has the objects of a fleet share the texts that they repeat.
// It never drops part of a list: a patch that is made from a cached object replaces lists whole.
func shrink(object client.Object) {
	object.SetManagedFields(nil)
	// The key stays, or a patch that removes the only other annotation would remove them all.
	if annotations := object.GetAnnotations(); annotations[corev1.LastAppliedConfigAnnotation] != "" {
		annotations[corev1.LastAppliedConfigAnnotation] = ""
	}
	switch o := object.(type) {
	case *clusterv1.Machine:
		o.Status.Deprecated = nil
	case *clusterv1.Cluster:
		o.Status.Deprecated = nil
	}
	if controlplane.Is(inventory.ControlPlanes, object) {
		inventory.ControlPlanes.Shrink(object)
	}

	object.SetLabels(sharedTexts(object.GetLabels()))
	object.SetAnnotations(sharedTexts(object.GetAnnotations()))
	owners := object.GetOwnerReferences()
	for i := range owners {
		owners[i].APIVersion, owners[i].Kind = shared(owners[i].APIVersion), shared(owners[i].Kind)
	}
	if o, hasConditions := object.(conditions.Setter); hasConditions && len(o.GetConditions()) > 0 {
		// A decoded list has room to spare.
		exact := make([]metav1.Condition, len(o.GetConditions()))
		for i, c := range o.GetConditions() {
			c.Type, c.Status, c.Reason, c.Message = shared(c.Type), shared(c.Status), shared(c.Reason), shared(c.Message)
			exact[i] = c
		}
		o.SetConditions(exact)
	}
}

func shared[Text ~string](text Text) Text { return Text(unique.Make(string(text)).Value()) }

func sharedTexts(texts map[string]string) map[string]string {
	if texts == nil {
		return nil
	}
	sharing := make(map[string]string, len(texts))
	for key, value := range texts {
		sharing[shared(key)] = value
	}
	return sharing
}
