package action

import (
	"cmp"
	"context"
	"strings"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	spec := o.MachineSpec()
	if step.Like != "" {
		if spec, err = e.Editor.Reader.MachineSpecOf(ctx, o.Machine(step.Like)); err != nil {
			return err
		}
	}
	shared := metav1.ObjectMeta{
		Namespace: o.Etcd.Namespace, Name: cmp.Or(step.Machine, newMachineName(o.Etcd.Name)), Labels: o.Labels(),
		// Cluster API makes the Machine the controller of the other two, and fails if they have one already.
		OwnerReferences: []metav1.OwnerReference{inventory.OwnerRef(o.Etcd, etcdv1.GroupVersion.String(), inventory.EtcdClusterKind)},
		Annotations: map[string]string{
			etcdv1.RevisionAnnotation:     spec.Revision(),
			etcdv1.HostRevisionAnnotation: spec.HostRevision(),
			etcdv1.TemplateAnnotation:     inventory.FormatTemplate(spec.Template),
		},
	}
	infra, err := e.newInfraMachine(ctx, spec.Template, shared)
	if err != nil {
		return err
	}

	var exists bool
	if step.Machine != "" {
		exists, err = e.recheckLeftover(ctx, infra, spec.Template)
	} else {
		config := &bootstrapv1.EtcdadmConfig{ObjectMeta: *shared.DeepCopy(), Spec: spec.Config}
		err = errors.WithMessage(e.Editor.Create(ctx, config), "creating its EtcdadmConfig")
	}
	if err == nil && !exists {
		err = errors.WithMessagef(e.Editor.Create(ctx, infra), "creating its %s", infra.GetKind())
	}
	if err != nil {
		return err
	}

	machine := e.newMachine(shared, infra.GroupVersionKind())
	machine.Spec.FailureDomain, machine.Spec.Version = step.FailureDomain, e.Editor.Reader.KubernetesVersion(ctx, o)
	inventory.ApplyMetadata(machine, o.MachineMetadata())
	if step.Spare {
		machine.Labels[etcdv1.SpareLabel] = "true"
	}
	if aliases := e.View.AliasesFor(spec.StableEndpoints); len(aliases) > 0 {
		machine.Annotations[etcdv1.StableEndpointsAnnotation] = strings.Join(aliases, ",")
	}
	e.Keyring.SealNew(machine)
	return e.Editor.Create(ctx, machine)
}

func (e *Executor) newInfraMachine(ctx context.Context, ref corev1.ObjectReference, shared metav1.ObjectMeta) (*unstructured.Unstructured, error) {
	template, err := e.Editor.Reader.GetTemplate(ctx, shared.Namespace, ref)
	if err != nil {
		*e.Template = inventory.TemplateCheck{}
		return nil, errors.WithMessage(err, "reading the infrastructure template")
	}
	metadata := e.Objects.MachineMetadata()
	infra, err := external.GenerateTemplate(&external.GenerateTemplateInput{
		Template: template, TemplateRef: &ref, Namespace: shared.Namespace, Name: shared.Name, ClusterName: e.Objects.ClusterName,
		OwnerRef: &shared.OwnerReferences[0], Labels: inventory.Merged(metadata.Labels, shared.Labels), Annotations: metadata.Annotations,
	})
	if err != nil {
		return nil, err
	}
	// The template's own content could name any kind.
	kind := strings.TrimSuffix(template.GetKind(), clusterv1.TemplateSuffix)
	infra.SetGroupVersionKind(template.GroupVersionKind().GroupVersion().WithKind(kind))
	return infra, nil
}

// recheckLeftover tells whether the leftover has its InfraMachine already. It fails unless that can be taken as new.
func (e *Executor) recheckLeftover(ctx context.Context, infra *unstructured.Unstructured, template corev1.ObjectReference) (exists bool, err error) {
	earlier, err := e.Editor.Reader.GetForeign(ctx, infra.GroupVersionKind(), infra.GetNamespace(), infra.GetName())
	if err != nil {
		return false, errors.WithMessagef(client.IgnoreNotFound(err), "reading its %s", infra.GetKind())
	}
	if !e.Objects.Unused(earlier, template) {
		return true, errors.Errorf("the %s %s has been in use", infra.GetKind(), infra.GetName())
	}
	return true, nil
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

// discardLeftover deletes each piece only as it was read: a request may arrive after a new Machine has taken it up.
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
			err = e.Editor.DiscardUnchanged(ctx, infra)
		}
		if err != nil && !inventory.Absent(err) {
			return err
		}
	}
	return e.Editor.DiscardUnchanged(ctx, config)
}

func (e *Executor) deleteMachine(ctx context.Context, step plan.Step) error {
	return e.Editor.Discard(ctx, e.Objects.Machine(step.Machine))
}
