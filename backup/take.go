package backup

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	etcdclient "github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// attemptTimeout frees a worker from a store or a member that trickles. One that stalls is given up much sooner.
const attemptTimeout = time.Hour

// take stores the snapshot, applies retention, and returns the final status.
func (r *Reconciler) take(ctx context.Context, etcd *etcdv1.EtcdadmCluster, s *etcdv1.EtcdSnapshot, from *etcdv1.EtcdMember) (status etcdv1.EtcdSnapshotStatus, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	spec := etcd.Spec.Backup
	archive, err := r.Stores.Open(ctx, etcd.Namespace, spec.Storage, spec.Encryption, client.ObjectKeyFromObject(etcd))
	if err != nil {
		return status, err
	}
	defer archive.Close()

	// An earlier manager may have stored it, and been killed before it could say so.
	namesakes, err := archive.Named(ctx, s.Name)
	if err != nil {
		return status, err
	}
	var d snapshot.Description
	if i := slices.IndexFunc(namesakes, func(d snapshot.Description) bool { return d.UID == string(s.UID) }); i >= 0 {
		d = namesakes[i]
	} else if d, err = r.save(ctx, archive, etcd, s, from); err != nil {
		return status, err
	}

	reason, message := reasonStored, fmt.Sprintf("Stored revision %d from %s.", d.Revision, d.Member)
	if err := r.prune(ctx, archive, etcd, d); err != nil {
		reason, message = reasonRetentionFailed, fmt.Sprintf("%s is stored, but older snapshots could not be deleted: %s.", s.Name, err)
	}
	status = progress(s, etcdv1.CompletedPhase, reason, message)
	status.TakenAt, status.Revision, status.Version = new(metav1.NewTime(d.TakenAt).Rfc3339Copy()), d.Revision, d.Version
	status.SizeBytes, status.StoredBytes, status.Location = d.Size, d.StoredSize, archive.Location(d)
	return status, nil
}

func (r *Reconciler) save(ctx context.Context, to *snapshot.Archive, etcd *etcdv1.EtcdadmCluster, s *etcdv1.EtcdSnapshot, from *etcdv1.EtcdMember) (snapshot.Description, error) {
	config, err := r.ClientTLS(ctx, etcd)
	if err != nil {
		return snapshot.Description{}, err
	}
	member := etcdclient.NewClient(from.Status.ClientURL, config)
	defer member.Close()

	takenAt := time.Now()
	at, err := member.CatchUp(ctx)
	if err != nil {
		return snapshot.Description{}, errors.WithMessagef(err, "%s cannot show that it is up to date", from.Name)
	}
	if at.MemberID.String() != from.Status.MemberID {
		return snapshot.Description{}, errors.Errorf("%s answers as the member %s, and not as %s", from.Name, at.MemberID, from.Status.MemberID)
	}
	return to.Save(ctx, snapshot.Description{
		Name: s.Name, UID: string(s.UID), TakenAt: takenAt,
		ClusterID: at.ClusterID.String(), Member: from.Name, Revision: at.Revision, Version: at.Version,
	}, func(ctx context.Context, w io.Writer) error {
		return errors.WithMessagef(member.Snapshot(ctx, w), "reading from %s", from.Name)
	})
}

// prune looks at the cluster again, because a pause or a longer retention may have been set during the copy.
func (r *Reconciler) prune(ctx context.Context, archive *snapshot.Archive, etcd *etcdv1.EtcdadmCluster, newest snapshot.Description) error {
	t, err := readTarget(ctx, r.APIReader, client.ObjectKeyFromObject(etcd))
	if err != nil || t.hold != "" || !equality.Semantic.DeepEqual(t.etcd.Spec.Backup, etcd.Spec.Backup) {
		return err
	}
	var restores etcdv1.EtcdRestoreList
	if err := r.APIReader.List(ctx, &restores, client.InNamespace(etcd.Namespace)); err != nil {
		return err
	}
	for _, restore := range restores.Items {
		if restore.Spec.EtcdClusterName == etcd.Name && !restore.Status.Phase.Ended() {
			return nil // it may be reading the oldest
		}
	}
	keep := etcd.Spec.Backup.Retention
	return archive.Prune(ctx, newest, snapshot.Retention{Count: int(keep.Count), MaxAge: time.Duration(keep.MaxAgeDays) * 24 * time.Hour})
}
