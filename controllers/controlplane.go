package controllers

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/controlplane"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/controlplane/kubeadm"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const defaultTopologyVariable = "etcdEndpoints"

var controlPlanes controlplane.Driver = kubeadm.Driver{}

func (o *objects) handover() plan.Handover {
	switch asked := o.etcd.Spec.ControlPlane.Handover; {
	case asked == etcdv1.AutomaticHandover, asked == "" && o.hasControlPlane() && controlPlanes.Drivable(o.cluster):
		return plan.Automatic
	case asked == etcdv1.NoHandover, asked == "" && !o.hasControlPlane():
		return plan.None
	}
	return plan.Manual
}

// readControlPlane looks at the control plane's Machines, which are not cached, only when they can matter:
// before an action, and while they may have another list than the published one.
// An error must not stop the probes and the repair; the record's lists protect the clients meanwhile.
func (r *Reconciler) readControlPlane(ctx context.Context, from client.Reader, o *objects) (err error) {
	if o.cluster == nil || o.deleting() || o.handover() != plan.Automatic {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	variable := cmp.Or(o.etcd.Spec.ControlPlane.TopologyVariable, defaultTopologyVariable)
	if o.controlPlane, err = controlPlanes.Read(ctx, from, o.cluster, variable); err != nil || !o.controlPlane.Exists() {
		return err
	}
	if err := r.watchControlPlanes(); err != nil {
		return err
	}
	settled := len(o.record.Earlier) == 0 && o.secrets.clientTime(heldAnnotation).IsZero() && slices.Equal(o.controlPlane.State("").Asked, o.record.Endpoints) &&
		!conditions.IsTrue(o.etcd, etcdv1.HandoverPendingCondition)
	if len(o.record.Endpoints) == 0 || (settled && o.readAt.IsZero()) {
		return nil
	}
	return o.controlPlane.ReadMachines(ctx, r.APIReader)
}

func (o *objects) viewControlPlane() plan.ControlPlane {
	if o.controlPlaneErr != nil {
		return plan.ControlPlane{Fault: notice(plan.ReasonControlPlaneUnusable, "The control plane cannot be read: "+o.controlPlaneErr.Error())}
	}
	if o.controlPlane == nil {
		return plan.ControlPlane{}
	}
	return o.controlPlane.State(o.secrets.clientHash())
}

func (s secrets) clientHash() string {
	if s.client == nil {
		return ""
	}
	sum := sha256.Sum256(s.client.Data[corev1.TLSCertKey])
	return hex.EncodeToString(sum[:8])
}

// clientRollout needs the client Secret and the control plane.
func (o *objects) clientRollout() plan.ClientRollout {
	secret := o.secrets.client
	r := o.controlPlane.Rollout(o.secrets.clientTime(renewedAnnotation))
	r.Listed, r.Names = annotated(secret, holdersAnnotation), splitList(secret.Annotations[holdersAnnotation])
	r.Recreated = r.Recreated || !secret.CreationTimestamp.Time.Before(r.Renewed)
	if ends := secret.CreationTimestamp.Add(plan.ArrivalTime); ends.After(r.ArrivalEnds) {
		r.ArrivalEnds = ends
	}
	return r
}

// rollControlPlane names the holders of the earlier certificate before it asks for them to be replaced.
func (p *pass) rollControlPlane(ctx context.Context) error {
	r, secret := p.clientRollout(), p.secrets.client
	if !r.Listed {
		if err := p.edit(ctx, secret, func() {
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, holdersAnnotation, strings.Join(r.Holders(), ","))
		}); err != nil {
			return err
		}
	}
	if r.Asked(time.Now()) {
		return nil
	}
	return p.controlPlane.RollOut(ctx, p.Client, r.Moment())
}

func (p *pass) confirmCredentials(ctx context.Context) error {
	secret := p.secrets.client
	return p.edit(ctx, secret, func() {
		delete(secret.Annotations, heldAnnotation)
		delete(secret.Annotations, holdersAnnotation)
	})
}

func (p *pass) offerEndpoints(ctx context.Context, step plan.Step) error {
	if err := p.controlPlane.SetEndpoints(ctx, p.Client, step.Record.Endpoints); err != nil {
		return err
	}
	return p.writeRecord(ctx, step.Record)
}
