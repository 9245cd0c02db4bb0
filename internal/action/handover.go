package action

import (
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func (e *Executor) writeRecord(ctx context.Context, step plan.Step) error {
	return e.Keyring.WriteRecord(ctx, step.Record)
}

func (e *Executor) offerEndpoints(ctx context.Context, step plan.Step) error {
	if err := e.Objects.ControlPlane.SetEndpoints(ctx, e.Editor.Client, step.Record.Endpoints); err != nil {
		return err
	}
	return e.Keyring.WriteRecord(ctx, step.Record)
}

func (e *Executor) wakeControlPlane(ctx context.Context, _ plan.Step) error {
	return e.Objects.ControlPlane.Wake(ctx, e.Editor.Client, e.Objects.Secrets.ClientHash())
}

// rollControlPlane names the holders of the earlier certificate before it asks for them to be replaced.
func (e *Executor) rollControlPlane(ctx context.Context, _ plan.Step) error {
	o := e.Objects
	r, secret := o.ClientRollout(), o.Secrets.Client
	if !r.Listed {
		if err := e.Editor.Edit(ctx, secret, func() {
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, inventory.HoldersAnnotation, strings.Join(r.Holders(), ","))
		}); err != nil {
			return err
		}
	}
	if r.Asked(time.Now()) {
		return nil
	}
	return o.ControlPlane.RollOut(ctx, e.Editor.Client, r.Moment())
}

func (e *Executor) clearAck(ctx context.Context, _ plan.Step) error {
	return e.Editor.Edit(ctx, e.Objects.Etcd, func() { delete(e.Objects.Etcd.Annotations, etcdv1.UpgradeCompleteAnnotation) })
}
