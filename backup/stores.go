// Package backup takes the snapshots that EtcdSnapshots ask for, makes EtcdSnapshots on a schedule, records changes,
// runs drills, and judges whether a cluster's backups are healthy.
package backup

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/storage"
)

// Stores opens the storage that objects name, within what the manager's flags allow.
type Stores storage.Stores

// Open returns the snapshots of the EtcdadmCluster of, as an object in namespace may see them.
func (s Stores) Open(ctx context.Context, namespace string, at etcdv1.Storage, encryption *etcdv1.Encryption, of client.ObjectKey) (*snapshot.Archive, error) {
	return storage.Stores(s).Open(ctx, namespace, at, encryption, of)
}

// openOwn takes a cluster that has spec.backup.
func (s Stores) openOwn(ctx context.Context, etcd *etcdv1.EtcdadmCluster) (*snapshot.Archive, error) {
	return s.Open(ctx, etcd.Namespace, etcd.Spec.Backup.Storage, etcd.Spec.Backup.Encryption, client.ObjectKeyFromObject(etcd))
}
