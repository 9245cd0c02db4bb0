package controllers

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// buildView puts the objects and the facts into the planner's terms.
func (p *pass) buildView() plan.View {
	v := plan.View{
		Now: time.Now(), Token: rand.Text(), Spec: p.spec(),
		Paused: p.pausedBy(), Obstacle: p.obstacle(), Teardown: p.teardown(), Finalizing: !p.etcd.DeletionTimestamp.IsZero(),
		InfrastructurePending: p.infrastructurePending(),
		Record:                p.record.Record,
		ClientSecret:          p.secrets.client != nil,
		Announced:             splitList(p.etcd.Status.Endpoints),
		ServiceSince:          p.memory.serviceSince,
		ControlPlane:          p.viewControlPlane(),
		HandoverPending:       meta.IsStatusConditionTrue(p.etcd.Status.Conditions, etcdv1.HandoverPendingCondition),
		Leftovers:             p.leftovers(),
		Probes:                make(map[string]plan.Probe, len(p.facts.members)),
		LeaderSees:            p.facts.leaderSees,
		StraysUnhealthySince:  map[plan.ID]time.Time{},
		Setbacks:              p.memory.activeSetbacks(),
	}
	v.Ack.Value, v.Ack.Set = p.etcd.Annotations[etcdv1.UpgradeCompleteAnnotation]
	for _, m := range p.machines {
		v.Machines = append(v.Machines, p.viewMachine(m, &v))
	}
	for url, probe := range p.facts.members {
		v.Probes[url] = probe.Probe
	}
	for _, stray := range p.etcd.Status.StrayMembers {
		v.StraysUnhealthySince[parseID(stray.MemberID)] = timeOf(stray.UnhealthySince)
	}
	return v
}

func (p *pass) viewMachine(m *clusterv1.Machine, v *plan.View) plan.Machine {
	address := p.recordedAddress(m)
	machine := plan.Machine{
		Name: m.Name, Created: m.CreationTimestamp.Time, FailureDomain: m.Spec.FailureDomain,
		Ownership: p.ownership(m), Deleting: !m.DeletionTimestamp.IsZero(), UpToDate: p.upToDate(m, v),
		Hooked:      annotated(m, etcdv1.MemberHookAnnotation),
		DeleteFirst: annotated(m, clusterv1.DeleteMachineAnnotation),
		Remediate:   annotated(m, clusterv1.RemediateMachineAnnotation),
		Suspended:   annotated(m, etcdv1.SuspendedAnnotation),
		Ready:       isReady(m),
		ClientURL:   clientURL(address), PeerURL: peerURL(address),
		Aliases: aliasesOf(m), OtherPeerURLs: otherPeerURLs(m), Leaving: leavingSince(m),
		MemberID: memberIDOf(m), AddedAt: addedAt(m),
		Host: p.viewHost(m),
	}
	if member := p.members[m.Name]; member != nil {
		machine.Suspended, machine.Version, machine.UnhealthySince = member.Spec.Suspend, member.Status.Version, timeOf(member.Status.UnhealthySince)
	}
	if status := p.agentStatus(m); status != nil {
		machine.Version = cmp.Or(status.Install.Version, machine.Version)
	}
	return machine
}

func (o *objects) ownership(m *clusterv1.Machine) plan.Ownership {
	owner := metav1.GetControllerOf(m)
	switch {
	case annotated(m, etcdv1.ReleasedAnnotation):
		return plan.Released
	case owner != nil && owner.UID == o.etcd.UID && owner.APIVersion == etcdv1.GroupVersion.String():
		return plan.Owned
	}
	return plan.Stale
}

func (o *objects) upToDate(m *clusterv1.Machine, v *plan.View) bool {
	after := timeOf(o.etcd.Spec.Rollout.After)
	asked := !v.Now.Before(after) && createdAt(m).Before(after)
	displaced := m.Spec.FailureDomain != "" && len(v.Spec.FailureDomains) > 0 && !slices.Contains(v.Spec.FailureDomains, m.Spec.FailureDomain)
	return m.Annotations[etcdv1.RevisionAnnotation] == v.Spec.Revision && !asked && !displaced
}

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
		return stageOf(answer.status)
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

func stageOf(status *agent.Status) plan.Host {
	switch {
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

func (o *objects) leftovers() []plan.Leftover {
	var leftovers []plan.Leftover
	for _, name := range slices.Sorted(maps.Keys(o.configs)) {
		config := o.configs[name]
		inUse := slices.Contains(o.foreign, name) || slices.ContainsFunc(o.machines, func(m *clusterv1.Machine) bool { return o.configOf(m) == config })
		if !inUse && config.DeletionTimestamp.IsZero() && annotated(config, etcdv1.TemplateAnnotation) {
			leftovers = append(leftovers, plan.Leftover{
				Name: name, Revision: config.Annotations[etcdv1.RevisionAnnotation], Used: metav1.GetControllerOf(config) != nil,
			})
		}
	}
	return leftovers
}

func (o *objects) pausedBy() string {
	switch {
	case annotated(o.etcd, clusterv1.PausedAnnotation):
		return fmt.Sprintf("The EtcdadmCluster has the annotation %s. Remove it to go on.", clusterv1.PausedAnnotation)
	case o.cluster != nil && ptr.Deref(o.cluster.Spec.Paused, false):
		return fmt.Sprintf("The Cluster %s has spec.paused. Unset it to go on.", o.clusterName)
	}
	return ""
}

func (o *objects) obstacle() plan.Notice {
	switch {
	case o.cluster == nil:
		return notice(reasonClusterNotFound, fmt.Sprintf("spec.clusterName: there is no Cluster %s in this namespace. Create it, or set spec.clusterName.", o.clusterName))
	case o.rival() != "":
		return notice(reasonClusterTaken, fmt.Sprintf("spec.clusterName: the Cluster %s already has the EtcdadmCluster %s, and can have only one. Delete this one.", o.clusterName, o.rival()))
	case o.deletionRefused():
		return notice(reasonDeletionRefused, fmt.Sprintf("The control plane of %s keeps its state here, so nothing is deleted. "+
			"To keep etcd, delete this object again with --cascade=orphan and apply it anew. To destroy etcd, delete the Cluster or set the annotation %s=true.",
			o.clusterName, etcdv1.AllowDeletionAnnotation))
	case o.record.fault.IsSet():
		return o.record.fault
	}
	return o.secrets.fault
}

func (o *objects) infrastructurePending() bool {
	return o.cluster != nil && (o.cluster.Spec.InfrastructureRef.IsDefined() || o.cluster.Spec.Topology.IsDefined()) &&
		!ptr.Deref(o.cluster.Status.Initialization.InfrastructureProvisioned, false)
}

func (o *objects) teardown() plan.Teardown {
	if o.cluster != nil && !o.cluster.DeletionTimestamp.IsZero() {
		// Until Cluster API turns to the workers, its hooks may need the API server.
		stage := meta.FindStatusCondition(o.cluster.Status.Conditions, clusterv1.ClusterDeletingCondition)
		early := stage == nil || stage.Status != metav1.ConditionTrue || stage.Reason == clusterv1.ClusterDeletingWaitingForBeforeDeleteHookReason
		if len(o.machines) > 0 && (early || o.workersRemain) {
			return plan.AwaitWorkers
		}
		return plan.Destroy
	}
	switch {
	case o.etcd.DeletionTimestamp.IsZero() || o.deletionRefused():
		return plan.NoTeardown
	case o.orphaning():
		return plan.Orphan
	}
	return plan.Destroy
}

// orphaning also holds once the garbage collector has dropped its finalizer: then the record has lost its owner.
func (o *objects) orphaning() bool {
	return slices.Contains(o.etcd.Finalizers, metav1.FinalizerOrphanDependents) || (o.record.object != nil && !metav1.IsControlledBy(o.record.object, o.etcd))
}

func (o *objects) hasControlPlane() bool {
	return o.cluster != nil && (o.cluster.Spec.ControlPlaneRef.IsDefined() || o.cluster.Spec.Topology.IsDefined())
}

// inUse is true once a control plane can have started on this etcd, until its Cluster is deleted.
func (o *objects) inUse() bool {
	return o.hasControlPlane() && o.cluster.DeletionTimestamp.IsZero() &&
		(o.etcd.Status.CreationComplete || (o.secrets.client != nil && o.hasHistory()))
}

// deletionRefused backs up the admission policy, which may not be installed, or may have seen an old status.
func (o *objects) deletionRefused() bool {
	return !o.etcd.DeletionTimestamp.IsZero() && o.inUse() && !o.orphaning() && o.etcd.Annotations[etcdv1.AllowDeletionAnnotation] != "true"
}
