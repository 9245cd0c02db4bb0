package controllers

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/pkg/errors"
	kerrors "k8s.io/apimachinery/pkg/util/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/controlplane"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/readable"
)

// An object with a stored value that its Go type cannot hold arrives without that value. The default must not take
// its place: a timeout that was meant as "never" would become a short one.

func unreadable(object client.Object) plan.Notice {
	fault := readable.Fault(object)
	if fault == "" {
		return plan.Notice{}
	}
	return notice(reasonUnreadable, fmt.Sprintf("In the %s %s, %s.", reflect.TypeOf(object).Elem().Name(), object.GetName(), fault))
}

// unreadableInput is set if an object that the plan rests on is unreadable.
func (o *objects) unreadableInput() plan.Notice {
	inputs := []client.Object{o.etcd}
	if o.cluster != nil {
		inputs = append(inputs, o.cluster)
	}
	for _, m := range o.machines {
		inputs = append(inputs, m)
		if config := o.configOf(m); config != nil {
			inputs = append(inputs, config)
		}
	}
	for _, restore := range o.restores {
		if o.hasBegun(restore) {
			inputs = append(inputs, restore)
		}
	}
	for _, input := range inputs {
		if n := unreadable(input); n.IsSet() {
			return n
		}
	}
	return plan.Notice{}
}

func (o *objects) hasBegun(restore *etcdv1.EtcdRestore) bool {
	return restore.Name == o.record.Restore.Name || restore.Status.Phase == etcdv1.RunningPhase
}

// heedUnreadable corrects a new view. The cluster goes on without an unreadable restore that has not begun.
func (p *pass) heedUnreadable() {
	p.unreadableRestores = nil
	p.restores = slices.DeleteFunc(p.restores, func(restore *etcdv1.EtcdRestore) bool {
		if readable.Fault(restore) == "" || p.hasBegun(restore) || ended(restore) {
			return false
		}
		p.unreadableRestores = append(p.unreadableRestores, restore)
		return true
	})
	if len(p.unreadableRestores) > 0 {
		p.view = p.buildView()
	}
	p.view.Obstacle = cmp.Or(p.view.Obstacle, p.unreadableInput())
}

func (p *pass) reportUnreadableRestores(ctx context.Context) error {
	var errs []error
	for _, restore := range p.unreadableRestores {
		errs = append(errs, p.wrote(restore, p.describeRestore(ctx, restore, etcdv1.PendingPhase, plan.Source{}, unreadable(restore))))
	}
	return kerrors.NewAggregate(errs)
}

// getWhole fails for an unreadable control plane. That holds up the hand-over, and no repair.
func getWhole(ctx context.Context, from client.Reader, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	if err := from.Get(ctx, key, object, options...); err != nil {
		return err
	}
	if controlplane.Is(controlPlanes, object) && unreadable(object).IsSet() {
		return errors.New(unreadable(object).Message)
	}
	return nil
}
