package inventory

import (
	"context"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// clusterIndex finds an EtcdadmCluster's objects in the cache. Without it every pass would go through its whole
// namespace, and a fleet's cost would grow with the square of its size.
const clusterIndex = "etcdCluster"

// ClusterNameIndex finds the EtcdadmClusters of a Cluster, for the same reason.
const ClusterNameIndex = "clusterName"

// Index adds the indexes that an Indexed Reader needs.
func Index(indexer client.FieldIndexer) error {
	err := indexer.IndexField(context.Background(), &etcdv1.EtcdadmCluster{}, ClusterNameIndex, func(o client.Object) []string {
		return []string{o.(*etcdv1.EtcdadmCluster).ClusterName()}
	})
	if err != nil {
		return err
	}
	for _, kind := range []client.Object{
		&clusterv1.Machine{}, &bootstrapv1.EtcdadmConfig{}, &etcdv1.EtcdMember{}, &etcdv1.EtcdSnapshot{}, &etcdv1.EtcdRestore{},
	} {
		if err := indexer.IndexField(context.Background(), kind, clusterIndex, func(o client.Object) []string { return []string{EtcdClusterOf(o)} }); err != nil {
			return err
		}
	}
	return nil
}

// EtcdClusterOf names the EtcdadmCluster that an object belongs to, if any.
func EtcdClusterOf(object client.Object) string {
	switch o := object.(type) {
	case *etcdv1.EtcdRestore:
		return o.Spec.EtcdClusterName
	case *etcdv1.EtcdSnapshot:
		return o.Spec.EtcdClusterName
	}
	return object.GetLabels()[etcdv1.EtcdClusterLabel]
}

// cacheFor reads from the cache. Its lists may leave out the objects of other EtcdadmClusters.
func (r Reader) cacheFor(etcdClusterName string) client.Reader {
	if !r.Indexed {
		return r.Cache
	}
	return narrowReader{r.Cache, etcdClusterName}
}

type narrowReader struct {
	client.Reader
	etcdClusterName string
}

func (r narrowReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	return getWhole(ctx, r.Reader, key, object, options...)
}

func (r narrowReader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return r.Reader.List(ctx, list, append(options, client.MatchingFields{clusterIndex: r.etcdClusterName})...)
}
