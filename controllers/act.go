package controllers

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	ctrl "sigs.k8s.io/controller-runtime"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	// actTimeout bounds a step, of which delivering the agent over a slow link is the longest.
	actTimeout = time.Minute
	// routineDelay is how soon a step is tried again that only needs time.
	routineDelay = 50 * time.Millisecond
	// startDelay is how long etcd has to come up before it is started again.
	startDelay = time.Second
)

// act carries out a step and tells whether any of it worked. A failure is no error of the pass:
// it becomes a backoff, which the planner reports and works around.
func (p *pass) act(ctx context.Context, step plan.Step) (worked bool) {
	ctx, cancel := context.WithTimeout(ctx, actTimeout)
	defer cancel()

	began := time.Now()
	var outcomes map[plan.Attempt]error
	switch step.Action {
	case plan.Prepare:
		outcomes = p.onEach(step, func(m *clusterv1.Machine) error { return p.prepare(ctx, m) })
	case plan.FenceHosts:
		outcomes = p.onEach(step, func(m *clusterv1.Machine) error {
			return p.agentOf(m).Fence(ctx, agent.FenceRequest{Token: step.Token})
		})
	default:
		outcomes = map[plan.Attempt]error{step.Attempt(): p.carryOut(ctx, step)}
	}
	log := ctrl.LoggerFrom(ctx).WithValues("action", step.Action, "reason", step.Reason)
	for attempt, err := range outcomes {
		switch {
		case err == nil:
			worked = true
			delete(p.memory.backoffs, attempt)
		case errors.Is(err, etcd.ErrNotYet):
			log.V(4).Info(step.Message, "deferred", err.Error())
			p.memory.holdBack(attempt, plan.Backoff{Routine: true, Detail: "etcd defers it (" + err.Error() + ")."}, p.memory.routinePause())
		case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
			p.memory.holdBack(attempt, plan.Backoff{Routine: true, Detail: "Another writer came first."}, p.memory.routinePause())
		default:
			log.Info(step.Message, "failed", err.Error())
			p.memory.failed(attempt, err.Error(), time.Since(began))
		}
	}
	if !worked {
		return false
	}
	if step.Action.Traits().StartsProcess {
		p.memory.holdBack(step.Attempt(), plan.Backoff{Routine: true, Detail: "Waiting for it to come up."}, startDelay)
	}
	p.memory.progressed = time.Now()
	p.memory.distrustCache.Store(true) // the next pass is likely to act too
	log.Info(step.Message)
	p.announce(step)
	return true
}

// onEach works on all of a step's Machines at the same time.
func (p *pass) onEach(step plan.Step, work func(*clusterv1.Machine) error) map[plan.Attempt]error {
	// Each may change its own Machine, so none may look through the others.
	hosts := map[plan.Attempt]*clusterv1.Machine{}
	for _, name := range step.Machines {
		hosts[plan.Attempt{Action: step.Action, Machine: name}] = p.machine(name)
	}
	return inParallel(slices.Collect(maps.Keys(hosts)), func(a plan.Attempt) error { return work(hosts[a]) })
}

// carryOut takes the actions on etcd and on hosts itself.
func (p *pass) carryOut(ctx context.Context, step plan.Step) error {
	m := p.machine(step.Machine)
	switch step.Action {
	case plan.AddLearner, plan.Promote, plan.MoveLeader, plan.RemoveMember, plan.Disarm:
		return p.changeEtcd(ctx, step)
	case plan.CompareHashes:
		p.compareHashes(ctx, step)
		return nil
	case plan.StartSeed, plan.StartLearner, plan.StartRestored:
		return p.start(ctx, m, step)
	case plan.SwitchSettings, plan.SwitchTrust, plan.Defragment:
		return p.interrupt(ctx, m, step)
	case plan.StageSettings:
		return p.agentOf(m).Stage(ctx, agent.StageRequest{Install: p.settings()})
	case plan.RevertSettings:
		return p.agentOf(m).Revert(ctx, agent.RevertRequest{Settings: step.Settings})
	case plan.RenewCertificates:
		return p.renewCertificates(ctx, m)
	case plan.UpdateAgent:
		return p.updateAgent(ctx, m)
	case plan.Rehearse:
		return p.rehearse(ctx, step)
	case plan.SendSnapshot:
		return p.sendSnapshot(ctx, m, step.Token)
	case plan.RestoreOwnData:
		return p.agentOf(m).Restore(ctx, p.restoreRequest(m, step.Token), nil)
	case plan.ResetHost:
		return p.agentOf(m).Reset(ctx, agent.ResetRequest{Token: step.Token})
	}
	return p.changeObjects(ctx, m, step)
}

func (p *pass) changeObjects(ctx context.Context, m *clusterv1.Machine, step plan.Step) error {
	p.memory.distrustCache.Store(true)
	switch step.Action {
	case plan.FindSnapshot:
		return p.findSnapshot(ctx, step.Record)
	case plan.TakeSnapshot:
		return p.takePreUpgradeSnapshot(ctx)
	case plan.SaveOldData:
		return p.takeSnapshot(ctx, p.oldDataName(), etcdv1.PreRestorePurpose)
	case plan.RecordUpdate:
		return p.recordUpdate(ctx, m, step)
	case plan.AdvanceRotation:
		return p.advanceRotation(ctx)
	case plan.AdvanceAgentCA:
		return p.advanceAgentCA(ctx)
	case plan.RollControlPlane:
		return p.rollControlPlane(ctx)
	case plan.ConfirmCredentials:
		return p.confirmCredentials(ctx)
	case plan.ClearCredentialsAck:
		return p.edit(ctx, p.etcd, func() { delete(p.etcd.Annotations, etcdv1.CredentialsLoadedAnnotation) })
	case plan.WriteRecord:
		return p.writeRecord(ctx, step.Record)
	case plan.CreateMachine:
		return p.createMachine(ctx, step)
	case plan.DiscardLeftover:
		return p.discardLeftover(ctx, step.Machine)
	case plan.DeleteMachine:
		return p.discard(ctx, m)
	case plan.ClearAck:
		return p.edit(ctx, p.etcd, func() { delete(p.etcd.Annotations, etcdv1.UpgradeCompleteAnnotation) })
	case plan.IssueClientSecret, plan.RenewClientSecret:
		return p.issueClientSecret(ctx, step.Signer)
	case plan.OfferEndpoints:
		return p.offerEndpoints(ctx, step)
	case plan.WakeControlPlane:
		return p.controlPlane.Wake(ctx, p.Client, p.secrets.clientHash())
	case plan.Finalize:
		return p.finalize(ctx)
	case plan.Adopt, plan.Hook, plan.Unhook, plan.Release, plan.RecordMember, plan.LabelReady, plan.ForgetMember:
		return p.editMachine(ctx, m, func(m *clusterv1.Machine) { p.mark(m, step) })
	}
	return errors.Errorf("the controller has no action %s", step.Action)
}

// mark makes the change of a step that is one patch of a Machine.
func (p *pass) mark(m *clusterv1.Machine, step plan.Step) {
	p.takeOver(m)
	switch step.Action {
	case plan.ForgetMember:
		delete(m.Annotations, etcdv1.MemberIDAnnotation)
		delete(m.Annotations, etcdv1.AddedAtAnnotation)
		delete(m.Labels, etcdv1.EtcdReadyLabel)
		fallthrough
	case plan.Adopt:
		// Cluster API makes the Cluster an owner of a Machine without a controller, and would delete it too early.
		m.OwnerReferences = util.EnsureOwnerRef(util.RemoveOwnerRef(m.OwnerReferences, p.clusterRef()), p.controllerRef())
		delete(m.Annotations, etcdv1.ReleasedAnnotation)
		protect(m)
	case plan.Hook:
		protect(m)
	case plan.Unhook:
		delete(m.Annotations, etcdv1.MemberHookAnnotation)
	case plan.Release:
		m.OwnerReferences = slices.DeleteFunc(m.OwnerReferences, func(ref metav1.OwnerReference) bool { return refersTo(ref, p.etcd) })
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.ReleasedAnnotation, timestamp())
	case plan.RecordMember:
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.MemberIDAnnotation, step.Member.String())
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.AddedAtAnnotation, timestamp())
	case plan.LabelReady:
		metav1.SetMetaDataLabel(&m.ObjectMeta, etcdv1.EtcdReadyLabel, "true")
	}
}

// announce leaves out the bookkeeping, which would drown the steps that a person looks for.
func (p *pass) announce(step plan.Step) {
	switch {
	case step.Reason == plan.ReasonJoinFailed || step.Reason == plan.ReasonRollingBack || step.Reason == plan.ReasonRestoreFailed:
		p.event(corev1.EventTypeWarning, string(step.Action), step.Machine, step.Notice)
	case step.Reason != plan.ReasonCleaningUp && !step.Action.Traits().NoEvent:
		p.event(corev1.EventTypeNormal, string(step.Action), step.Machine, step.Notice)
	}
}

func (p *pass) event(kind, action, machine string, n plan.Notice) {
	const maxNote = 1024
	if m := p.machine(machine); m != nil {
		p.Recorder.Eventf(p.etcd, m, kind, string(n.Reason), action, "%s", shorten(n.Message, maxNote))
		return
	}
	p.Recorder.Eventf(p.etcd, nil, kind, string(n.Reason), action, "%s", shorten(n.Message, maxNote))
}
