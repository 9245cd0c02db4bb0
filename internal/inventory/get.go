package inventory

import (
	"context"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// resource is a pointer to a Kubernetes object of type T.
type resource[T objectType] interface {
	*T
	client.Object
}

type objectType interface {
	etcdv1.EtcdadmCluster | etcdv1.EtcdMember | bootstrapv1.EtcdadmConfig | clusterv1.Cluster |
		corev1.Secret | corev1.ConfigMap | corev1.Service | discoveryv1.EndpointSlice
}

// Get returns nil if there is no such object.
func Get[T objectType, P resource[T]](ctx context.Context, from client.Reader, namespace, name string) (P, error) {
	object := P(new(T))
	if err := from.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// GetLabelled does not take the cache's word that an object is missing: it holds only those that we have labelled.
func GetLabelled[T objectType, P resource[T]](ctx context.Context, r Reader, namespace, name string) (P, error) {
	if object, err := Get[T, P](ctx, r.Cache, namespace, name); object != nil || err != nil {
		return object, err
	}
	return Get[T, P](ctx, r.Live, namespace, name)
}

func byName[T objectType, P resource[T]](items []T) map[string]P {
	index := make(map[string]P, len(items))
	for i := range items {
		index[P(&items[i]).GetName()] = &items[i]
	}
	return index
}

// GetForeign reads another provider's object, in the preferred version if the given one is not served.
// Cluster API's helper for this reads the CRD's contract labels, and the manager may read no CRD.
func (r Reader) GetForeign(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	kind, err := r.namespacedKind(kind)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object, r.Live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
}

// namespacedKind returns the kind in a version that is served. For a cluster-scoped one a client would ignore the namespace.
func (r Reader) namespacedKind(kind schema.GroupVersionKind) (schema.GroupVersionKind, error) {
	mapper := r.Mapper
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		if mapping, err = mapper.RESTMapping(kind.GroupKind()); err != nil {
			return kind, err
		}
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return kind, errors.WithMessage(errClusterScoped, kind.Kind)
	}
	return mapping.GroupVersionKind, nil
}

// LostRace is true if another writer came first. The next pass sees who won.
func LostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}
