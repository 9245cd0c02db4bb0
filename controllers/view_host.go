package controllers

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/pkg/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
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
		return p.hostWithoutAddress(m)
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
	}
	var addresses []string
	for _, tried := range p.targets(m) {
		addresses = append(addresses, tried.Address)
	}
	at := strings.Join(addresses, " or ")
	if errors.Is(answer.err, agent.ErrNotListening) {
		return p.silentHost(m, fmt.Sprintf("Nothing listens on port %d of %s yet", agent.Port, at), "; if that lasts, read the host's cloud-init log")
	}
	return p.silentHost(m, fmt.Sprintf("Port %d of %s does not answer; if that lasts, check the firewall and spec.network", agent.Port, at), "")
}

// silentHost adds what the infrastructure provider says. A message of its own takes the place of the advice.
func (p *pass) silentHost(m *clusterv1.Machine, detail, advice string) plan.Host {
	report := p.memory.providerReports[m.Name]
	if report.message == "" {
		detail += advice
	}
	if words := report.describe(m.Spec.InfrastructureRef.Kind); words != "" {
		detail += ". " + words
	}
	return plan.Host{Detail: detail, Explained: report.message != ""}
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
	h.Fence, h.DiskFree = plan.Fence(status.Fence), status.DiskFree
	if binary, found := p.Network.Program(status.Program.Arch); found {
		h.Outdated = binary.SHA256 != status.Program.SHA256 && binary.SHA256 != status.Program.Rejected
	}
	return h
}

// noteInstallFailures tells the planner how long each host has failed.
func (p *pass) noteInstallFailures(v *plan.View) {
	last := p.memory.installFailures
	p.memory.installFailures = nil
	for i, m := range v.Machines {
		if m.Host.Stage != plan.HostInstallFailed && m.Host.Staged.Error == "" {
			continue
		}
		if p.memory.installFailures == nil {
			p.memory.installFailures = map[string]time.Time{}
		}
		since := cmp.Or(last[m.Name], v.Now)
		p.memory.installFailures[m.Name], v.Machines[i].Host.FailingSince = since, since
	}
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

func (p *pass) hostWithoutAddress(m *clusterv1.Machine) plan.Host {
	if given, set := m.Annotations[etcdv1.AddressAnnotation]; set {
		return plan.Host{Detail: fmt.Sprintf("Its annotation %s is %.64q. Use an IP address or a DNS name, within spec.network.addressCIDRs if that is set",
			etcdv1.AddressAnnotation, given)}
	}
	if addresses := p.addressesOf(m); len(addresses) > 0 {
		return p.silentHost(m, "None of its addresses fits spec.network: "+describeAddresses(addresses), "")
	}
	if config := p.configOf(m); conditions.IsFalse(config, bootstrapv1.ReadyCondition) {
		return plan.Host{Detail: "It has no user data: " + conditions.GetMessage(config, bootstrapv1.ReadyCondition)}
	}
	return p.silentHost(m, fmt.Sprintf("Its %s has no address yet", m.Spec.InfrastructureRef.Kind), "")
}
