package inventory

import (
	"context"
	"maps"
	"slices"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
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
			Used: metav1.GetControllerOf(config) != nil || r.mayHaveHost(ctx, o, config),
		})
	}
	return leftovers
}

// mayHaveHost looks for the InfraMachine that the config names, and for the one that the spec would take for it.
// One that cannot be read may have a host.
func (r Reader) mayHaveHost(ctx context.Context, o *Objects, config *bootstrapv1.EtcdadmConfig) bool {
	named, _ := ParseTemplate(config.Annotations[etcdv1.TemplateAnnotation])
	templates := slices.CompactFunc([]corev1.ObjectReference{named, o.Etcd.Spec.InfrastructureTemplate}, func(a, b corev1.ObjectReference) bool {
		return a.GroupVersionKind() == b.GroupVersionKind()
	})
	return slices.ContainsFunc(templates, func(template corev1.ObjectReference) bool {
		kind, err := InfraKindOf(template)
		if err != nil {
			return false
		}
		infra, err := r.GetForeign(ctx, kind, config.Namespace, config.Name)
		return !Absent(err) && (err != nil || !o.Unused(infra, template))
	})
}

// Absent is true for an error of GetForeign that shows that there is no such object in the namespace.
func Absent(err error) bool {
	return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) || errors.Is(err, errClusterScoped)
}

// Unused is true for an InfraMachine that we made from this kind of template, and that has never had a Machine.
func (o *Objects) Unused(infra *unstructured.Unstructured, template corev1.ObjectReference) bool {
	return !hasHost(infra) && o.LeftBehind(infra, template)
}
