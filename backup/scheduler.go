package backup

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// keptObjects is how many scheduled EtcdSnapshots stay of those that completed, and of those that failed. So it is for continuous ones.
const keptObjects = 5

// maxJitter leaves most of grace for the snapshot itself.
const maxJitter = 5 * time.Minute

// scheduler makes an EtcdSnapshot for each slot of backup.schedule, and sleeps until the next.
type scheduler struct{ *Reconciler }

func (s scheduler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	pause, err := s.schedule(ctx, request.NamespacedName)
	return result(pause, err)
}

func (s scheduler) schedule(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	due, err := s.readDueWork(ctx, s.Client, key)
	if err == nil && (due.create != nil || len(due.delete) > 0) {
		due, err = s.readDueWork(ctx, s.APIReader, key)
	}
	if err != nil {
		return 0, err
	}
	if due.create != nil {
		if err := client.IgnoreAlreadyExists(s.Client.Create(ctx, due.create)); err != nil {
			return 0, err
		}
	}
	for _, old := range due.delete {
		if err := client.IgnoreNotFound(s.Client.Delete(ctx, old, client.Preconditions{UID: &old.UID})); err != nil {
			return 0, err
		}
	}
	if due.wake.IsZero() {
		return 0, nil
	}
	return max(time.Until(due.wake), time.Millisecond), nil
}

// readDueWork may see stale EtcdSnapshots: a second create of one name fails, and what was old enough to go stays so.
func (s scheduler) readDueWork(ctx context.Context, from client.Reader, key client.ObjectKey) (dueWork, error) {
	t, err := s.readConfirmed(ctx, from, key)
	if err != nil || t.hold != "" || !s.manages(t.etcd) {
		return dueWork{}, err
	}
	snapshots, err := s.snapshotsOf(ctx, key)
	delay := jitter(t.etcd)
	due := dueWorkOf(t.etcd, snapshots, time.Now().Add(-delay))
	if !due.wake.IsZero() {
		due.wake = due.wake.Add(delay)
	}
	return due, err
}

// jitter is how long after each slot a cluster's snapshot is made, so that a fleet's do not all begin at once.
// It is the same for every slot and every manager, and under a tenth of the time between two slots.
func jitter(etcd *etcdv1.EtcdadmCluster) time.Duration {
	if etcd.Spec.Backup == nil {
		return 0
	}
	slots, err := parseSchedule(etcd.Spec.Backup)
	if err != nil {
		return 0
	}
	return jitterOf(slots, etcd)
}

func jitterOf(slots schedule, etcd *etcdv1.EtcdadmCluster) time.Duration {
	first := slots.Next(everyDateFrom)
	limit := min(max(slots.Next(first).Sub(first), time.Minute)/10, maxJitter)
	sum := sha256.Sum256([]byte(client.ObjectKeyFromObject(etcd).String()))
	return limit * time.Duration(binary.BigEndian.Uint16(sum[:])) >> 16
}

// dueWork is what the schedule asks for now.
type dueWork struct {
	create *etcdv1.EtcdSnapshot
	delete []*etcdv1.EtcdSnapshot
	wake   time.Time
}

func dueWorkOf(etcd *etcdv1.EtcdadmCluster, snapshots []etcdv1.EtcdSnapshot, now time.Time) (due dueWork) {
	if etcd.Spec.Backup == nil || etcd.Spec.Backup.Schedule == "" || !etcd.DeletionTimestamp.IsZero() {
		return due
	}
	slots, err := parseSchedule(etcd.Spec.Backup)
	if err != nil {
		return due // Health reports it.
	}
	due.wake = slots.Next(now)

	// A slot is served by any later backup, and by any attempt that was made for it or for a later one.
	served, busy := historyOf(etcd, snapshots, now).lastBackup, false
	// One that is named for a time to come is somebody else's, and must not stand in for every slot until then.
	scheduled := slices.DeleteFunc(slices.Clone(snapshots), func(s etcdv1.EtcdSnapshot) bool { return slotOf(&s).IsZero() || slotOf(&s).After(now) })
	slices.SortFunc(scheduled, func(a, b etcdv1.EtcdSnapshot) int { return slotOf(&b).Compare(slotOf(&a)) })
	for i := range scheduled {
		_, ended := outcomeOf(&scheduled[i])
		served, busy = later(served, slotOf(&scheduled[i])), busy || !ended
	}
	due.delete = surplus(scheduled)
	if slot := slots.latest(orCreation(served, etcd), now); !slot.IsZero() && !busy {
		due.create = scheduledSnapshot(etcd, slot.UTC())
	}
	return due
}

// surplus takes EtcdSnapshots newest first, and returns those that have ended and are not kept.
func surplus(snapshots []etcdv1.EtcdSnapshot) (old []*etcdv1.EtcdSnapshot) {
	seen := map[etcdv1.Phase]int{}
	for i := range snapshots {
		o, ended := outcomeOf(&snapshots[i])
		if seen[o.Status.Phase]++; ended && seen[o.Status.Phase] > keptObjects {
			old = append(old, &snapshots[i])
		}
	}
	return old
}

// slotOf is zero for an EtcdSnapshot that the schedule did not make, such as a copy of one under another name.
func slotOf(s *etcdv1.EtcdSnapshot) time.Time {
	slot, err := time.Parse(time.RFC3339, s.Annotations[etcdv1.ScheduledForAnnotation])
	if err != nil || s.Name != scheduledName(s.Spec.EtcdClusterName, slot) {
		return time.Time{}
	}
	return slot
}

func scheduledName(etcdClusterName string, slot time.Time) string {
	return etcdClusterName + slot.UTC().Format("-20060102-1504")
}

func scheduledSnapshot(etcd *etcdv1.EtcdadmCluster, slot time.Time) *etcdv1.EtcdSnapshot {
	s := newSnapshot(etcd, scheduledName(etcd.Name, slot))
	s.Annotations = map[string]string{etcdv1.ScheduledForAnnotation: slot.Format(time.RFC3339)}
	return s
}

func newSnapshot(etcd *etcdv1.EtcdadmCluster, name string) *etcdv1.EtcdSnapshot {
	labels := map[string]string{etcdv1.EtcdClusterLabel: etcd.Name, clusterv1.ClusterNameLabel: etcd.ClusterName()}
	if filter, set := etcd.Labels[clusterv1.WatchLabel]; set {
		labels[clusterv1.WatchLabel] = filter
	}
	return &etcdv1.EtcdSnapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: etcd.Namespace, Name: name, Labels: labels, OwnerReferences: []metav1.OwnerReference{ownerRef(etcd)}},
		Spec:       etcdv1.EtcdSnapshotSpec{EtcdClusterName: etcd.Name},
	}
}
