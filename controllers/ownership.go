package controllers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// The manager has rights that those who write a spec or an annotation lack. So a name or a kind that comes from them
// never suffices to change or delete an object: it must lie in the cluster's namespace, and carry our mark.

var (
	errClusterScoped     = errors.New("the kind is cluster-scoped")
	errNoMachineTemplate = errors.New("the kind is no machine template")
)

// otherContracts end the names of the other kinds that Cluster API has templates for. No contract fixes a machine's.
var otherContracts = []string{"Cluster", "ControlPlane", "Config", "MachinePool", "Remediation"}

// infraKindOf is the kind of the InfraMachines that a template makes.
func infraKindOf(template corev1.ObjectReference) (schema.GroupVersionKind, error) {
	version := template.GroupVersionKind().GroupVersion()
	kind, isTemplate := strings.CutSuffix(template.Kind, clusterv1.TemplateSuffix)
	if !isTemplate || version.Group == "" || slices.ContainsFunc(otherContracts, func(end string) bool { return strings.HasSuffix(kind, end) }) {
		return schema.GroupVersionKind{}, errNoMachineTemplate
	}
	return version.WithKind(kind), nil
}

// namespacedKind returns the kind in a version that is served. For a cluster-scoped one a client would ignore the namespace.
func (r *Reconciler) namespacedKind(kind schema.GroupVersionKind) (schema.GroupVersionKind, error) {
	mapper := r.Client.RESTMapper()
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		if mapping, err = mapper.RESTMapping(kind.GroupKind()); err != nil {
			return kind, err
		}
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return kind, errors.WithMessage(errClusterScoped, kind.Kind)
	}
	return mapping.GroupVersionKind, nil
}

// marks is true if the object has this cluster's label or, failing any cluster's, has it as an owner.
func (o *objects) marks(object client.Object) bool {
	if name := object.GetLabels()[etcdv1.EtcdClusterLabel]; name != "" {
		return name == o.etcd.Name
	}
	return slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return refersTo(ref, o.etcd) })
}

// leftBehind is true for an InfraMachine that we made from this kind of template, and that no other Machine has.
func (o *objects) leftBehind(infra client.Object, template corev1.ObjectReference) bool {
	if owner := metav1.GetControllerOf(infra); owner != nil && (owner.Kind != "Machine" || owner.Name != infra.GetName()) {
		return false
	}
	cloned := infra.GetAnnotations()[clusterv1.TemplateClonedFromGroupKindAnnotation] == template.GroupVersionKind().GroupKind().String()
	return cloned && o.marks(infra) &&
		!slices.ContainsFunc(o.machines, func(m *clusterv1.Machine) bool { return m.Spec.InfrastructureRef.Name == infra.GetName() })
}

// sharedName is set if one of the Secrets is another Cluster's. The CA of "prod" has the name of what "prod-managed" trusts.
func (o *objects) sharedName() plan.Notice {
	for _, secret := range o.secrets.all() {
		other := secret.Labels[clusterv1.ClusterNameLabel]
		theirs := []string{caName(other), trustName(other), clientName(other), bootstrap.AgentCASecretName(other)}
		if other != o.clusterName && slices.Contains(theirs, secret.Name) {
			return notice(reasonInvalidCA, fmt.Sprintf("The Secret %s belongs to the Cluster %s, and %s needs one of that name too. "+
				"Give the newer Cluster another name, or another namespace.", secret.Name, other, o.clusterName))
		}
	}
	return plan.Notice{}
}
