package controllers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/backup"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// readSnapshots returns those of the whole namespace. It may be behind: a snapshot that has completed stays so, and a second create of one name fails.
// What it returns is shared with the cache, and is never changed.
func (r *Reconciler) readSnapshots(ctx context.Context, etcd *etcdv1.EtcdadmCluster) ([]etcdv1.EtcdSnapshot, error) {
	if etcd.Spec.Backup == nil {
		return nil, nil
	}
	var list etcdv1.EtcdSnapshotList
	err := r.cacheFor(etcd.Name).List(ctx, &list, client.InNamespace(etcd.Namespace), client.UnsafeDisableDeepCopy)
	return list.Items, err
}

// preUpgradeSnapshotName has the cluster and the generation, so that no snapshot from an earlier try passes for it.
func (o *objects) preUpgradeSnapshotName() string {
	version := strings.SplitN(o.etcd.Spec.EtcdadmConfigSpec.Normalized().CloudInitConfig.Version+".", ".", 3)
	return fmt.Sprintf("%s-before-%s-%s-%.6s-%d", o.etcd.Name, version[0], version[1], o.record.ClusterID.String(), o.etcd.Generation)
}

// oldDataName is empty without a restore.
func (o *objects) oldDataName() string {
	if o.record.Restore.Name == "" {
		return ""
	}
	return fmt.Sprintf("%s%.8s", oldDataPrefix(o.etcd), strings.ToLower(o.record.Restore.Token))
}

func oldDataPrefix(etcd *etcdv1.EtcdadmCluster) string { return etcd.Name + "-before-restore-" }

// CheckPreRestore fails for an EtcdSnapshot that a restore has made and no longer waits for. It could otherwise copy
// the restored cluster, under the name that is meant to undo the restore.
func (r *Reconciler) CheckPreRestore(ctx context.Context, etcd *etcdv1.EtcdadmCluster, name string) error {
	if !strings.HasPrefix(name, oldDataPrefix(etcd)) {
		return nil
	}
	record, err := readRecord(ctx, r.APIReader, etcd)
	if err != nil {
		return err
	}
	if o := (objects{etcd: etcd, record: record}); record.Restore.Phase != plan.Verifying || o.oldDataName() != name {
		return snapshot.Unusable("its restore no longer waits for it, so the members may not hold the data that it was to save")
	}
	return nil
}

func (o *objects) snapshot(name string) *etcdv1.EtcdSnapshot {
	if i := slices.IndexFunc(o.snapshots, func(s etcdv1.EtcdSnapshot) bool { return s.Name == name }); i >= 0 {
		return &o.snapshots[i]
	}
	return nil
}

func (o *objects) viewSnapshot(name string) plan.RequiredSnapshot {
	if o.etcd.Spec.Backup == nil {
		return plan.RequiredSnapshot{}
	}
	object := o.snapshot(name)
	if object == nil {
		return plan.RequiredSnapshot{Name: name}
	}
	g := plan.RequiredSnapshot{Name: name, Exists: true, Done: object.Status.Phase == etcdv1.CompletedPhase, Created: object.CreationTimestamp.Time}
	if complete := conditions.Get(object, etcdv1.CompleteCondition); complete != nil && object.Status.Phase == etcdv1.FailedPhase {
		g.Failure = complete.Message
	}
	if object.Status.Gone() {
		g.Done, g.Failure = false, "its data is gone from the storage"
	}
	return g
}

// snapshotting counts a new EtcdSnapshot, which may begin before the cache shows it, but not one that is held up.
func (o *objects) snapshotting(now time.Time) bool {
	return slices.ContainsFunc(o.snapshots, func(s etcdv1.EtcdSnapshot) bool {
		phase := s.Status.Phase
		return s.Spec.EtcdClusterName == o.etcd.Name && (phase == etcdv1.RunningPhase || (!phase.Ended() && now.Sub(s.CreationTimestamp.Time) < time.Minute))
	})
}

func (p *pass) takePreUpgradeSnapshot(ctx context.Context) error {
	name := p.preUpgradeSnapshotName()
	if failed := p.snapshot(name); failed != nil {
		if err := p.discard(ctx, failed.DeepCopy()); err != nil {
			return err
		}
	}
	return p.takeSnapshot(ctx, name, etcdv1.PreUpgradePurpose)
}

func (p *pass) takeSnapshot(ctx context.Context, name, purpose string) error {
	return p.Client.Create(ctx, &etcdv1.EtcdSnapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.etcd.Namespace, Name: name, Labels: merged(p.labels(), map[string]string{etcdv1.SnapshotPurposeLabel: purpose})},
		Spec:       etcdv1.EtcdSnapshotSpec{EtcdClusterName: p.etcd.Name},
	})
}

func (p *pass) describeBackup(next *etcdv1.EtcdadmCluster) {
	var health metav1.Condition
	health, next.Status.LastBackupTime = backup.Health(p.etcd, p.snapshots, p.view.Now)
	setCondition(next, etcdv1.BackupHealthyCondition, health.Status, notice(plan.Reason(health.Reason), health.Message))
}
