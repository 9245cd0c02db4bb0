package action

import (
	"context"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/probe"
)

func (e *Executor) takePreUpgradeSnapshot(ctx context.Context, _ plan.Step) error {
	name := e.Objects.PreUpgradeSnapshotName()
	if failed := e.Objects.Snapshot(name); failed != nil {
		if err := e.Editor.Discard(ctx, failed.DeepCopy()); err != nil {
			return err
		}
	}
	return e.takeSnapshot(ctx, name, etcdv1.PreUpgradePurpose)
}

func (e *Executor) saveOldData(ctx context.Context, _ plan.Step) error {
	name := e.Objects.OldDataName()
	if e.Objects.Snapshot(name) != nil {
		name = e.Objects.OldDataAgainName()
	}
	return e.takeSnapshot(ctx, name, etcdv1.PreRestorePurpose)
}

func (e *Executor) takeSnapshot(ctx context.Context, name, purpose string) error {
	o := e.Objects
	return e.Editor.Create(ctx, &etcdv1.EtcdSnapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: o.Etcd.Namespace, Name: name, Labels: inventory.Merged(o.Labels(), map[string]string{etcdv1.SnapshotPurposeLabel: purpose})},
		Spec:       etcdv1.EtcdSnapshotSpec{EtcdClusterName: o.Etcd.Name},
	})
}

func (e *Executor) findSnapshot(ctx context.Context, step plan.Step) error {
	return e.Restorer.FindSnapshot(ctx, step.Record)
}

// rehearse needs every survivor to be fit, since which of them has the most is known only once all are stopped.
func (e *Executor) rehearse(ctx context.Context, step plan.Step) error {
	errs := probe.InParallel(step.Machines, func(name string) error {
		return e.agentOf(e.Objects.Machine(name)).Rehearse(ctx, agent.RehearseRequest{})
	})
	for _, name := range step.Machines {
		if errs[name] != nil {
			e.Restorer.Transfer.Fail(errors.WithMessage(errs[name], name))
			return nil
		}
	}
	return e.Keyring.WriteRecord(ctx, step.Record)
}

func (e *Executor) sendSnapshot(ctx context.Context, m *clusterv1.Machine, step plan.Step) error {
	dial := func() probe.Agent { return e.Connections.Dial(e.Probes.Target(e.Objects, m)) }
	return e.Restorer.SendSnapshot(ctx, e.restoreRequest(m, step.Token), e.agentStatus(m).Install.Version, dial)
}

func (e *Executor) restoreOwnData(ctx context.Context, m *clusterv1.Machine, step plan.Step) error {
	request := e.restoreRequest(m, step.Token)
	request.Source = agent.OwnData
	return e.agentOf(m).Restore(ctx, request, nil)
}

func (e *Executor) restoreRequest(m *clusterv1.Machine, token string) agent.RestoreRequest {
	return agent.RestoreRequest{Token: token, Name: m.Name, PeerURL: inventory.PeerURL(e.Objects.RecordedAddress(m)), After: e.Objects.Record.Restore.After}
}

func (e *Executor) fence(ctx context.Context, m *clusterv1.Machine, step plan.Step) error {
	return e.agentOf(m).Fence(ctx, agent.FenceRequest{Token: step.Token, Replaces: new(e.agentStatus(m).Fence.Token)})
}

func (e *Executor) resetHost(ctx context.Context, m *clusterv1.Machine, step plan.Step) error {
	return e.agentOf(m).Reset(ctx, agent.ResetRequest{Token: step.Token})
}
