package controllers

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/backup"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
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

// safeguard is named for the cluster and the generation, so that none from an earlier try passes for it.
func (o *objects) safeguard() (name string, object *etcdv1.EtcdSnapshot) {
	version := strings.SplitN(o.etcd.Spec.EtcdadmConfigSpec.Normalized().CloudInitConfig.Version+".", ".", 3)
	name = fmt.Sprintf("%s-before-%s-%s-%.6s-%d", o.etcd.Name, version[0], version[1], o.record.ClusterID.String(), o.etcd.Generation)
	for i := range o.snapshots {
		if o.snapshots[i].Name == name {
			return name, &o.snapshots[i]
		}
	}
	return name, nil
}

func (o *objects) viewSafeguard() plan.Safeguard {
	if o.etcd.Spec.Backup == nil {
		return plan.Safeguard{}
	}
	name, object := o.safeguard()
	if object == nil {
		return plan.Safeguard{Name: name}
	}
	g := plan.Safeguard{Name: name, Exists: true, Done: object.Status.Phase == etcdv1.CompletedPhase}
	if complete := conditions.Get(object, etcdv1.CompleteCondition); complete != nil && object.Status.Phase == etcdv1.FailedPhase {
		g.Failure, g.FailedAt = complete.Message, object.CreationTimestamp.Time
	}
	return g
}

func (p *pass) takeSafeguard(ctx context.Context) error {
	name, failed := p.safeguard()
	if failed != nil {
		if err := p.discard(ctx, failed.DeepCopy()); err != nil {
			return err
		}
	}
	return p.Client.Create(ctx, &etcdv1.EtcdSnapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.etcd.Namespace, Name: name, Labels: p.labels()},
		Spec:       etcdv1.EtcdSnapshotSpec{EtcdClusterName: p.etcd.Name},
	})
}

func (p *pass) describeBackup(next *etcdv1.EtcdadmCluster) {
	var health metav1.Condition
	health, next.Status.LastBackupTime = backup.Health(p.etcd, p.snapshots, p.view.Now)
	setCondition(next, etcdv1.BackupHealthyCondition, health.Status, notice(plan.Reason(health.Reason), health.Message))
}
