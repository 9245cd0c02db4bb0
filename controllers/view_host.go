package controllers

import (
	"cmp"
	"fmt"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func (p *pass) agentStatus(m *clusterv1.Machine) *agent.Status {
	return p.facts.hosts[p.target(m)].status
}

func (p *pass) viewHost(m *clusterv1.Machine) plan.Host {
	target, moved := p.target(m), p.movedTarget(m)
	answer := p.facts.hosts[target]
	switch {
	case inherited(m):
		return plan.Host{Detail: "It was taken over, and has no agent"}
	case target.Address == "":
		return plan.Host{Detail: p.whyNoAddress(m)}
	case target.Pin == "" && (answer.status != nil || errors.Is(answer.err, agent.ErrNotDelivered)):
		return plan.Host{Stage: plan.HostFresh, Detail: "It waits for its agent"}
	case answer.status != nil:
		return p.hostOf(answer.status)
	case p.facts.hosts[moved].status != nil:
		return plan.Host{Stage: plan.HostLost, Detail: fmt.Sprintf("the host's address has changed from %s to %s", target.Address, moved.Address)}
	case errors.Is(answer.err, agent.ErrNotDelivered):
		return plan.Host{Stage: plan.HostStranger, Detail: "The host has lost its agent, so its disk was wiped"}
	case errors.Is(answer.err, agent.ErrStranger):
		return plan.Host{Stage: plan.HostStranger, Detail: answer.err.Error()}
	case errors.Is(answer.err, agent.ErrNotListening):
		return plan.Host{Detail: fmt.Sprintf("Nothing listens on port %d of %s yet; if that lasts, read the host's cloud-init log", agent.Port, target.Address)}
	}
	return plan.Host{Detail: fmt.Sprintf("Port %d of %s does not answer; if that lasts, check the firewall and spec.network", agent.Port, target.Address)}
}

func (p *pass) hostOf(status *agent.Status) plan.Host {
	h, settings, restore := stageOf(status), status.Settings, status.Restore
	h.Agent, h.Issuer, h.Trust = true, status.Etcd.Issuer, status.Etcd.Trust
	if h.Issuer != "" {
		h.Expiry = status.Etcd.CertificateExpiry
	}
	h.Settings, h.Reverted, h.RevertCause = settings.Current, settings.Reverted, settings.Cause
	h.Staged = plan.Job{For: settings.Staged, Done: settings.Staging.State == agent.InstallDone, Error: settings.Staging.Error}
	h.Restored = plan.Job{For: restore.Token, Done: restore.State == agent.InstallDone, Error: restore.Error, Revision: restore.Revision, FirstRevision: restore.Start}
	h.Fence = plan.Fence(status.Fence)
	if binary, found := p.Network.Program(status.Program.Arch); found {
		h.Outdated = binary.SHA256 != status.Program.SHA256 && binary.SHA256 != status.Program.Rejected
	}
	return h
}

func stageOf(status *agent.Status) plan.Host {
	switch {
	case status.Etcd.State == agent.EtcdFenced:
		return plan.Host{Stage: plan.HostStopped, Detail: "etcd is fenced for a restore"}
	case status.Etcd.State == agent.EtcdDataLost:
		return plan.Host{Stage: plan.HostLost, Detail: "the member's data is gone"}
	case status.Etcd.State == agent.EtcdStopped || status.Etcd.Error != "":
		return plan.Host{Stage: plan.HostStopped, Detail: cmp.Or(status.Etcd.Error, "etcd is not running")}
	case status.Etcd.State != "":
		return plan.Host{Stage: plan.HostRunning}
	case status.Install.State == agent.InstallDone:
		return plan.Host{Stage: plan.HostInstalled}
	case status.Install.Error != "":
		return plan.Host{Stage: plan.HostInstallFailed, Detail: status.Install.Error}
	case status.Install.State != "":
		return plan.Host{Stage: plan.HostInstalling}
	}
	return plan.Host{Stage: plan.HostFresh, Detail: "It waits to be told what to install"}
}

func (o *objects) whyNoAddress(m *clusterv1.Machine) string {
	if addresses := o.addresses[m.Name]; len(addresses) > 0 {
		return "None of its addresses fits spec.network: " + describeAddresses(addresses)
	}
	if config := o.configOf(m); config != nil {
		if ready := meta.FindStatusCondition(config.Status.Conditions, bootstrapv1.ReadyCondition); ready != nil && ready.Status == metav1.ConditionFalse {
			return "It has no user data: " + ready.Message
		}
	}
	return fmt.Sprintf("Its %s has no address yet", m.Spec.InfrastructureRef.Kind)
}
