package inventory

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// TemplateCheck remembers whether the infrastructure template is usable. Watching every provider's kinds
// would cost more than asking now and then.
type TemplateCheck struct {
	generation int64
	until      time.Time
	Fault      plan.Notice
	// Warning is a fault that holds nothing up.
	Warning plan.Notice
	// Unowned is true while the template cannot be given its owner, without which clusterctl leaves it behind.
	Unowned bool
}

// templateRetry is how long a check counts that found anything amiss, and templateLife one that did not.
const (
	templateRetry = time.Second
	templateLife  = 5 * time.Minute
)

const nodeReuseRemedy = "has spec.nodeReuse, with which Metal3 cannot delete a Machine that has no MachineSet or control plane. Set it to false"

// CheckTemplate returns last while that still counts. Otherwise it also returns the template, if that is usable.
func (r Reader) CheckTemplate(ctx context.Context, o *Objects, last TemplateCheck) (TemplateCheck, *unstructured.Unstructured) {
	now := time.Now()
	if last.generation == o.Etcd.Generation && now.Before(last.until) {
		return last, nil
	}
	ref := o.Etcd.Spec.InfrastructureTemplate
	var remedy string
	template, err := r.GetTemplate(ctx, o.Etcd.Namespace, ref)
	check := TemplateCheck{generation: o.Etcd.Generation, until: now.Add(templateRetry), Unowned: err != nil && last.Unowned}
	switch {
	case ref.Namespace != "" && ref.Namespace != o.Etcd.Namespace:
		remedy = fmt.Sprintf("is in the namespace %s. Copy it to %s, and leave the namespace out", ref.Namespace, o.Etcd.Namespace)
	case errors.Is(err, errNoMachineTemplate):
		remedy = "is no machine template. Name one, such as a VSphereMachineTemplate"
	case errors.Is(err, errClusterScoped):
		remedy = "is cluster-scoped, or makes objects that are. Name a machine template of this namespace"
	case meta.IsNoMatchError(err):
		remedy = fmt.Sprintf("is of a kind that %s does not have. Install its provider, or correct apiVersion and kind", ref.APIVersion)
	case apierrors.IsNotFound(err):
		remedy = "does not exist. Create it, or correct the name"
	case apierrors.IsForbidden(err):
		remedy = "may not be read by the manager. Grant it get, create, patch and delete on that API group"
	case err == nil && reusesNodes(template) && !o.dependsOn(ref):
		remedy = nodeReuseRemedy
	case err != nil:
		log.FromContext(ctx).Error(err, "Cannot read the infrastructure template", ref.Kind, ref.Name)
	}

	switch {
	case remedy != "":
		check.Fault = unusableTemplate(ref, remedy)
	case err == nil && reusesNodes(template):
		check.Warning = plan.NewNotice(plan.ReasonNodeReuse, unusableTemplate(ref, nodeReuseRemedy).Message)
	case err == nil:
		check.until = now.Add(templateLife)
	case last.generation == check.generation:
		check.Fault, check.Warning = last.Fault, last.Warning // a provider's webhook that is down must not stop the probes
	}
	if remedy != "" || err != nil {
		return check, nil
	}
	return check, template
}

// OwnerRefused is the check once the template could not be given its owner. A lost race alone does not count against it.
func (c TemplateCheck) OwnerRefused(last TemplateCheck, err error) TemplateCheck {
	c.until, c.Unowned = time.Now().Add(templateRetry), last.Unowned || !LostRace(err)
	return c
}

// GetTemplate reads a machine template whose machines lie in its own namespace.
func (r Reader) GetTemplate(ctx context.Context, namespace string, ref corev1.ObjectReference) (*unstructured.Unstructured, error) {
	kind, err := InfraKindOf(ref)
	if err != nil {
		return nil, err
	}
	template, err := r.GetForeign(ctx, ref.GroupVersionKind(), namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	if _, err := r.namespacedKind(kind); errors.Is(err, errClusterScoped) {
		return nil, err
	}
	return template, nil
}

func unusableTemplate(ref corev1.ObjectReference, remedy string) plan.Notice {
	return plan.NewNotice(reasonTemplateUnusable, fmt.Sprintf("spec.infrastructureTemplate: %s %s %s.", ref.Kind, ref.Name, remedy))
}

func reusesNodes(template *unstructured.Unstructured) bool {
	reuse, _, _ := unstructured.NestedBool(template.Object, "spec", "nodeReuse")
	return reuse && template.GetKind() == "Metal3MachineTemplate"
}

// dependsOn is true if refusing the template could hold up a cluster that already runs on it.
func (o *Objects) dependsOn(template corev1.ObjectReference) bool {
	return o.Record.Restore.Name != "" || slices.ContainsFunc(o.Machines, func(m *clusterv1.Machine) bool {
		from, known := ParseTemplate(m.Annotations[etcdv1.TemplateAnnotation])
		return !known || (from.Kind == template.Kind && from.Name == template.Name)
	})
}

// FormatTemplate is the value of the template annotation.
func FormatTemplate(ref corev1.ObjectReference) string {
	return ref.APIVersion + "/" + ref.Kind + "/" + ref.Name
}

// ParseTemplate reads that.
func ParseTemplate(text string) (ref corev1.ObjectReference, ok bool) {
	parts := strings.Split(text, "/")
	if len(parts) != 4 {
		return ref, false
	}
	return corev1.ObjectReference{APIVersion: parts[0] + "/" + parts[1], Kind: parts[2], Name: parts[3]}, true
}
