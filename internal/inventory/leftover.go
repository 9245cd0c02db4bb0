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
		leftover := plan.Leftover{Name: name, Revision: config.Annotations[etcdv1.RevisionAnnotation], Used: metav1.GetControllerOf(config) != nil}
		if !leftover.Used {
			// The garbage collector removes the controller, which is the only other sign that there was a Machine.
			leftover.Used, leftover.Unread = r.hasUsedInfraMachine(ctx, o, config)
		}
		leftovers = append(leftovers, leftover)
	}
	return leftovers
}

// hasUsedInfraMachine looks for the one that the config names, and for the one that the spec would take for it.
func (r Reader) hasUsedInfraMachine(ctx context.Context, o *Objects, config *bootstrapv1.EtcdadmConfig) (used, unread bool) {
	named, _ := ParseTemplate(config.Annotations[etcdv1.TemplateAnnotation])
	templates := slices.CompactFunc([]corev1.ObjectReference{named, o.Etcd.Spec.InfrastructureTemplate}, func(a, b corev1.ObjectReference) bool {
		return a.GroupVersionKind() == b.GroupVersionKind()
	})
	for _, template := range templates {
		kind, err := InfraKindOf(template)
		if err != nil {
			continue
		}
		if infra, err := r.GetForeign(ctx, kind, config.Namespace, config.Name); err == nil {
			used = used || !o.Unused(infra, template)
		} else if !Absent(err) {
			unread = true
		}
	}
	return used, unread
}

// Absent is true for an error of GetForeign that shows that there is no such object in the namespace.
func Absent(err error) bool {
	return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) || errors.Is(err, errClusterScoped)
}

// Unused is true for an InfraMachine that we made from this kind of template, and that has never had a Machine.
func (o *Objects) Unused(infra *unstructured.Unstructured, template corev1.ObjectReference) bool {
	return !hasHost(infra) && o.LeftBehind(infra, template)
}
