// Package action carries out the planner's steps. Start reading at the table in handlers.go.
// It also keeps up what follows from the objects alone, and needs no plan: see prerequisites.go and sync.go.
package action

import (
	"context"
	"time"

	"github.com/pkg/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/credentials"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/editor"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/probe"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/restore"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/status"
)

const (
	// actTimeout bounds a step, of which delivering the agent over a slow connection is the longest.
	actTimeout = time.Minute
	// routineDelay is how soon a step is tried again that only needs time.
	routineDelay = 50 * time.Millisecond
	// startDelay is how long etcd has to come up before it is started again.
	startDelay = time.Second
)

// Executor has what the handlers work with, for one step. A handler does what the step says,
// or fails if what the planner relied on no longer holds.
type Executor struct {
	// Objects, Probes and View are what the step was planned on.
	Objects *inventory.Objects
	Probes  probe.Results
	View    *plan.View

	Editor      editor.Editor
	Keyring     *credentials.Keyring
	Connections *probe.Connections
	Restorer    restore.Restorer
	Events      status.Events

	// These outlast the pass.
	Backoffs *Backoffs
	Comparer *probe.Comparer
	Template *inventory.TemplateCheck
}

// Run carries out a step and tells whether any of it worked. A failure is no error of the pass:
// it becomes a backoff, which the planner reports and works around.
func (e *Executor) Run(ctx context.Context, step plan.Step) (worked bool) {
	ctx, cancel := context.WithTimeout(ctx, actTimeout)
	defer cancel()

	began := time.Now()
	log := ctrl.LoggerFrom(ctx).WithValues("action", step.Action, "reason", step.Reason)
	for attempt, err := range e.carryOut(ctx, step) {
		switch {
		case err == nil:
			worked = true
			e.Backoffs.succeeded(attempt)
		case errors.Is(err, etcd.ErrNotYet):
			log.V(4).Info(step.Message, "deferred", err.Error())
			e.Backoffs.deferred(attempt, "etcd defers it ("+err.Error()+").")
		case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
			e.Backoffs.deferred(attempt, "Another writer came first.")
		default:
			log.Info(step.Message, "failed", err.Error())
			e.Backoffs.failed(attempt, err.Error(), time.Since(began))
		}
	}
	if !worked {
		return false
	}
	if step.Action.Traits().StartsProcess {
		e.Backoffs.holdBack(step.Attempt(), plan.Backoff{Routine: true, Detail: "Waiting for it to come up."}, startDelay)
	}
	e.Backoffs.Progressed = time.Now()
	e.Editor.Freshness.DistrustCache() // the next pass is likely to act too
	log.Info(step.Message)
	e.Events.Announce(step)
	return true
}

func (e *Executor) carryOut(ctx context.Context, step plan.Step) outcomes {
	handle, found := handlers[step.Action]
	if !found {
		return outcomes{step.Attempt(): errors.Errorf("the controller has no handler for the action %q", step.Action)}
	}
	return handle(ctx, e, step)
}

func (e *Executor) agentOf(m *clusterv1.Machine) *probe.AgentConnection {
	return e.Connections.Agent(e.Probes.Target(e.Objects, m))
}

func (e *Executor) agentStatus(m *clusterv1.Machine) *agent.Status {
	return e.Probes.AgentStatus(e.Objects, m)
}
