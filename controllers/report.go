package controllers

import (
	"context"
	"slices"
	"time"

	kerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/action"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/status"
)

// outcome is what there is to report after a step.
func (seen *observation) outcome(step plan.Step, state *clusterState) *status.Inputs {
	return &status.Inputs{
		Objects: seen.objects, Probes: seen.probes, View: &seen.view, Step: step, Report: plan.Assess(seen.view),
		Template: state.prerequisites.Template, SealingFault: seen.keyring.SealingFault(),
	}
}

// report brings the Machines and the Service in line, and then writes status.
func (r *Reconciler) report(ctx context.Context, seen *observation, outcome *status.Inputs, state *clusterState) error {
	state.reported = time.Now()
	e, objects, errs := r.editor(state), seen.objects, seen.postponed
	if objects.Active() && !seen.view.Obstacle.IsSet() {
		var err error
		state.serviceSince, err = action.SyncService(ctx, e, objects, &seen.view, outcome.Report, state.serviceSince)
		if outcome.Report.Quorum && !state.serviceSince.IsZero() {
			state.timers.ServiceKept(&seen.view, time.Now())
		}
		errs = append(errs, err, action.SyncMachines(ctx, e.Reader, seen.keyring, objects, seen.probes))
	}
	postponed, err := status.Write(ctx, e, r.events(objects), outcome)
	if err != nil {
		return err
	}
	errs = append(errs, postponed, action.SyncAnnotations(ctx, e, objects))

	// One object that lags in the cache holds up no other, and is tried again soon.
	all := kerrors.Flatten(kerrors.NewAggregate(errs))
	if all != nil && slices.ContainsFunc(all.Errors(), inventory.LostRace) {
		state.freshness.RetrySoon()
	}
	return kerrors.FilterOut(all, inventory.LostRace)
}
