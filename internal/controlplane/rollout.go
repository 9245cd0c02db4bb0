package controlplane

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// RolloutSince tells whether the Machines from before a moment have been asked to go, and whether all have.
func (c *ControlPlane) RolloutSince(moment, now time.Time) (asked, done bool) {
	if c.object == nil {
		return false, false
	}
	after := c.object.Spec.Rollout.After.Time
	if c.cluster.Spec.Topology.IsDefined() {
		after = c.cluster.Spec.Topology.ControlPlane.Rollout.After.Time
	}
	done = c.machines != nil && (len(c.machines.lists) == 0 || !c.machines.oldest.Before(moment))
	return !after.Before(moment) && !after.After(now), done
}

// RollOut makes Cluster API replace every control-plane Machine from before a moment that has passed.
func (c *ControlPlane) RollOut(ctx context.Context, to client.Writer, moment time.Time) error {
	if c.cluster.Spec.Topology.IsDefined() {
		before := c.cluster.DeepCopy()
		c.cluster.Spec.Topology.ControlPlane.Rollout.After = metav1.NewTime(moment)
		return to.Patch(ctx, c.cluster, client.MergeFrom(before))
	}
	before := c.object.DeepCopy()
	c.object.Spec.Rollout.After = metav1.NewTime(moment)
	return to.Patch(ctx, c.object, client.MergeFrom(before))
}
