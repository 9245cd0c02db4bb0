// Package recovery puts objects of a backup back through a Kubernetes API server.
package recovery

import (
	"cmp"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/objects"
)

// Role is why an object is among those to recover.
type Role int

// The roles.
const (
	// Selected is left out if putting it back would do harm, or no good.
	Selected Role = iota
	// Named is never left out.
	Named
	// Needed is the Namespace or the CustomResourceDefinition of another. It is only made if it is missing.
	Needed
)

// Item is an object as the backup has it.
type Item struct {
	Key    objects.Key
	Role   Role
	Object *unstructured.Unstructured
}

// stages lists what others need first. What acts on others comes late: workloads find their settings, an operator finds
// what it had made and does not make it anew, and no quota or webhook refuses what was there before it.
var stages = [][]string{
	{"customresourcedefinitions.apiextensions.k8s.io"},
	{"namespaces"},
	{"priorityclasses", "runtimeclasses", "storageclasses", "ingressclasses", "persistentvolumes", "clusterroles", "roles", "networkpolicies"},
	{"serviceaccounts"},
	{"secrets", "configmaps", "clusterrolebindings", "rolebindings", "persistentvolumeclaims", "services"},
	{otherBuiltIn, "limitranges"},
	{"pods", "replicasets", "replicationcontrollers", "deployments", "statefulsets", "daemonsets", "jobs", "cronjobs"},
	{custom},
	{"resourcequotas", "apiservices.apiregistration.k8s.io", "mutatingwebhookconfigurations", "validatingwebhookconfigurations",
		"mutatingadmissionpolicybindings", "validatingadmissionpolicybindings"},
}

const otherBuiltIn, custom = "(built in)", "(custom)"

func stageOf(k objects.Key) int {
	find := func(name string) int {
		return slices.IndexFunc(stages, func(stage []string) bool { return slices.Contains(stage, name) })
	}
	switch stage := find(k.Type()); {
	case stage >= 0:
		return stage
	case k.Group == "":
		return find(otherBuiltIn)
	}
	return find(custom)
}

// order sorts by stage, and within one puts what is owned before its owner.
func (r *Recovery) order(items []Item) {
	depths := map[objects.Key]int{}
	for _, item := range items {
		const deepest = 16 // Owners may form a ring.
		for object := item.Object; object != nil && len(object.GetOwnerReferences()) > 0 && depths[item.Key] < deepest; depths[item.Key]++ {
			object = r.byUID[object.GetOwnerReferences()[0].UID].Object
		}
	}
	slices.SortFunc(items, func(a, b Item) int {
		return cmp.Or(stageOf(a.Key)-stageOf(b.Key), depths[b.Key]-depths[a.Key], a.Key.Compare(b.Key))
	})
}

// reasonToSkip is empty for an object that is to be put back.
func (r *Recovery) reasonToSkip(item Item) string {
	k, o := item.Key, item.Object
	service := r.items[objects.Key{Resource: "services", Namespace: k.Namespace, Name: k.Name}]
	switch derived := slices.ContainsFunc([]string{"pods", "replicasets", "controllerrevisions", "endpointslices", "jobs"}, k.Is); {
	case item.Role != Selected:
		return ""
	case o.GetDeletionTimestamp() != nil:
		return "it was being deleted"
	case k.Is("events"):
		return "events are not recovered"
	case finished(item):
		return "it had finished, and would run again"
	case derived && madeByKubernetes(o), k.Is("endpoints") && service.Object != nil && has(service.Object, "spec", "selector"),
		k.Is("configmaps") && k.Name == "kube-root-ca.crt":
		return "its controller makes it again"
	case !k.Is("pods") && slices.ContainsFunc(o.GetOwnerReferences(), r.isSkippedPod):
		return "it was its Pod's"
	}
	return ""
}

func (r *Recovery) isSkippedPod(ref metav1.OwnerReference) bool {
	owner := r.byUID[ref.UID]
	return owner.Key.Is("pods") && r.reasonToSkip(owner) != ""
}

func madeByKubernetes(o *unstructured.Unstructured) bool {
	owner := metav1.GetControllerOf(o)
	return owner != nil && !strings.Contains(owner.APIVersion, ".")
}

func has(o *unstructured.Unstructured, path ...string) bool {
	_, found, _ := unstructured.NestedFieldNoCopy(o.Object, path...)
	return found
}

func text(o *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(o.Object, path...)
	return value
}

func hasCondition(o *unstructured.Unstructured, kinds ...string) bool {
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
	for _, c := range conditions {
		if fields, _ := c.(map[string]any); fields["status"] == "True" && slices.ContainsFunc(kinds, func(kind string) bool { return fields["type"] == kind }) {
			return true
		}
	}
	return false
}

func finished(item Item) bool {
	phase := corev1.PodPhase(text(item.Object, "status", "phase"))
	return item.Key.Is("jobs") && hasCondition(item.Object, string(batchv1.JobComplete), string(batchv1.JobFailed)) ||
		item.Key.Is("pods") && (phase == corev1.PodSucceeded || phase == corev1.PodFailed)
}
