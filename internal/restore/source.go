package restore

import (
	"cmp"
	"context"

	"github.com/pkg/errors"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/backup"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// snapshotSource says where the snapshot to restore is.
type snapshotSource struct {
	stores     backup.Stores
	namespace  string
	storage    *etcdv1.Storage
	encryption *etcdv1.Encryption
	of         client.ObjectKey
	// name is empty for the latest.
	name    string
	caution snapshot.Caution
}

func (r Restorer) source() snapshotSource {
	o := r.Objects
	spec := o.Etcd.Spec.DeepCopy()
	s := snapshotSource{
		stores: r.Stores, namespace: o.Etcd.Namespace, of: client.ObjectKeyFromObject(o.Etcd),
		name: cmp.Or(o.Record.Restore.Source.ID, o.Record.Restore.Source.Name), caution: caution(o),
	}
	if spec.Backup != nil {
		s.storage, s.encryption = &spec.Backup.Storage, spec.Backup.Encryption
	}
	if initial := spec.InitialSnapshot; initial != nil && o.Record.Restore.Name == "" {
		s.storage, s.encryption, s.name = cmp.Or(initial.Storage, s.storage), cmp.Or(initial.Encryption, s.encryption), initial.Name
		s.of = client.ObjectKey{Namespace: cmp.Or(initial.Namespace, s.of.Namespace), Name: cmp.Or(initial.EtcdClusterName, s.of.Name)}
	}
	return s
}

// caution holds a restore to what its status says, so that the snapshot cannot be exchanged once that is written.
func caution(o *inventory.Objects) snapshot.Caution {
	request, initial := o.RunningRequest(), o.Etcd.Spec.InitialSnapshot
	switch {
	case request != nil && o.Record.Restore.Source.ID != "" && conditions.IsTrue(request, etcdv1.AuthenticatedCondition):
		return snapshot.OnlyAuthentic
	case request != nil && request.Spec.Source.AllowUnauthenticated,
		o.Record.Restore.Name == "" && initial != nil && initial.AllowUnauthenticated:
		return snapshot.AllowUnauthenticated
	}
	return snapshot.AuthenticOrOlder
}

func (s snapshotSource) open(ctx context.Context) (*snapshot.Archive, snapshot.Choice, error) {
	if s.storage == nil {
		return nil, snapshot.Choice{}, final(errors.New("the EtcdadmCluster has no spec.backup.storage to take a snapshot from"))
	}
	archive, err := s.stores.Open(ctx, s.namespace, *s.storage, s.encryption, s.of)
	if err != nil {
		return nil, snapshot.Choice{}, err
	}
	found, err := archive.Choose(ctx, s.name, s.caution)
	if err != nil {
		archive.Close()
		return nil, found, err
	}
	return archive, found, nil
}
