package controllers

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/external"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// blueprint is what a Machine is made from.
type blueprint struct {
	template corev1.ObjectReference
	config   bootstrapv1.EtcdadmConfigSpec
	// stableEndpoints are sorted.
	stableEndpoints []string
}

func (o *objects) blueprint() blueprint {
	spec := &o.etcd.Spec
	return blueprint{template: spec.InfrastructureTemplate, config: spec.EtcdadmConfigSpec, stableEndpoints: slices.Sorted(slices.Values(spec.Network.StableEndpoints))}
}

// blueprintOf is what a running member was made from.
func (p *pass) blueprintOf(ctx context.Context, model *clusterv1.Machine) (blueprint, error) {
	template, known := parseTemplate(model.Annotations[etcdv1.TemplateAnnotation])
	config, err := get[bootstrapv1.EtcdadmConfig](ctx, p.APIReader, model.Namespace, model.Spec.Bootstrap.ConfigRef.Name)
	if !known || config == nil {
		return blueprint{}, cmp.Or(err, errors.Errorf("it is not known what %s was made from", model.Name))
	}
	return blueprint{template: template, config: config.Spec, stableEndpoints: aliasesOf(model)}, nil
}

// aliasesFor adds the stable endpoints that a client may still use, because they will lead to the new member too.
func (p *pass) aliasesFor(b blueprint) []string {
	aliases, inUse := slices.Clone(b.stableEndpoints), append(slices.Concat(p.record.Earlier...), p.record.Endpoints...)
	for _, m := range p.machines {
		aliases = append(aliases, slices.DeleteFunc(aliasesOf(m), func(alias string) bool { return p.unsealed(m) || !slices.Contains(inUse, alias) })...)
	}
	slices.Sort(aliases)
	return slices.Compact(aliases)
}

// createMachine makes three objects of one name. The config comes first and names the template, so after a crash
// it is found as a leftover, and leads to the rest.
func (p *pass) createMachine(ctx context.Context, step plan.Step) (err error) {
	b, metadata := p.blueprint(), p.machineMetadata()
	if step.Like != "" {
		if b, err = p.blueprintOf(ctx, p.machine(step.Like)); err != nil {
			return err
		}
	}
	template, err := p.getTemplate(ctx, b.template)
	if err != nil {
		p.memory.template = templateCheck{}
		return errors.WithMessage(err, "reading the infrastructure template")
	}
	// Cluster API makes the Machine the controller of the other two, and fails if they have one already.
	owner := ownerRef(p.etcd, etcdv1.GroupVersion.String(), etcdClusterKind)
	shared := metav1.ObjectMeta{
		Namespace: p.etcd.Namespace, Name: cmp.Or(step.Machine, newMachineName(p.etcd.Name)),
		Labels: p.labels(), OwnerReferences: []metav1.OwnerReference{owner},
		Annotations: map[string]string{
			etcdv1.RevisionAnnotation:     revision(b),
			etcdv1.HostRevisionAnnotation: hostRevision(b),
			etcdv1.TemplateAnnotation:     formatTemplate(b.template),
		},
	}
	infra, err := external.GenerateTemplate(&external.GenerateTemplateInput{
		Template: template, TemplateRef: &b.template, Namespace: shared.Namespace, Name: shared.Name, ClusterName: p.clusterName,
		OwnerRef: &owner, Labels: merged(metadata.Labels, shared.Labels), Annotations: metadata.Annotations,
	})
	if err != nil {
		return err
	}
	// The template's own content could name any kind.
	infra.SetGroupVersionKind(template.GroupVersionKind().GroupVersion().WithKind(strings.TrimSuffix(template.GetKind(), clusterv1.TemplateSuffix)))

	var exists bool
	if step.Machine != "" {
		earlier, err := p.getForeign(ctx, infra.GroupVersionKind(), shared.Namespace, shared.Name)
		if client.IgnoreNotFound(err) != nil {
			return errors.WithMessagef(err, "reading its %s", infra.GetKind())
		}
		// With a host, the garbage collector has removed the sign that this leftover once had a Machine.
		if exists = err == nil; exists && (hasHost(earlier) || !p.leftBehind(earlier, b.template)) {
			return p.discardLeftover(ctx, step.Machine)
		}
	} else {
		config := &bootstrapv1.EtcdadmConfig{ObjectMeta: *shared.DeepCopy(), Spec: b.config}
		if err := p.wrote(config, p.Client.Create(ctx, config)); err != nil {
			return errors.WithMessage(err, "creating its EtcdadmConfig")
		}
	}
	if !exists {
		if err := p.Client.Create(ctx, infra); err != nil {
			return errors.WithMessagef(err, "creating its %s", infra.GetKind())
		}
	}
	machine := p.newMachine(shared, infra.GroupVersionKind())
	machine.Spec.FailureDomain, machine.Spec.Version = step.FailureDomain, p.kubernetesVersion(ctx)
	applyMetadata(machine, metadata)
	if aliases := p.aliasesFor(b); len(aliases) > 0 {
		machine.Annotations[etcdv1.StableEndpointsAnnotation] = strings.Join(aliases, ",")
	}
	p.sealNew(machine)
	return p.wrote(machine, p.Client.Create(ctx, machine))
}

func hasHost(infra *unstructured.Unstructured) bool {
	providerID, _, _ := unstructured.NestedString(infra.Object, "spec", "providerID")
	addresses, _, _ := unstructured.NestedSlice(infra.Object, "status", "addresses")
	return providerID != "" || len(addresses) > 0
}

// machineMetadata is empty while the spec's is invalid, so that a repair can go on.
func (o *objects) machineMetadata() etcdv1.MachineMetadata {
	if checkMetadata(o.etcd.Spec.MachineTemplate.Metadata) != nil {
		return etcdv1.MachineMetadata{}
	}
	return o.etcd.Spec.MachineTemplate.Metadata
}

func (p *pass) newMachine(shared metav1.ObjectMeta, infra schema.GroupVersionKind) *clusterv1.Machine {
	m := &clusterv1.Machine{ObjectMeta: shared, Spec: clusterv1.MachineSpec{
		ClusterName:       p.clusterName,
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: infra.Group, Kind: infra.Kind, Name: shared.Name},
		Bootstrap: clusterv1.Bootstrap{ConfigRef: clusterv1.ContractVersionedObjectReference{
			APIGroup: bootstrapv1.GroupVersion.Group, Kind: "EtcdadmConfig", Name: shared.Name,
		}},
		ReadinessGates: []clusterv1.MachineReadinessGate{{ConditionType: etcdv1.MachineMemberHealthyCondition}},
	}}
	m.OwnerReferences = []metav1.OwnerReference{p.controllerRef()}
	// Cluster API would spend a reconcile, and so a second, on adding it. Until then the hook would hold nothing.
	m.Finalizers = []string{clusterv1.MachineFinalizer}
	m.Annotations[etcdv1.CreatedAtAnnotation] = timestamp()
	protect(m)
	return m
}

// newMachineName is fit for a host name.
func newMachineName(etcdClusterName string) string {
	suffix := "-" + rand.String(5)
	base := strings.ReplaceAll(etcdClusterName, ".", "-")
	return base[:min(len(base), validation.DNS1123LabelMaxLength-len(suffix))] + suffix
}

// kubernetesVersion is empty while no control plane tells it. Most providers do not need one.
func (p *pass) kubernetesVersion(ctx context.Context) string {
	if version := p.etcd.Spec.MachineTemplate.Version; version != "" {
		return "v" + strings.TrimPrefix(version, "v")
	}
	if ref := p.cluster.Spec.ControlPlaneRef; ref.IsDefined() {
		if controlPlane, err := p.getForeign(ctx, schema.GroupVersionKind{Group: ref.APIGroup, Kind: ref.Kind}, p.etcd.Namespace, ref.Name); err == nil {
			version, _, _ := unstructured.NestedString(controlPlane.Object, "spec", "version")
			return version
		}
	}
	return p.cluster.Spec.Topology.Version
}

func (p *pass) discardLeftover(ctx context.Context, name string) error {
	config := p.configs[name]
	// A Machine that has only lost its label is not ours any more, but its host is not ours to destroy either.
	err := p.APIReader.Get(ctx, client.ObjectKeyFromObject(config), &clusterv1.Machine{})
	if !apierrors.IsNotFound(err) {
		return cmp.Or(err, errors.Errorf("the Machine exists, but lacks the label %s=%s; put that back", etcdv1.EtcdClusterLabel, p.etcd.Name))
	}
	// Whoever made the config chose its name and this annotation, so they only say where to look.
	template, _ := parseTemplate(config.Annotations[etcdv1.TemplateAnnotation])
	if kind, err := infraKindOf(template); err == nil {
		infra, err := p.getForeign(ctx, kind, config.Namespace, name)
		if err == nil && p.leftBehind(infra, template) {
			err = p.discard(ctx, infra)
		}
		if client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) && !errors.Is(err, errClusterScoped) {
			return err
		}
	}
	return p.discard(ctx, config)
}
