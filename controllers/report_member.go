package controllers

import (
	"cmp"
	"context"
	"math/bits"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kerrors "k8s.io/apimachinery/pkg/util/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// reportMembers keeps an EtcdMember for each Machine, and the Machine's own metadata and conditions.
func (p *pass) reportMembers(ctx context.Context, report plan.Report) error {
	errs := []error{p.discardMembers(ctx)}
	if p.deleting() || p.view.Obstacle.IsSet() {
		return errs[0]
	}
	for i, m := range p.machines {
		member, err := p.reportMember(ctx, m, p.view.Machines[i], report.Members[i], report)
		if err == nil && m.DeletionTimestamp.IsZero() {
			err = p.reportMachine(ctx, m, p.view.Machines[i], member)
		}
		errs = append(errs, err)
	}
	return kerrors.NewAggregate(errs)
}

// discardMembers deletes the EtcdMembers whose Machines are gone.
func (p *pass) discardMembers(ctx context.Context) error {
	for name, member := range p.members {
		if p.machine(name) == nil {
			if err := p.discard(ctx, member); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) reportMember(ctx context.Context, m *clusterv1.Machine, seen plan.Machine, state plan.MemberReport, report plan.Report) (*etcdv1.EtcdMember, error) {
	member := p.members[m.Name]
	if member == nil {
		member = &etcdv1.EtcdMember{Spec: etcdv1.EtcdMemberSpec{Suspend: seen.Suspended}, ObjectMeta: metav1.ObjectMeta{
			Namespace: m.Namespace, Name: m.Name, Labels: p.labels(),
			OwnerReferences: []metav1.OwnerReference{ownerRef(m, clusterv1.GroupVersion.String(), "Machine")},
		}}
		if !seen.Hooked && seen.Deleting {
			return member, nil
		}
		if err := p.wrote(member, p.Client.Create(ctx, member)); err != nil {
			return nil, p.relabel(ctx, member, err)
		}
		p.members[m.Name] = member
	}
	before := &etcdv1.EtcdMember{Status: *member.Status.DeepCopy()}
	p.describeMember(&member.Status, m, seen, state)
	p.describeHost(member, m, seen)
	setCondition(member, etcdv1.HealthyCondition, healthStatus(state.Health), state.Verdict)
	setFlag(member, etcdv1.DataDiffersCondition, sides[state.Side])
	if report.Quorum || !seen.Ready {
		describeMembership(member, seen, state)
	}
	if equality.Semantic.DeepEqual(&before.Status, &member.Status) {
		return member, nil
	}
	if err := p.wrote(member, p.Client.Status().Update(ctx, member)); err != nil {
		return nil, err
	}
	if warning := p.hostWarning(m); warning != "" && warning != conditions.GetMessage(before, etcdv1.InstalledCondition) {
		p.event(corev1.EventTypeWarning, "Install", m.Name, notice(reasonHostWarning, m.Name+": "+warning))
	}
	return member, nil
}

var sides = map[plan.Side]plan.Notice{
	plan.Undecided:  notice(etcdv1.UndecidedReason, "The members hold different data, and it is not known which are right."),
	plan.InMajority: notice(etcdv1.InMajorityReason, "It holds the majority's data, from which another member's differs."),
	plan.Outvoted:   notice(etcdv1.OutvotedReason, "The other members agree on data that differs from its own."),
}

func (p *pass) describeMember(status *etcdv1.EtcdMemberStatus, m *clusterv1.Machine, seen plan.Machine, state plan.MemberReport) {
	status.ClientURL, status.PeerURL = seen.ClientURL, seen.PeerURL
	status.Leader, status.Released = state.Leader, seen.Ownership == plan.Released
	status.UnhealthySince = optionalTime(state.UnhealthySince)
	if probe := p.facts.members[seen.ClientURL]; probe.Answer >= plan.Answered && probe.MemberID == seen.MemberID {
		status.Version, status.DatabaseSize = probe.Version, apiresource.NewQuantity(coarse(probe.Size), apiresource.BinarySI)
		status.DatabaseQuota = apiresource.NewQuantity(p.view.Probes[seen.ClientURL].Quota, apiresource.BinarySI)
		// An open connection keeps the certificate that it began with, so the agent knows better, or knew.
		if inherited(m) || status.CertificateExpiry == nil {
			status.CertificateExpiry = optionalTime(probe.CertificateExpiry)
		}
	}
	if agent := p.agentStatus(m); agent != nil {
		status.CertificateExpiry, status.AgentVersion, status.Log = optionalTime(agent.Etcd.CertificateExpiry), agent.Version, agent.Etcd.Log
	}
}

// coarse rounds a size up to 16 MiB or about an eighth, so that a growing database causes few writes.
func coarse(size int64) int64 {
	size = min(max(size, 1), 1<<50)
	step := int64(1) << max(24, bits.Len64(uint64(size))-4)
	return (size + step - 1) / step * step
}

// describeHost leaves a finished stage as it is when the agent is silent: silence undoes nothing.
func (p *pass) describeHost(member *etcdv1.EtcdMember, m *clusterv1.Machine, seen plan.Machine) {
	host := seen.Host
	if seen.ClientURL != "" || host.Stage == plan.HostFresh {
		setCondition(member, etcdv1.ProvisionedCondition, metav1.ConditionTrue, notice(reasonProvisioned, ""))
	} else {
		setCondition(member, etcdv1.ProvisionedCondition, metav1.ConditionFalse, notice(plan.ReasonWaitingForHost, host.Detail))
	}
	switch {
	case inherited(m):
		setCondition(member, etcdv1.InstalledCondition, metav1.ConditionTrue, notice(reasonTakenOver, "The host has no agent. The next rollout replaces it with one that has."))
	case host.Stage >= plan.HostInstalled && host.Stage <= plan.HostLost:
		setCondition(member, etcdv1.InstalledCondition, metav1.ConditionTrue, notice(reasonInstalled, p.hostWarning(m)))
	case conditions.IsTrue(member, etcdv1.InstalledCondition):
	case seen.Ready:
		setCondition(member, etcdv1.InstalledCondition, metav1.ConditionTrue, notice(reasonInstalled, ""))
	case host.Stage == plan.HostInstallFailed:
		setCondition(member, etcdv1.InstalledCondition, metav1.ConditionFalse, notice(plan.ReasonInstallFailed, host.Detail))
	default:
		setCondition(member, etcdv1.InstalledCondition, metav1.ConditionFalse, notice(reasonInstalling, ""))
	}
}

func (p *pass) hostWarning(m *clusterv1.Machine) string {
	if status := p.agentStatus(m); status != nil {
		return strings.Join(strings.Fields(status.Install.Warning+" "+status.PostCommandsError+" "+status.Program.Error), " ")
	}
	return ""
}

func describeMembership(member *etcdv1.EtcdMember, seen plan.Machine, state plan.MemberReport) {
	status := &member.Status
	status.MemberID, status.Role = "", ""
	switch {
	case state.Member == nil && seen.MemberID != 0:
		setCondition(member, etcdv1.JoinedCondition, metav1.ConditionFalse, notice(plan.ReasonNotAMember, "etcd no longer lists it."))
	case state.Member == nil:
		setCondition(member, etcdv1.JoinedCondition, metav1.ConditionFalse, notice(plan.ReasonJoining, cmp.Or(state.Trouble, "It waits for its turn.")))
	case state.Member.Learner:
		status.MemberID, status.Role = state.Member.ID.String(), etcdv1.LearnerRole
		setCondition(member, etcdv1.JoinedCondition, metav1.ConditionFalse, notice(plan.ReasonJoining, state.Trouble))
	default:
		status.MemberID, status.Role = state.Member.ID.String(), etcdv1.VoterRole
		setCondition(member, etcdv1.JoinedCondition, metav1.ConditionTrue, notice(plan.ReasonJoined, ""))
	}
}

// reportMachine keeps what changes in place, and shows the member's health where Cluster API's users look.
func (p *pass) reportMachine(ctx context.Context, m *clusterv1.Machine, seen plan.Machine, member *etcdv1.EtcdMember) error {
	version := m.Spec.Version
	if version == "" && !seen.Ready {
		version = p.kubernetesVersion(ctx) // the control plane may have come after the Machine
	}
	status := p.agentStatus(m)
	err := p.editMachine(ctx, m, func(m *clusterv1.Machine) {
		m.Spec.Version = version
		if next := m.Annotations[etcdv1.NextAgentPinAnnotation]; next != "" && status != nil && status.Pin == next {
			retirePin(m) // the renewal was cut off before its last write
		}
		if metadata := p.etcd.Spec.MachineTemplate.Metadata; checkMetadata(metadata) == nil {
			applyMetadata(m, metadata)
		}
		if delete(m.Annotations, etcdv1.SuspendedAnnotation); member.Spec.Suspend {
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.SuspendedAnnotation, "true")
		}
	})
	if err != nil {
		return err
	}

	return p.editStatus(ctx, m, func() {
		conditions.SetMirrorCondition(member, m, etcdv1.HealthyCondition, conditions.TargetConditionType(etcdv1.MachineMemberHealthyCondition))
		if seen.UpToDate {
			setCondition(m, clusterv1.MachineUpToDateCondition, metav1.ConditionTrue, notice(clusterv1.UpToDateReason, ""))
		} else {
			setCondition(m, clusterv1.MachineUpToDateCondition, metav1.ConditionFalse, notice(clusterv1.NotUpToDateReason, "The EtcdadmCluster asks for other settings, or another Machine."))
		}
	})
}
