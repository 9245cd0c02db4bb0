package controlplane

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RolloutSince tells whether the Machines from before a moment have been asked to go, and whether all have.
func (c *ControlPlane) RolloutSince(moment, now time.Time) (asked, done bool) {
	if c.object == nil {
		return false, false
	}
	after := c.cluster.Spec.Topology.ControlPlane.Rollout.After
	if after.IsZero() {
		after = c.object.Spec.Rollout.After
	}
	done = c.machines != nil && (len(c.machines.lists) == 0 || !c.machines.oldest.Before(moment))
	return !after.Time.Before(moment) && !after.After(now), done
}

// RollOut makes Cluster API replace every control-plane Machine from before a moment that has passed.
//
// A topology has a field for that only from Cluster API v1.13 on. While it is not set, the topology's controller
// leaves the KubeadmControlPlane's own field alone.
func (c *ControlPlane) RollOut(ctx context.Context, to client.Writer, moment time.Time) error {
	if c.cluster.Spec.Topology.IsDefined() {
		if stored, err := c.rollOutTopology(ctx, to, moment); stored || err != nil {
			return err
		}
	}
	before := c.object.DeepCopy()
	c.object.Spec.Rollout.After = metav1.NewTime(moment)
	return to.Patch(ctx, c.object, client.MergeFrom(before))
}

// rollOutTopology reads the field back, because an API server drops one that it does not know. If that leaves
// topology.controlPlane empty, it refuses the patch instead.
func (c *ControlPlane) rollOutTopology(ctx context.Context, to client.Writer, moment time.Time) (stored bool, err error) {
	patched := c.cluster.DeepCopy()
	patched.Spec.Topology.ControlPlane.Rollout.After = metav1.NewTime(moment)
	err = to.Patch(ctx, patched, client.MergeFrom(c.cluster))
	switch {
	case apierrors.IsInvalid(err) && c.cluster.Spec.Topology.ControlPlane.Rollout.After.IsZero():
		return false, nil
	case err != nil:
		return false, err
	}
	*c.cluster = *patched
	return !patched.Spec.Topology.ControlPlane.Rollout.After.IsZero(), nil
}
