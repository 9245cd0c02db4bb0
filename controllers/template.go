package controllers

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// templateCheck remembers whether the infrastructure template is usable. Watching every provider's kinds
// would cost more than asking now and then.
type templateCheck struct {
	generation int64
	until      time.Time
	fault      plan.Notice
}

// checkTemplate also makes the Cluster an owner of the template, so that clusterctl moves it.
func (p *pass) checkTemplate(ctx context.Context) {
	now, last := time.Now(), p.memory.template
	if last.generation == p.etcd.Generation && now.Before(last.until) {
		return
	}
	ref := p.etcd.Spec.InfrastructureTemplate
	var remedy string
	template, err := p.getForeign(ctx, ref.GroupVersionKind(), p.etcd.Namespace, ref.Name)
	switch {
	case ref.Namespace != "" && ref.Namespace != p.etcd.Namespace:
		remedy = fmt.Sprintf("is in the namespace %s. Copy it to %s, and leave the namespace out", ref.Namespace, p.etcd.Namespace)
	case meta.IsNoMatchError(err):
		remedy = fmt.Sprintf("is of a kind that %s does not have. Install its provider, or correct apiVersion and kind", ref.APIVersion)
	case apierrors.IsNotFound(err):
		remedy = "does not exist. Create it, or correct the name"
	case apierrors.IsForbidden(err):
		remedy = "may not be read by the manager. Grant it get, create, patch and delete on that API group"
	case err == nil:
		err = p.edit(ctx, template, func() {
			template.SetOwnerReferences(util.EnsureOwnerRef(template.GetOwnerReferences(), p.clusterRef()))
		})
	}

	check := templateCheck{generation: p.etcd.Generation, until: now.Add(time.Second)}
	switch {
	case remedy != "":
		check.fault = notice(reasonTemplateUnusable, fmt.Sprintf("spec.infrastructureTemplate: %s %s %s.", ref.Kind, ref.Name, remedy))
	case err == nil:
		check.until = now.Add(5 * time.Minute)
	case last.generation == check.generation:
		check.fault = last.fault // a provider's webhook that is down must not stop the probes
	}
	p.memory.template = check
}

// getForeign reads another provider's object, in the preferred version if the given one is not served.
func (r *Reconciler) getForeign(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	mapper := r.Client.RESTMapper()
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		if mapping, err = mapper.RESTMapping(kind.GroupKind()); err != nil {
			return nil, err
		}
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(mapping.GroupVersionKind)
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
