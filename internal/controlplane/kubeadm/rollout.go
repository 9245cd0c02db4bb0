package kubeadm

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// Rollout is the control plane's part of the evidence for a certificate that was renewed at a moment.
func (c *controlPlane) Rollout(renewed time.Time) plan.ClientRollout {
	r := plan.ClientRollout{Renewed: renewed}
	if c.object == nil {
		return r
	}
	r.Replicas, r.Recreated = int(ptr.Deref(c.object.Spec.Replicas, 1)), !c.object.CreationTimestamp.Time.Before(renewed)
	r.ArrivalEnds = c.object.CreationTimestamp.Add(plan.ArrivalTime)
	if r.After = c.cluster.Spec.Topology.ControlPlane.Rollout.After.Time; r.After.IsZero() {
		r.After = c.object.Spec.Rollout.After.Time
	}
	if c.machines != nil {
		r.Machines, r.ReadAt = c.machines.all, c.machines.readAt
	}
	return r
}

// RollOut makes Cluster API replace every control-plane Machine from before a moment that has passed.
//
// A topology has a field for that only from Cluster API v1.13 on. While it is not set, the topology's controller
// leaves the KubeadmControlPlane's own field alone.
func (c *controlPlane) RollOut(ctx context.Context, to client.Writer, moment time.Time) error {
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
func (c *controlPlane) rollOutTopology(ctx context.Context, to client.Writer, moment time.Time) (stored bool, err error) {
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
