package preview

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// proposalReader shows the management cluster as a Proposal would leave it, without its Secrets.
type proposalReader struct {
	api    client.Reader
	scheme *runtime.Scheme
	Proposal
	// failure is a read that failed. The inventory carries on after some, and would blame the manager's rights.
	failure atomic.Pointer[error]
}

func (r *proposalReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, opts ...client.GetOption) error {
	switch object := object.(type) {
	case *corev1.Secret:
		return apierrors.NewNotFound(corev1.Resource("secrets"), key.Name)
	case *etcdv1.EtcdadmCluster:
		r.Next.DeepCopyInto(object)
		return nil
	}
	err := r.api.Get(ctx, key, object, opts...)
	if kind, unknown := apiutil.GVKForObject(object, r.scheme); apierrors.IsNotFound(err) && unknown == nil {
		for _, other := range r.Others {
			if other.GroupVersionKind().GroupKind() == kind.GroupKind() && client.ObjectKeyFromObject(other) == key {
				return runtime.DefaultUnstructuredConverter.FromUnstructured(other.DeepCopy().Object, object)
			}
		}
	}
	return r.noted(err)
}

func (r *proposalReader) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return r.noted(r.api.List(ctx, list, opts...))
}

func (r *proposalReader) noted(err error) error {
	if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		r.failure.CompareAndSwap(nil, &err)
	}
	return err
}
