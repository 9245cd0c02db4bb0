package restore

import (
	"cmp"
	"context"
	"time"

	"github.com/pkg/errors"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/backup"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// storingTime is how long a segment may take from the end of its interval into the storage.
const storingTime = 3 * time.Second

// snapshotSource says where the snapshot to restore is.
type snapshotSource struct {
	stores     backup.Stores
	namespace  string
	storage    *etcdv1.Storage
	encryption *etcdv1.Encryption
	of         client.ObjectKey
	target     snapshot.Target
	caution    snapshot.Caution
	// storedBy is when the changes that the target needs must have been stored, if they are being recorded.
	storedBy time.Time
}

func (r Restorer) source() snapshotSource {
	o := r.Objects
	spec := o.Etcd.Spec.DeepCopy()
	s := snapshotSource{
		stores: r.Stores, namespace: o.Etcd.Namespace, of: client.ObjectKeyFromObject(o.Etcd),
		target: targetOf(o.Record.Restore.Source), caution: caution(o),
	}
	if spec.Backup != nil {
		s.storage, s.encryption = &spec.Backup.Storage, spec.Backup.Encryption
	}
	if since := o.Record.Restore.Since; spec.Backup != nil && spec.Backup.Continuous != nil && !s.target.Time.After(since.Add(storingTime)) {
		s.storedBy = since.Add(spec.Backup.Continuous.Interval() + storingTime)
	}
	if initial := spec.InitialSnapshot; initial != nil && o.Record.Restore.Name == "" {
		s.storage, s.encryption = cmp.Or(initial.Storage, s.storage), cmp.Or(initial.Encryption, s.encryption)
		s.target = targetOf(plan.Source{Name: initial.Name, Moment: inventory.MomentOf(initial.Time, initial.Revision)})
		s.of = client.ObjectKey{Namespace: cmp.Or(initial.Namespace, s.of.Namespace), Name: cmp.Or(initial.EtcdClusterName, s.of.Name)}
	}
	return s
}

// targetOf holds a source that has been found to the same data.
func targetOf(s plan.Source) snapshot.Target {
	switch {
	case s.Stream != "":
		return snapshot.Target{Stream: s.Stream, Base: s.ID, Revision: s.Revision}
	case s.ID != "":
		return snapshot.Target{Name: s.ID}
	}
	return snapshot.Target{Name: s.Name, Time: s.Moment.Time(), Revision: s.Moment.Revision}
}

func sourceOf(found snapshot.Chain) plan.Source {
	return plan.Source{
		Name: found.Name, ID: found.ID(), Stream: found.Stream.String(), Version: found.Version,
		Time: found.CompleteAt, Revision: found.Last, Size: found.Bytes(), Unauthenticated: found.Trust != snapshot.Authentic,
	}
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

func (s snapshotSource) open(ctx context.Context) (*snapshot.Archive, snapshot.Chain, error) {
	if s.storage == nil {
		return nil, snapshot.Chain{}, final(errors.New("the EtcdadmCluster has no spec.backup.storage to take a snapshot from"))
	}
	archive, err := s.stores.Open(ctx, s.namespace, *s.storage, s.encryption, s.of)
	if err != nil {
		return nil, snapshot.Chain{}, err
	}
	// Only a search that begins after storedBy is sure to see the changes.
	mayStillArrive := time.Now().Before(s.storedBy)
	found, err := archive.Find(ctx, s.target, s.caution)
	if mayStillArrive && (found.Provisional || errors.Is(err, snapshot.ErrNotStoredYet)) {
		err = errors.Errorf("the changes up to %s are not stored yet", s.target)
	}
	if err != nil {
		archive.Close()
		return nil, found, err
	}
	return archive, found, nil
}
