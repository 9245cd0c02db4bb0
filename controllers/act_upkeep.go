package controllers

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// superseded is the revision of a Machine that is being updated in place, or was for a spec which has changed since.
const superseded = "superseded"

func (p *pass) agentOf(m *clusterv1.Machine) *agentLink { return p.memory.links.agent(p.target(m)) }

func (p *pass) updateAgent(ctx context.Context, m *clusterv1.Machine) error {
	binary, _ := p.Network.Program(p.agentStatus(m).Program.Arch)
	return p.agentOf(m).Update(ctx, binary)
}

// interrupt takes a member out of service only if those that are to carry on still answer.
func (p *pass) interrupt(ctx context.Context, m *clusterv1.Machine, step plan.Step) error {
	if step.Action == plan.Defragment {
		if err := p.writeRecord(ctx, step.Record); err != nil {
			return err
		}
	}
	if step.Action == plan.SwitchSettings {
		// The change may be undone before it is recorded, and the Machine must not pass for up to date then.
		if err := p.editMachine(ctx, m, func(m *clusterv1.Machine) {
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.RevisionAnnotation, superseded)
		}); err != nil {
			return err
		}
	}
	if err := p.recheckVoters(ctx, step.RequiredVoters); err != nil {
		return err
	}
	switch step.Action {
	case plan.SwitchSettings:
		return p.agentOf(m).Switch(ctx, agent.SwitchRequest{Settings: step.Settings})
	case plan.SwitchTrust:
		return p.agentOf(m).Trust(ctx, p.trustRequest())
	}
	return p.memory.links.member(clientURL(p.recordedAddress(m))).Defragment(ctx)
}

func (o *objects) settings() agent.InstallRequest {
	return bootstrap.InstallRequest(o.etcd.Spec.EtcdadmConfigSpec)
}

// recordUpdate brings the config along, because a repair may copy it.
func (p *pass) recordUpdate(ctx context.Context, m *clusterv1.Machine, step plan.Step) error {
	b, reached := p.blueprint(), superseded
	if step.Settings == p.view.Spec.Settings && m.Annotations[etcdv1.HostRevisionAnnotation] == hostRevision(b) {
		reached = revision(b)
		if config := p.configOf(m); config != nil {
			if err := p.edit(ctx, config, func() { config.Spec = b.config }); err != nil {
				return err
			}
		}
	}
	if err := p.editMachine(ctx, m, func(m *clusterv1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.RevisionAnnotation, reached)
	}); err != nil {
		return err
	}
	return p.writeRecord(ctx, step.Record)
}
