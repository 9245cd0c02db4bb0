package inventory

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// readLeftovers finds the configs that we made, and that have no Machine.
func (r Reader) readLeftovers(ctx context.Context, o *Objects) []plan.Leftover {
	var leftovers []plan.Leftover
	for _, name := range slices.Sorted(maps.Keys(o.Configs)) {
		config := o.Configs[name]
		inUse := slices.Contains(o.foreign, name) ||
			slices.ContainsFunc(o.Machines, func(m *clusterv1.Machine) bool { return o.ConfigOf(m) == config })
		if inUse || !config.DeletionTimestamp.IsZero() || !Annotated(config, etcdv1.TemplateAnnotation) {
			continue
		}
		leftovers = append(leftovers, plan.Leftover{
			Name: name, Revision: config.Annotations[etcdv1.RevisionAnnotation],
			// The garbage collector removes the controller, which is the only other sign that there was a Machine.
			Used: metav1.GetControllerOf(config) != nil || r.hasUsedInfraMachine(ctx, o, name),
		})
	}
	return leftovers
}

// hasUsedInfraMachine is false if that cannot be read. The step that would use it reads it again.
func (r Reader) hasUsedInfraMachine(ctx context.Context, o *Objects, name string) bool {
	template := o.Etcd.Spec.InfrastructureTemplate
	kind, err := InfraKindOf(template)
	if err != nil {
		return false
	}
	infra, err := r.GetForeign(ctx, kind, o.Etcd.Namespace, name)
	return err == nil && !o.Unused(infra, template)
}

// Unused is true for an InfraMachine that we made from this kind of template, and that has never had a Machine.
func (o *Objects) Unused(infra *unstructured.Unstructured, template corev1.ObjectReference) bool {
	return !hasHost(infra) && o.LeftBehind(infra, template)
}
