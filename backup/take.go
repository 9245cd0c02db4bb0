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
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// retentionTimeout bounds retention, and the look at what is left.
const retentionTimeout = 10 * time.Minute

// copying is one attempt at one EtcdSnapshot.
type copying struct {
	*Reconciler
	etcd     *etcdv1.EtcdadmCluster
	snapshot *etcdv1.EtcdSnapshot
	via      route
	from     origin
	// takenAt is from before the member was asked where it stands.
	takenAt time.Time
}

// take stores the snapshot, reads it back, applies retention, and returns the final status.
func (r *Reconciler) take(ctx context.Context, etcd *etcdv1.EtcdadmCluster, s *etcdv1.EtcdSnapshot, all members, attempt int) (status etcdv1.EtcdSnapshotStatus, err error) {
	archive, err := r.Stores.openOwn(ctx, etcd)
	if err != nil {
		return status, err
	}
	defer archive.Close()
	// The segments that follow the snapshot are to have its keys.
	if f := r.followers.get(client.ObjectKeyFromObject(etcd)); f != nil {
		f.ReloadKeys()
	}
	c := copying{Reconciler: r, etcd: etcd, snapshot: s, takenAt: time.Now()}
	if c.via, err = r.routeTo(ctx, etcd); err != nil {
		return status, err
	}
	if c.from, err = c.chooseOrigin(ctx, all, attempt); err != nil {
		return status, err
	}
	if err := r.setStatus(ctx, s, progress(s, etcdv1.RunningPhase, reasonRunning, fmt.Sprintf("Copying from %s.", c.from.name))); err != nil {
		return status, statusError{err}
	}
	d, err := c.store(ctx, archive)
	if err != nil {
		return status, err
	}

	reason, message := reasonStored, fmt.Sprintf("Stored revision %d from %s.", d.Revision, d.Member)
	if d.Disputed {
		reason, message = reasonDisputed, message+" The members hold different data, and this may be the damaged one. It is restored only by name."
	}
	if d.Purpose != snapshot.PreRestore {
		if err := c.applyRetention(ctx, archive, d); err != nil {
			reason, message = reasonRetentionFailed, fmt.Sprintf("%s is stored, but older snapshots could not be deleted: %s.", s.Name, err)
		}
	}
	status = withStorage(s, etcdv1.EtcdSnapshotStatus{Phase: etcdv1.CompletedPhase}, metav1.ConditionTrue, reason, errtext.Printable(message))
	status.TakenAt, status.Revision, status.Version = new(metav1.NewTime(d.TakenAt).Rfc3339Copy()), d.Revision, d.Version
	status.SizeBytes, status.StoredBytes, status.Location = d.Size, d.StoredSize, archive.Location(d)
	status.Purpose, status.Disputed = string(d.Purpose), d.Disputed
	return status, nil
}

// statusError is a write that the API server has refused. It uses up no attempt.
type statusError struct{ error }

func (e statusError) Unwrap() error { return e.error }

func (c copying) chooseOrigin(ctx context.Context, all members, attempt int) (origin, error) {
	if preRestore(c.snapshot) {
		return all.furthest(ctx, c.via)
	}
	from, err := all.upToDate(ctx, c.via, c.snapshot.UID, attempt)
	if err == nil && from.disputed && claimedPurpose(c.snapshot) != snapshot.Manual {
		err = snapshot.Unusable("the members hold different data, and no majority says which is right: " +
			"see the EtcdadmCluster's condition Blocked. An EtcdSnapshot that you create still copies one of them")
	}
	return from, err
}

// store has the time for two copies, one to the store and one back. One that stalls is given up much sooner.
func (c copying) store(ctx context.Context, archive *snapshot.Archive) (d snapshot.Description, err error) {
	limit := 2 * snapshot.Allowance(c.from.Size)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if d, err = c.findOrSave(ctx, archive); err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = errors.Errorf("the member or the store is too slow: %d MiB were not stored and read back within %s", c.from.Size>>20, limit)
	}
	return d, err
}

func (c copying) findOrSave(ctx context.Context, archive *snapshot.Archive) (snapshot.Description, error) {
	s := c.snapshot
	if err := c.ensureSigningKey(ctx, c.etcd); err != nil {
		return snapshot.Description{}, err
	}
	// An earlier manager may have stored it, and been killed before it could say so.
	namesakes, err := archive.Named(ctx, s.Name)
	if err != nil {
		return snapshot.Description{}, err
	}
	i := slices.IndexFunc(namesakes, func(d snapshot.Description) bool { return d.UID == string(s.UID) && d.Trust == snapshot.Authentic })
	if i >= 0 && archive.Verify(ctx, namesakes[i]) == nil {
		return namesakes[i], nil
	}

	purpose, err := grantedPurpose(ctx, archive, c.etcd.Spec.Backup, s, c.takenAt)
	if err != nil {
		return snapshot.Description{}, err
	}
	users := c.users(ctx)
	return archive.SaveWithFindings(ctx, snapshot.Description{
		Name: s.Name, UID: string(s.UID), TakenAt: c.takenAt, Purpose: purpose, Disputed: c.from.disputed,
		ClusterID: c.from.ClusterID.String(), Member: c.from.name, Revision: c.from.Revision, Version: c.from.Version,
	}, c.read, func(ctx context.Context) snapshot.Findings {
		findings := c.inspect(ctx)
		findings.Users = users
		return findings
	})
}

// read fails if the member's data has come into doubt during the copy, so that it is not stored as good.
func (c copying) read(ctx context.Context, w io.Writer) error {
	if err := c.checkPreRestore(ctx); err != nil {
		return err
	}
	member := c.via.client(c.from.url)
	defer member.Close()
	if err := member.Snapshot(ctx, w); err != nil {
		return errors.WithMessagef(err, "reading from %s", c.from.name)
	}
	if preRestore(c.snapshot) {
		return c.checkPreRestore(ctx) // The restored cluster answers at the same address.
	}
	all, err := readMembers(ctx, c.APIReader, client.ObjectKeyFromObject(c.etcd))
	if err == nil && (all.sideOf(c.from.name) == etcdv1.OutvotedReason || all.inDispute(c.from.name) && !c.from.disputed) {
		err = errors.Errorf("the data of %s was found to differ during the copy", c.from.name)
	}
	return err
}

func (c copying) checkPreRestore(ctx context.Context) error {
	if !preRestore(c.snapshot) || c.CheckPreRestore == nil {
		return nil
	}
	return c.CheckPreRestore(ctx, c.etcd, c.snapshot.Name)
}

// applyRetention returns only a failure of retention.
func (c copying) applyRetention(ctx context.Context, archive *snapshot.Archive, newest snapshot.Description) error {
	ctx, cancel := context.WithTimeout(ctx, retentionTimeout)
	defer cancel()
	err := c.prune(ctx, archive, newest)
	c.postponeCheck(client.ObjectKeyFromObject(c.etcd))
	if err := c.reportStored(ctx, archive, client.ObjectKeyFromObject(c.etcd)); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot tell which snapshots are still stored")
	}
	return err
}

// prune looks at the cluster again, because a pause, a longer retention or a dispute may have come during the copy.
func (c copying) prune(ctx context.Context, archive *snapshot.Archive, newest snapshot.Description) error {
	key := client.ObjectKeyFromObject(c.etcd)
	t, err := readTarget(ctx, c.APIReader, key)
	if err != nil || t.hold != "" || !equality.Semantic.DeepEqual(t.etcd.Spec.Backup, c.etcd.Spec.Backup) {
		return err
	}
	all, err := readMembers(ctx, c.APIReader, key)
	if err != nil || all.disagree() || newest.Disputed || len(c.from.Corrupt) > 0 {
		return err
	}
	if running, err := restoring(ctx, c.APIReader, key); running || err != nil {
		return err // it may be reading the oldest
	}
	// Retention touches only what is older than the snapshot that it starts from.
	if drilled, running := c.drills.Load(key); running && drilled.(snapshot.Description).ClusterID == newest.ClusterID {
		if newest = drilled.(snapshot.Description); newest.Trust != snapshot.Authentic {
			return nil
		}
	}
	return archive.Prune(ctx, newest, retentionOf(c.etcd.Spec.Backup))
}

func retentionOf(spec *etcdv1.Backup) snapshot.Retention {
	keep := snapshot.Retention{Count: int(spec.Retention.Count), MaxAge: time.Duration(spec.Retention.MaxAgeDays) * 24 * time.Hour}
	if spec.Schedule != "" {
		keep.Pace = snapshot.Scheduled
	}
	return keep
}

func restoring(ctx context.Context, from client.Reader, key client.ObjectKey) (bool, error) {
	var restores etcdv1.EtcdRestoreList
	err := from.List(ctx, &restores, client.InNamespace(key.Namespace))
	return slices.ContainsFunc(restores.Items, func(r etcdv1.EtcdRestore) bool { return r.Spec.EtcdClusterName == key.Name && !r.Status.Phase.Ended() }), err
}
