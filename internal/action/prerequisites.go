package action

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kerrors "k8s.io/apimachinery/pkg/util/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/editor"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/status"
)

// Prerequisites remembers what EnsurePrerequisites has done, so that it costs no call at rest.
type Prerequisites struct {
	Template inventory.TemplateCheck
	// protected are the UIDs of the Machines whose InfraMachines we own too.
	protected map[types.UID]bool
	begun     bool
}

// EnsurePrerequisites puts in place what every step rests on: the finalizer and the owner references. None of it
// depends on the state of etcd, and all of it is a no-op at rest. err ends the pass. A patch that is refused
// is only postponed, so that it stops no probe and no repair.
func EnsurePrerequisites(ctx context.Context, e editor.Editor, events status.Events, o *inventory.Objects, done *Prerequisites) (postponed, err error) {
	if !inventory.OwnedBy(o.Etcd, o.Cluster) && o.Cached() {
		// A cache may not show yet that the Cluster is deleted, and has let us go on purpose.
		return nil, e.Freshness.StartOver(o.Etcd.Name)
	}
	held := controllerutil.ContainsFinalizer(o.Etcd, etcdv1.Finalizer)
	err = e.Edit(ctx, o.Etcd, func() {
		controllerutil.AddFinalizer(o.Etcd, etcdv1.Finalizer)
		// clusterctl moves what has a chain of owners up to the Cluster.
		if !inventory.OwnedBy(o.Etcd, o.Cluster) {
			o.Etcd.OwnerReferences = util.EnsureOwnerRef(o.Etcd.OwnerReferences, o.ClusterRef())
		}
		if o.Etcd.Labels[clusterv1.ClusterNameLabel] == "" {
			metav1.SetMetaDataLabel(&o.Etcd.ObjectMeta, clusterv1.ClusterNameLabel, o.ClusterName)
		}
	})
	if err != nil && (!held || inventory.LostRace(err)) {
		return nil, err
	}
	errs := []error{err}
	if o.Record.Object != nil && !o.Record.Fault.IsSet() {
		errs = append(errs, e.Own(ctx, o, o.Record.Object))
	}
	// These two ask the API server. A manager that starts probes its whole fleet first, and no step rests on the cache.
	if done.begun || !o.Cached() || !o.AtRest() {
		errs = append(errs, done.protectHosts(ctx, e, o))
		done.Template = ownTemplate(ctx, e, events, o, done.Template)
	}
	done.begun = true
	return kerrors.NewAggregate(errs), nil
}

// protectHosts calls coOwnHost once for each Machine. An orphaning delete and a restore of the management cluster
// undo that, but both also make the EtcdadmCluster anew.
func (done *Prerequisites) protectHosts(ctx context.Context, e editor.Editor, o *inventory.Objects) error {
	var errs []error
	protected := map[types.UID]bool{}
	for _, m := range o.Machines {
		if protected[m.UID] = done.protected[m.UID]; !protected[m.UID] && m.DeletionTimestamp.IsZero() {
			err := coOwnHost(ctx, e, o, m)
			protected[m.UID], errs = err == nil, append(errs, err)
		}
	}
	done.protected = protected
	return kerrors.NewAggregate(errs)
}

// coOwnHost gives a Machine's InfraMachine the second owner that a new one has. With the Machine as its only owner,
// deleting that in the foreground would destroy the host at once, whatever the hook says.
func coOwnHost(ctx context.Context, e editor.Editor, o *inventory.Objects, m *clusterv1.Machine) error {
	ref := m.Spec.InfrastructureRef
	infra, err := e.Reader.GetForeign(ctx, schema.GroupVersionKind{Group: ref.APIGroup, Kind: ref.Kind}, m.Namespace, ref.Name)
	switch {
	case inventory.Absent(err):
		return nil
	case err != nil:
		return err
	case inventory.OwnedBy(infra, o.Etcd) || !isHostOf(o, infra, m):
		return nil
	}
	return e.Edit(ctx, infra, func() {
		infra.SetOwnerReferences(util.EnsureOwnerRef(infra.GetOwnerReferences(), inventory.OwnerRef(o.Etcd, etcdv1.GroupVersion.String(), inventory.EtcdClusterKind)))
	})
}

func isHostOf(o *inventory.Objects, infra, m metav1.Object) bool {
	return inventory.OwnedBy(infra, m) || infra.GetLabels()[etcdv1.EtcdClusterLabel] == o.Etcd.Name
}

// ownTemplate checks the template, and makes the Cluster an owner of it, so that clusterctl moves it.
// It tells of a failure once, though it is tried again every second.
func ownTemplate(ctx context.Context, e editor.Editor, events status.Events, o *inventory.Objects, last inventory.TemplateCheck) inventory.TemplateCheck {
	check, template := e.Reader.CheckTemplate(ctx, o, last)
	// A template that a fleet shares has a thousand owners, which an edit would copy and compare.
	if template == nil || inventory.OwnedBy(template, o.Cluster) {
		return check
	}
	err := e.Edit(ctx, template, func() {
		template.SetOwnerReferences(util.EnsureOwnerRef(template.GetOwnerReferences(), o.ClusterRef()))
	})
	if err == nil {
		return check
	}
	if !inventory.LostRace(err) && !last.Unowned {
		message := fmt.Sprintf("The %s %s cannot be given the Cluster as an owner, so clusterctl move would leave it behind: %v. That is tried again.",
			template.GetKind(), template.GetName(), err)
		ctrl.LoggerFrom(ctx).Info(message)
		events.Record(corev1.EventTypeWarning, "Validate", "", plan.NewNotice(plan.ReasonStepFailed, message))
	}
	return check.OwnerRefused(last, err)
}
