package recovery

import (
	"fmt"
	"strings"

	"github.com/pkg/errors"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/objects"
)

// fresh returns a copy without all that tied it to the object that is gone.
func fresh(item Item) *unstructured.Unstructured {
	o := item.Object.DeepCopy()
	remove := func(path ...string) { unstructured.RemoveNestedField(o.Object, path...) }
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "selfLink", "ownerReferences"} {
		remove("metadata", field)
	}
	manualSelector, _, _ := unstructured.NestedBool(o.Object, "spec", "manualSelector")
	switch k := item.Key; {
	case k.Is("pods"):
		remove("spec", "nodeName")
		remove("spec", "ephemeralContainers")
	case k.Is("jobs") && !manualSelector:
		remove("spec", "selector")
		for _, label := range []string{"controller-uid", batchv1.ControllerUidLabel} {
			remove("metadata", "labels", label)
			remove("spec", "template", "metadata", "labels", label)
		}
	case k.Is("persistentvolumes"):
		remove("spec", "claimRef", "uid")
		remove("spec", "claimRef", "resourceVersion")
	case k.Is("persistentvolumeclaims"):
		remove("metadata", "annotations", "pv.kubernetes.io/bind-completed")
		remove("metadata", "annotations", "pv.kubernetes.io/bound-by-controller")
	case k.Is("secrets") && text(o, "type") == string(corev1.SecretTypeServiceAccountToken):
		remove("metadata", "annotations", corev1.ServiceAccountUIDKey)
		remove("data")
	}
	return o
}

// givenByTheCluster are the fields that cannot change once an object has them.
var givenByTheCluster = map[string][][]string{
	"pods":                   {{"spec", "nodeName"}, {"spec", "ephemeralContainers"}},
	"jobs":                   {{"spec", "selector"}, {"spec", "template", "metadata", "labels"}},
	"services":               {{"spec", "clusterIP"}, {"spec", "clusterIPs"}, {"spec", "healthCheckNodePort"}},
	"persistentvolumeclaims": {{"spec", "volumeName"}},
}

// inPlaceOf returns a copy of a fresh object that can replace the live one. It keeps that one's finalizers.
func inPlaceOf(key objects.Key, object, live *unstructured.Unstructured) *unstructured.Unstructured {
	o := object.DeepCopy()
	for _, path := range givenByTheCluster[key.Type()] {
		if value, found, _ := unstructured.NestedFieldNoCopy(live.Object, path...); found {
			_ = unstructured.SetNestedField(o.Object, value, path...) // Both are of one kind.
		}
	}
	o.SetResourceVersion(live.GetResourceVersion())
	o.SetFinalizers(live.GetFinalizers())
	return o
}

// releaseRefused lets the API server choose the addresses or the node ports of a Service, if it has refused those.
// It is false if there is nothing more to give up.
func releaseRefused(service *unstructured.Unstructured, err error) (released bool) {
	var refusal *apierrors.StatusError
	if !errors.As(err, &refusal) || refusal.ErrStatus.Details == nil {
		return false
	}
	release := func(fields map[string]any, names ...string) {
		for _, name := range names {
			released = released || fields[name] != nil
			delete(fields, name)
		}
	}
	spec, _ := service.Object["spec"].(map[string]any)
	ports, _ := spec["ports"].([]any)
	for _, cause := range refusal.ErrStatus.Details.Causes {
		switch {
		case strings.HasPrefix(cause.Field, "spec.clusterIP") && spec["clusterIP"] != corev1.ClusterIPNone:
			release(spec, "clusterIP", "clusterIPs")
		case cause.Field == "spec.healthCheckNodePort":
			release(spec, "healthCheckNodePort")
		}
		for i, port := range ports {
			if fields, _ := port.(map[string]any); cause.Field == fmt.Sprintf("spec.ports[%d].nodePort", i) {
				release(fields, "nodePort")
			}
		}
	}
	return released
}
