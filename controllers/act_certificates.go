package controllers

import (
	"context"

	"github.com/pkg/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

// renewCertificates records the agent's next key before the agent changes to it, so that it is known by either.
func (p *pass) renewCertificates(ctx context.Context, m *clusterv1.Machine) error {
	if status := p.agentStatus(m); status == nil || status.Renewal.Pin == "" {
		if err := p.agentOf(m).Rekey(ctx, agent.RekeyRequest{}); err != nil {
			return err
		}
	}
	answer := p.agentOf(m).ask(ctx)
	if answer.err != nil {
		return answer.err
	}
	pin, next := answer.status.Pin, answer.status.Renewal
	if next.Pin == "" || (pin != pinOf(m) && pin != m.Annotations[etcdv1.NextAgentPinAnnotation]) {
		return errors.New("the agent reports no next key")
	}
	certificates, err := p.signMember(m, next.Keys)
	if err != nil {
		return err
	}
	if err := p.editMachine(ctx, m, func(m *clusterv1.Machine) {
		m.Annotations[etcdv1.AgentPinAnnotation], m.Annotations[etcdv1.NextAgentPinAnnotation] = pin, next.Pin
	}); err != nil {
		return err
	}
	if err := p.agentOf(m).Renew(ctx, agent.RenewRequest{Certificates: certificates}); err != nil {
		return err
	}
	return p.editMachine(ctx, m, retirePin)
}

// retirePin ends the trust in the key that an agent had before its renewal.
func retirePin(m *clusterv1.Machine) {
	m.Annotations[etcdv1.AgentPinAnnotation] = m.Annotations[etcdv1.NextAgentPinAnnotation]
	delete(m.Annotations, etcdv1.NextAgentPinAnnotation)
}
