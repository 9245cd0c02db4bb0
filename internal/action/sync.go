package action

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kerrors "k8s.io/apimachinery/pkg/util/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/credentials"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/editor"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/probe"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/status"
)

// blockMoveValue tells our status.BlockMoveAnnotation from somebody else's.
const blockMoveValue = "etcdadm-cluster"

// SyncMachines keeps up what changes on a Machine in place, and never replaces it.
func SyncMachines(ctx context.Context, r inventory.Reader, keyring *credentials.Keyring, o *inventory.Objects, probes probe.Results) error {
	var errs []error
	for _, m := range o.Machines {
		if !m.DeletionTimestamp.IsZero() {
			continue
		}
		version, answer := m.Spec.Version, probes.AgentStatus(o, m)
		if version == "" && !inventory.IsReady(m) {
			version = r.KubernetesVersion(ctx, o) // the control plane may have come after the Machine
		}
		errs = append(errs, keyring.EditMachine(ctx, m, func(m *clusterv1.Machine) {
			m.Spec.Version = version
			if next := m.Annotations[etcdv1.NextAgentPinAnnotation]; next != "" && answer != nil && answer.Pin == next {
				retirePin(m) // the renewal was cut off before its last write
			}
			if o.MetadataValid() {
				inventory.ApplyMetadata(m, o.MachineMetadata())
			}
			copySuspend(o.Members[m.Name], m)
		}))
	}
	return kerrors.NewAggregate(errs)
}

// copySuspend keeps spec.suspend on the Machine, from which an EtcdMember that is lost gets it back.
func copySuspend(member *etcdv1.EtcdMember, m *clusterv1.Machine) {
	switch {
	case member == nil:
	case member.Spec.Suspend:
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.SuspendedAnnotation, "true")
	default:
		delete(m.Annotations, etcdv1.SuspendedAnnotation)
	}
}

// SyncAnnotations brings the EtcdadmCluster's annotations in line with its status. It runs once that is written,
// so that a crash in between loses no request.
func SyncAnnotations(ctx context.Context, e editor.Editor, o *inventory.Objects) error {
	etcd, paused := o.Etcd, o.PausedBy() != ""
	return e.Edit(ctx, etcd, func() {
		if !paused {
			delete(etcd.Annotations, etcdv1.PrepareMoveAnnotation)
		}
		if !paused && etcd.Status.Ready {
			delete(etcd.Annotations, etcdv1.UpgradingAnnotation)
		}
		switch block := !paused && etcd.Status.MoveWindowEnd != nil; {
		case block && !inventory.Annotated(etcd, status.BlockMoveAnnotation):
			metav1.SetMetaDataAnnotation(&etcd.ObjectMeta, status.BlockMoveAnnotation, blockMoveValue)
		case !block && etcd.Annotations[status.BlockMoveAnnotation] == blockMoveValue:
			delete(etcd.Annotations, status.BlockMoveAnnotation)
		}
	})
}
