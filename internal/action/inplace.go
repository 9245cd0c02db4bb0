package action

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func (e *Executor) stageSettings(ctx context.Context, m *clusterv1.Machine, _ plan.Step) error {
	return e.agentOf(m).Stage(ctx, agent.StageRequest{Install: e.Objects.Settings()})
}

func (e *Executor) switchSettings(ctx context.Context, m *clusterv1.Machine, step plan.Step) error {
	// The change may be undone before it is recorded, and the Machine must not pass for up to date then.
	if err := e.setRevision(ctx, m, plan.Superseded); err != nil {
		return err
	}
	if err := e.recheckVoters(ctx, step.RequiredVoters); err != nil {
		return err
	}
	return e.agentOf(m).Switch(ctx, agent.SwitchRequest{Settings: step.Settings})
}

func (e *Executor) revertSettings(ctx context.Context, m *clusterv1.Machine, step plan.Step) error {
	if step.Record.Restart.Machine != "" {
		if err := e.Keyring.WriteRecord(ctx, step.Record); err != nil {
			return err
		}
	}
	return e.agentOf(m).Revert(ctx, agent.RevertRequest{Settings: step.Settings})
}

// recordUpdate brings the config along, because a repair may copy it.
func (e *Executor) recordUpdate(ctx context.Context, step plan.Step) error {
	o := e.Objects
	m := o.Machine(step.Machine)
	if config := o.ConfigOf(m); config != nil && step.Revision != plan.Superseded {
		if err := e.Editor.Edit(ctx, config, func() { config.Spec = o.MachineSpec().Config }); err != nil {
			return err
		}
	}
	if err := e.setRevision(ctx, m, step.Revision); err != nil {
		return err
	}
	return e.Keyring.WriteRecord(ctx, step.Record)
}

func (e *Executor) setRevision(ctx context.Context, m *clusterv1.Machine, revision string) error {
	return e.Keyring.EditMachine(ctx, m, func(m *clusterv1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.RevisionAnnotation, revision)
	})
}
