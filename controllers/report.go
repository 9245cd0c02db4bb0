package controllers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kerrors "k8s.io/apimachinery/pkg/util/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// reportCanWait lets a quick run of steps share one report, unless it has news that others act on.
func (p *pass) reportCanWait(report plan.Report) bool {
	status := &p.etcd.Status
	return time.Since(p.memory.reported) < time.Second && status.ObservedGeneration == p.etcd.Generation &&
		status.Ready == report.Ready && slices.Equal(p.view.Announced, report.Endpoints)
}

// report is the one exit that writes status. It writes only what has changed. The members come first,
// so that whoever sees the cluster ready finds them so too.
func (p *pass) report(ctx context.Context, step plan.Step, report plan.Report) error {
	p.memory.reported = time.Now()
	next := &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Generation: p.etcd.Generation}, Status: *p.etcd.Status.DeepCopy()}
	status := &next.Status
	dropUnusable(next)
	p.describeStep(next, step)

	p.postpone(p.reportRestores(ctx, step))
	p.postpone(p.reportUnreadableRestores(ctx))
	errs := p.postponed
	if p.view.Paused == "" {
		errs = append(errs, p.reportMembers(ctx, report), p.reportMove(ctx, next))
		p.describeCluster(status, report)
		p.describeHealth(next, step, report)
		p.describeChanges(next, report)
		p.describeBackup(next)
		p.describeOrigin(next)
		if !p.deleting() && !p.view.Obstacle.IsSet() {
			errs = append(errs, p.reportService(ctx, report))
		}
		errs = append(errs, p.reportOnCluster(ctx, next))
	}
	if !equality.Semantic.DeepEqual(status, &p.etcd.Status) {
		before := &etcdv1.EtcdadmCluster{Status: p.etcd.Status}
		p.etcd.Status = *status
		// An update fails if an acknowledgement has arrived since, which must not count for new endpoints.
		if err := p.Client.Status().Update(ctx, p.etcd); err != nil {
			p.memory.distrustCache.Store(true)
			return err
		}
		p.warn(ctx, before, step)
	}
	errs = append(errs, p.edit(ctx, p.etcd, func() {
		if p.markMove(); status.Ready && p.view.Paused == "" {
			delete(p.etcd.Annotations, etcdv1.UpgradingAnnotation)
		}
	}))

	// One object that lags in the cache holds up no other, and is tried again soon.
	all := kerrors.Flatten(kerrors.NewAggregate(errs))
	if all != nil && slices.ContainsFunc(all.Errors(), lostRace) {
		p.memory.distrustCache.Store(true)
		p.memory.unfinished = true
	}
	return kerrors.FilterOut(all, lostRace)
}

// reportOnCluster gives the Cluster a condition that its availabilityGates can name.
func (p *pass) reportOnCluster(ctx context.Context, etcd conditions.Getter) error {
	// The patch replaces all conditions, and would drop one that is unreadable.
	if p.cluster == nil || p.rival() != "" || !p.cluster.DeletionTimestamp.IsZero() || unreadable(p.cluster).IsSet() {
		return nil
	}
	available := conditions.NewMirrorCondition(etcd, clusterv1.AvailableCondition, conditions.TargetConditionType(etcdv1.ClusterEtcdAvailableCondition))
	if available.Status == metav1.ConditionTrue {
		available.Message = "" // it counts the voters, and every write here wakes all of the Cluster's controllers
	}
	return p.editStatus(ctx, p.cluster, func() { conditions.Set(p.cluster, *available) })
}

func (p *pass) describeCluster(status *etcdv1.EtcdadmClusterStatus, report plan.Report) {
	record := p.view.Record
	status.Endpoints = strings.Join(report.Endpoints, ",")
	status.ObservedGeneration = p.etcd.Generation
	status.Ready = report.Ready && slices.Equal(report.Endpoints, record.Endpoints)
	status.Initialized = status.Initialized || record.ClusterID != 0
	status.CreationComplete = status.CreationComplete || (status.Endpoints != "" && p.view.ClientSecret)
	status.Selector = labels.Set{clusterv1.ClusterNameLabel: p.clusterName, etcdv1.EtcdClusterLabel: p.etcd.Name}.String()
	status.Replicas, status.ReadyReplicas, status.UpToDateReplicas = int32(report.Replicas), int32(report.ReadyReplicas), int32(report.UpToDateReplicas)
	status.Version = report.Version
	status.CertificateExpiry = optionalTime(p.firstExpiry())
	status.CAExpiry = cmp.Or(optionalTime(p.view.Credentials.CAExpiry), status.CAExpiry)

	if !report.Quorum {
		status.FailuresTolerated = nil
		for i := range status.StrayMembers {
			status.StrayMembers[i].UnhealthySince = nil
		}
		return
	}
	status.FailuresTolerated, status.StrayMembers = new(int32(report.Tolerated)), nil
	for _, stray := range report.Strays {
		status.StrayMembers = append(status.StrayMembers, etcdv1.StrayMember{
			MemberID: stray.Member.ID.String(), Name: stray.Member.Name, PeerURL: stray.Member.PeerURL, UnhealthySince: optionalTime(stray.UnhealthySince),
		})
	}
}

func (p *pass) firstExpiry() time.Time {
	first := cmp.Or(p.view.Credentials.HeldExpiry, p.secrets.clientExpiry())
	for _, member := range p.members {
		if end := timeOf(member.Status.CertificateExpiry); member.Status.MemberID != "" && !end.IsZero() && (first.IsZero() || end.Before(first)) {
			first = end
		}
	}
	return first
}

func (p *pass) describeStep(next conditions.Setter, step plan.Step) {
	setCondition(next, etcdv1.ProgressingCondition, conditions.BoolToStatus(step.Action != plan.Done && step.Action != plan.Blocked && p.view.Paused == ""), step.Notice)
	setFlag(next, etcdv1.BlockedCondition, when(step.Action == plan.Blocked, step.Notice))
	setFlag(next, etcdv1.InUseCondition, when(p.inUse(), notice(reasonInUse, "The control plane of "+p.clusterName+" keeps its state here.")))
	setFlag(next, clusterv1.PausedCondition, when(p.view.Paused != "", step.Notice))
	setFlag(next, clusterv1.DeletingCondition, when(p.view.Teardown != plan.NoTeardown, notice(plan.ReasonDeleting, step.Message)))
}

func (p *pass) describeHealth(next conditions.Setter, step plan.Step, report plan.Report) {
	switch {
	case p.view.Teardown != plan.NoTeardown:
		report.Available, report.Availability = plan.Unknown, notice(plan.ReasonDeleting, "The members are not probed while the cluster is being deleted.")
	case p.view.Obstacle.IsSet() && report.Availability.Reason != plan.ReasonNotInitialized:
		report.Available, report.Availability = plan.Unknown, p.view.Obstacle
	}
	setCondition(next, clusterv1.AvailableCondition, healthStatus(report.Available), report.Availability)

	if report.Ready {
		setCondition(next, clusterv1.ReadyCondition, metav1.ConditionTrue, notice(plan.ReasonReady, ""))
	} else {
		setCondition(next, clusterv1.ReadyCondition, metav1.ConditionFalse, notice(reasonNotReady, step.Message))
	}
	_, annotationFault := unhealthyTimeout(p.etcd)
	faults := []plan.Notice{p.view.Obstacle, report.Fault, annotationFault, p.memory.template.warning, report.MissingDomains, p.memory.links.sealingFault()}
	if i := slices.IndexFunc(faults, plan.Notice.IsSet); i >= 0 {
		setCondition(next, etcdv1.SpecValidCondition, metav1.ConditionFalse, faults[i])
	} else {
		setCondition(next, etcdv1.SpecValidCondition, metav1.ConditionTrue, notice(reasonValid, ""))
	}
	switch {
	case report.Certificates.IsSet():
		setCondition(next, etcdv1.CertificatesCurrentCondition, metav1.ConditionFalse, report.Certificates)
	case p.view.Obstacle.IsSet():
		setCondition(next, etcdv1.CertificatesCurrentCondition, metav1.ConditionUnknown, p.view.Obstacle)
	default:
		setCondition(next, etcdv1.CertificatesCurrentCondition, metav1.ConditionTrue, notice(reasonValid, ""))
	}
	health, summary := summarizeMembers(report)
	setCondition(next, etcdv1.MembersHealthyCondition, healthStatus(health), summary)
}

func summarizeMembers(report plan.Report) (plan.Health, plan.Notice) {
	if !report.Quorum {
		return report.Available, report.Availability
	}
	health, reason := plan.Healthy, plan.ReasonHealthy
	var lines []string
	for _, m := range report.Members {
		if m.Member == nil || m.Member.Learner || m.Health == plan.Healthy {
			continue
		}
		lines = append(lines, m.Name+": "+m.Verdict.Message)
		if health != plan.Unhealthy {
			health, reason = m.Health, m.Verdict.Reason
		}
	}
	for _, m := range report.Strays {
		lines = append(lines, fmt.Sprintf("%s (%s) has no Machine, and is removed only if it stays down: %s", m.Name, m.Member.PeerURL, m.Verdict.Message))
		health, reason = plan.Unhealthy, plan.ReasonStrayMember
	}
	return health, notice(reason, strings.Join(lines, " "))
}

func (p *pass) describeChanges(next conditions.Setter, report plan.Report) {
	var voters int
	var outdated, repairing []string
	for i, m := range p.view.Machines {
		if m.Ready && !m.Deleting && m.Ownership != plan.Released {
			voters++
		}
		if !m.UpToDate && !m.Deleting {
			outdated = append(outdated, m.Name)
		}
		if member := report.Members[i]; member.Repairing || (m.Remediate && member.Member != nil) {
			repairing = append(repairing, m.Name)
		}
	}
	wanted := p.view.Spec.Replicas
	counts := fmt.Sprintf("%d members for %d replicas.", voters, wanted)
	stale := "Out of date: " + strings.Join(outdated, ", ") + "."
	rolling := len(outdated) > 0 && !report.Fault.IsSet() && (report.UpToDateReplicas < report.Replicas || voters >= wanted)

	setFlag(next, clusterv1.ScalingUpCondition, when(voters < wanted && !p.deleting(), notice(clusterv1.ScalingUpReason, counts)))
	setFlag(next, clusterv1.ScalingDownCondition, when(voters > wanted && !rolling, notice(clusterv1.ScalingDownReason, counts)))
	setFlag(next, clusterv1.RollingOutCondition, when(rolling, notice(clusterv1.RollingOutReason, stale)))
	setFlag(next, clusterv1.RemediatingCondition, when(len(repairing) > 0, notice(clusterv1.RemediatingReason, "Replacing "+strings.Join(repairing, ", ")+".")))
	setFlag(next, etcdv1.HandoverPendingCondition, report.Handover)
	if len(outdated) > 0 {
		setCondition(next, clusterv1.MachinesUpToDateCondition, metav1.ConditionFalse, notice(clusterv1.NotUpToDateReason, stale))
	} else {
		setCondition(next, clusterv1.MachinesUpToDateCondition, metav1.ConditionTrue, notice(clusterv1.UpToDateReason, ""))
	}
}

// warn tells of trouble once, when status first shows it.
func (p *pass) warn(ctx context.Context, before *etcdv1.EtcdadmCluster, step plan.Step) {
	trouble := step.Action == plan.Blocked || slices.Contains([]plan.Reason{plan.ReasonStepFailed, plan.ReasonInstallFailed, plan.ReasonUnhealthy, plan.ReasonUnreachable}, step.Reason)
	if !step.Acts() && conditions.GetReason(before, etcdv1.ProgressingCondition) != string(step.Reason) {
		ctrl.LoggerFrom(ctx).Info(step.Message, "action", step.Action, "reason", step.Reason)
		if trouble {
			p.event(corev1.EventTypeWarning, string(step.Action), "", step.Notice)
		}
	}
	if _, fault := unhealthyTimeout(p.etcd); fault.IsSet() && !conditions.IsFalse(before, etcdv1.SpecValidCondition) {
		p.event(corev1.EventTypeWarning, "Validate", "", fault)
	}
	if ignored := bootstrap.Ignored(p.etcd.Spec.EtcdadmConfigSpec); len(ignored) > 0 && before.Status.ObservedGeneration != p.etcd.Status.ObservedGeneration {
		p.event(corev1.EventTypeWarning, "Validate", "", notice(reasonFieldIgnored, strings.Join(ignored, " ")))
	}
}
