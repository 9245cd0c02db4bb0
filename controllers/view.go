package controllers

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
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
		HandoverPending:       conditions.IsTrue(p.etcd, etcdv1.HandoverPendingCondition),
		Leftovers:             p.leftovers(),
		Probes:                make(map[string]plan.Probe, len(p.facts.members)),
		LeaderSees:            p.facts.leaderSees,
		StraysUnhealthySince:  map[plan.ID]time.Time{},
		Backoffs:              p.memory.activeBackoffs(),
	}
	v.Hosting, v.Comparison, v.Compacted = p.memory.hosting, p.memory.comparer.Comparison, p.facts.compacted
	v.Denied, v.Snapshotting = p.memory.denied, p.snapshotting(v.Now)
	v.Credentials, v.PreUpgradeSnapshot, v.Recovery = p.viewCredentials(v.Now), p.viewSnapshot(p.preUpgradeSnapshotName()), p.viewRecovery()
	v.NoDomainsSince = p.noDomainsSince(v.Now)
	p.noteProviderReports()
	v.Ack.Value, v.Ack.Set = p.etcd.Annotations[etcdv1.UpgradeCompleteAnnotation]
	for _, m := range p.machines {
		v.Machines = append(v.Machines, p.viewMachine(m, &v))
	}
	p.noteInstallFailures(&v)
	for url, probe := range p.facts.members {
		v.Probes[url] = probe.Probe
	}
	for i, m := range p.machines {
		if probe, found := v.Probes[v.Machines[i].ClientURL]; found && probe.Quota <= 0 {
			probe.Quota = quotaOf(p.configOf(m))
			v.Probes[v.Machines[i].ClientURL] = probe
		}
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
		Ownership: p.ownership(m), Deleting: !m.DeletionTimestamp.IsZero(), Infrastructure: infrastructureOf(m),
		Provisioned: m.Spec.ProviderID != "",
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
	machine.Altered = m.Annotations[etcdv1.RevisionAnnotation] == superseded
	if !p.mustGo(m, v) {
		machine.UpToDate = m.Annotations[etcdv1.RevisionAnnotation] == v.Spec.Revision
		machine.InPlace = !machine.UpToDate && p.inPlace(m, machine.Host, v) &&
			m.Annotations[etcdv1.HostRevisionAnnotation] == hostRevision(p.blueprint())
	}
	p.viewSeal(&machine)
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

// mustGo is true for a Machine that is to be replaced whatever it was made from.
func (p *pass) mustGo(m *clusterv1.Machine, v *plan.View) bool {
	after := timeOf(p.etcd.Spec.Rollout.After)
	asked := !v.Now.Before(after) && createdAt(m).Before(after)
	return asked || p.cannotRenew(m, v)
}

// inPlace holds beyond the strategy in two cases. Under NOSPACE a control plane cannot roll, so full members could never
// be replaced. And a host that was rolled back has the settings of a spec that was undone.
func (p *pass) inPlace(m *clusterv1.Machine, host plan.Host, v *plan.View) bool {
	for _, probe := range p.facts.members {
		if probe.Full() {
			return true
		}
	}
	undone := m.Annotations[etcdv1.RevisionAnnotation] == superseded && (!host.Agent || host.Settings == v.Spec.Settings)
	return undone || p.etcd.Spec.Rollout.Strategy == etcdv1.InPlaceStrategy
}

// cannotRenew is true for a member that needs new certificates, and has no agent to take them.
// An agent that is only silent is given half of the time.
func (p *pass) cannotRenew(m *clusterv1.Machine, v *plan.View) bool {
	member, k := p.members[m.Name], v.Credentials
	switch {
	case inherited(m) && k.Rotation > plan.RotationDue:
		return true
	case member == nil || p.agentStatus(m) != nil:
		return false
	case !inherited(m):
		k.RenewBefore /= 2
	}
	return k.Due(timeOf(member.Status.CertificateExpiry), v.Now)
}

// quotaOf is for etcd 3.5, which does not tell its own.
func quotaOf(config *bootstrapv1.EtcdadmConfig) int64 {
	var asked int64
	if config != nil {
		asked, _ = strconv.ParseInt(config.Spec.ExtraArgs["quota-backend-bytes"], 0, 64)
	}
	if asked < 0 {
		return 1 << 50 // etcd takes that for no quota
	}
	return cmp.Or(asked, 2<<30)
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
		return notice(plan.ReasonClusterNotFound, fmt.Sprintf("spec.clusterName: there is no Cluster %s in this namespace. Create it, or set spec.clusterName.", o.clusterName))
	case o.rival() != "":
		return notice(reasonClusterTaken, fmt.Sprintf("spec.clusterName: the Cluster %s already has the EtcdadmCluster %s, and can have only one. Delete this one.", o.clusterName, o.rival()))
	case o.deletionRefused():
		return notice(plan.ReasonDeletionRefused, fmt.Sprintf("The control plane of %s keeps its state here, so nothing is deleted. "+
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
