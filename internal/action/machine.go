package action

import (
	"cmp"
	"context"
	"strings"

	"github.com/pkg/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/external"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// createMachine makes three objects of one name. The config comes first and names the template, so after a crash
// it is found as a leftover, and leads to the rest.
func (e *Executor) createMachine(ctx context.Context, step plan.Step) (err error) {
	o := e.Objects
	b, metadata := o.MachineSpec(), o.MachineMetadata()
	if step.Like != "" {
		if b, err = e.Editor.Reader.MachineSpecOf(ctx, o.Machine(step.Like)); err != nil {
			return err
		}
	}
	template, err := e.Editor.Reader.GetTemplate(ctx, o.Etcd.Namespace, b.Template)
	if err != nil {
		*e.Template = inventory.TemplateCheck{}
		return errors.WithMessage(err, "reading the infrastructure template")
	}
	// Cluster API makes the Machine the controller of the other two, and fails if they have one already.
	owner := inventory.OwnerRef(o.Etcd, etcdv1.GroupVersion.String(), inventory.EtcdClusterKind)
	shared := metav1.ObjectMeta{
		Namespace: o.Etcd.Namespace, Name: cmp.Or(step.Machine, newMachineName(o.Etcd.Name)),
		Labels: o.Labels(), OwnerReferences: []metav1.OwnerReference{owner},
		Annotations: map[string]string{
			etcdv1.RevisionAnnotation:     b.Revision(),
			etcdv1.HostRevisionAnnotation: b.HostRevision(),
			etcdv1.TemplateAnnotation:     inventory.FormatTemplate(b.Template),
		},
	}
	infra, err := external.GenerateTemplate(&external.GenerateTemplateInput{
		Template: template, TemplateRef: &b.Template, Namespace: shared.Namespace, Name: shared.Name, ClusterName: o.ClusterName,
		OwnerRef: &owner, Labels: inventory.Merged(metadata.Labels, shared.Labels), Annotations: metadata.Annotations,
	})
	if err != nil {
		return err
	}
	// The template's own content could name any kind.
	infra.SetGroupVersionKind(template.GroupVersionKind().GroupVersion().WithKind(strings.TrimSuffix(template.GetKind(), clusterv1.TemplateSuffix)))

	var exists bool
	if step.Machine != "" {
		earlier, err := e.Editor.Reader.GetForeign(ctx, infra.GroupVersionKind(), shared.Namespace, shared.Name)
		if client.IgnoreNotFound(err) != nil {
			return errors.WithMessagef(err, "reading its %s", infra.GetKind())
		}
		// With a host, the garbage collector has removed the sign that this leftover once had a Machine.
		if exists = err == nil; exists && (inventory.HasHost(earlier) || !o.LeftBehind(earlier, b.Template)) {
			return e.discardLeftover(ctx, step)
		}
	} else {
		config := &bootstrapv1.EtcdadmConfig{ObjectMeta: *shared.DeepCopy(), Spec: b.Config}
		if err := e.Editor.Create(ctx, config); err != nil {
			return errors.WithMessage(err, "creating its EtcdadmConfig")
		}
	}
	if !exists {
		if err := e.Editor.Create(ctx, infra); err != nil {
			return errors.WithMessagef(err, "creating its %s", infra.GetKind())
		}
	}
	machine := e.newMachine(shared, infra.GroupVersionKind())
	machine.Spec.FailureDomain, machine.Spec.Version = step.FailureDomain, e.Editor.Reader.KubernetesVersion(ctx, o)
	inventory.ApplyMetadata(machine, metadata)
	if aliases := o.AliasesFor(b); len(aliases) > 0 {
		machine.Annotations[etcdv1.StableEndpointsAnnotation] = strings.Join(aliases, ",")
	}
	e.Keyring.SealNew(machine)
	return e.Editor.Create(ctx, machine)
}

func (e *Executor) newMachine(shared metav1.ObjectMeta, infra schema.GroupVersionKind) *clusterv1.Machine {
	m := &clusterv1.Machine{ObjectMeta: shared, Spec: clusterv1.MachineSpec{
		ClusterName:       e.Objects.ClusterName,
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infra.Group, Kind: infra.Kind, Name: shared.Name},
		Bootstrap: clusterv1.Bootstrap{ConfigRef: clusterv1.ContractVersionedObjectReference{
			APIGroup: bootstrapv1.GroupVersion.Group, Kind: "EtcdadmConfig", Name: shared.Name,
		}},
		ReadinessGates: []clusterv1.MachineReadinessGate{{ConditionType: etcdv1.MachineMemberHealthyCondition}},
	}}
	m.OwnerReferences = []metav1.OwnerReference{e.Objects.ControllerRef()}
	// Cluster API would spend a reconcile, and so a second, on adding it. Until then the hook would hold nothing.
	m.Finalizers = []string{clusterv1.MachineFinalizer}
	m.Annotations[etcdv1.CreatedAtAnnotation] = inventory.Timestamp()
	protect(m)
	return m
}

// newMachineName is fit for a host name.
func newMachineName(etcdClusterName string) string {
	suffix := "-" + utilrand.String(5)
	base := strings.ReplaceAll(etcdClusterName, ".", "-")
	return base[:min(len(base), validation.DNS1123LabelMaxLength-len(suffix))] + suffix
}

func (e *Executor) discardLeftover(ctx context.Context, step plan.Step) error {
	o := e.Objects
	config := o.Configs[step.Machine]
	// A Machine that has only lost its label is not ours any more, but its host is not ours to destroy either.
	err := e.Editor.Reader.Live.Get(ctx, client.ObjectKeyFromObject(config), &clusterv1.Machine{})
	if !apierrors.IsNotFound(err) {
		return cmp.Or(err, errors.Errorf("the Machine exists, but lacks the label %s=%s; put that back", etcdv1.EtcdClusterLabel, o.Etcd.Name))
	}
	// Whoever made the config chose its name and this annotation, so they only say where to look.
	template, _ := inventory.ParseTemplate(config.Annotations[etcdv1.TemplateAnnotation])
	if kind, err := inventory.InfraKindOf(template); err == nil {
		infra, err := e.Editor.Reader.GetForeign(ctx, kind, config.Namespace, config.Name)
		if err == nil && o.LeftBehind(infra, template) {
			err = e.Editor.Discard(ctx, infra)
		}
		if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) && !errors.Is(err, inventory.ErrClusterScoped) {
			return err
		}
	}
	return e.Editor.Discard(ctx, config)
}

func (e *Executor) deleteMachine(ctx context.Context, step plan.Step) error {
	return e.Editor.Discard(ctx, e.Objects.Machine(step.Machine))
}
