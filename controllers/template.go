package controllers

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
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// templateCheck remembers whether the infrastructure template is usable. Watching every provider's kinds
// would cost more than asking now and then.
type templateCheck struct {
	generation int64
	until      time.Time
	fault      plan.Notice
	// warning is a fault that holds nothing up.
	warning plan.Notice
	// unowned is true while the template cannot be given its owner, without which clusterctl leaves it behind.
	unowned bool
}

const nodeReuseRemedy = "has spec.nodeReuse, with which Metal3 cannot delete a Machine that has no MachineSet or control plane. Set it to false"

// checkTemplate also makes the Cluster an owner of the template, so that clusterctl moves it.
func (p *pass) checkTemplate(ctx context.Context) {
	now, last := time.Now(), p.memory.template
	if last.generation == p.etcd.Generation && now.Before(last.until) {
		return
	}
	ref := p.etcd.Spec.InfrastructureTemplate
	var remedy string
	template, err := p.getTemplate(ctx, ref)
	check := templateCheck{generation: p.etcd.Generation, until: now.Add(time.Second), unowned: err != nil && last.unowned}
	switch {
	case ref.Namespace != "" && ref.Namespace != p.etcd.Namespace:
		remedy = fmt.Sprintf("is in the namespace %s. Copy it to %s, and leave the namespace out", ref.Namespace, p.etcd.Namespace)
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
	case err == nil && reusesNodes(template) && !p.dependsOn(ref):
		remedy = nodeReuseRemedy
	case err == nil:
		err = p.ownTemplate(ctx, template)
		check.unowned = err != nil && (last.unowned || !lostRace(err))
	default:
		ctrl.LoggerFrom(ctx).Error(err, "Cannot read the infrastructure template", ref.Kind, ref.Name)
	}

	switch {
	case remedy != "":
		check.fault = unusableTemplate(ref, remedy)
	case err == nil && reusesNodes(template):
		check.warning = notice(plan.ReasonNodeReuse, unusableTemplate(ref, nodeReuseRemedy).Message)
	case err == nil:
		check.until = now.Add(5 * time.Minute)
	case last.generation == check.generation:
		check.fault, check.warning = last.fault, last.warning // a provider's webhook that is down must not stop the probes
	}
	p.memory.template = check
}

// ownTemplate tells of a failure once, though it is tried again every second.
func (p *pass) ownTemplate(ctx context.Context, template *unstructured.Unstructured) error {
	err := p.edit(ctx, template, func() {
		template.SetOwnerReferences(util.EnsureOwnerRef(template.GetOwnerReferences(), p.clusterRef()))
	})
	if err != nil && !lostRace(err) && !p.memory.template.unowned {
		message := fmt.Sprintf("The %s %s cannot be given the Cluster as an owner, so clusterctl move would leave it behind: %v. That is tried again.",
			template.GetKind(), template.GetName(), err)
		ctrl.LoggerFrom(ctx).Info(message)
		p.event(corev1.EventTypeWarning, "Validate", "", notice(plan.ReasonStepFailed, message))
	}
	return err
}

// getTemplate reads a machine template whose machines lie in its own namespace.
func (p *pass) getTemplate(ctx context.Context, ref corev1.ObjectReference) (*unstructured.Unstructured, error) {
	kind, err := infraKindOf(ref)
	if err != nil {
		return nil, err
	}
	template, err := p.getForeign(ctx, ref.GroupVersionKind(), p.etcd.Namespace, ref.Name)
	if err != nil {
		return nil, err
	}
	if _, err := p.namespacedKind(kind); errors.Is(err, errClusterScoped) {
		return nil, err
	}
	return template, nil
}

func unusableTemplate(ref corev1.ObjectReference, remedy string) plan.Notice {
	return notice(reasonTemplateUnusable, fmt.Sprintf("spec.infrastructureTemplate: %s %s %s.", ref.Kind, ref.Name, remedy))
}

func reusesNodes(template *unstructured.Unstructured) bool {
	reuse, _, _ := unstructured.NestedBool(template.Object, "spec", "nodeReuse")
	return reuse && template.GetKind() == "Metal3MachineTemplate"
}

// dependsOn is true if refusing the template could hold up a cluster that already runs on it.
func (o *objects) dependsOn(template corev1.ObjectReference) bool {
	return o.record.Restore.Name != "" || slices.ContainsFunc(o.machines, func(m *clusterv1.Machine) bool {
		from, known := parseTemplate(m.Annotations[etcdv1.TemplateAnnotation])
		return !known || (from.Kind == template.Kind && from.Name == template.Name)
	})
}

// getForeign reads another provider's object, in the preferred version if the given one is not served.
func (r *Reconciler) getForeign(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	kind, err := r.namespacedKind(kind)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object, r.APIReader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
}

func formatTemplate(ref corev1.ObjectReference) string {
	return ref.APIVersion + "/" + ref.Kind + "/" + ref.Name
}

func parseTemplate(text string) (ref corev1.ObjectReference, ok bool) {
	parts := strings.Split(text, "/")
	if len(parts) != 4 {
		return ref, false
	}
	return corev1.ObjectReference{APIVersion: parts[0] + "/" + parts[1], Kind: parts[2], Name: parts[3]}, true
}
