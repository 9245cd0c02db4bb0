package inventory

import (
	"maps"
	"slices"
	"strings"

	"github.com/pkg/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// ApplyMetadata brings machineTemplate.metadata onto a Machine, and takes off what has left it.
func ApplyMetadata(m *clusterv1.Machine, metadata etcdv1.MachineMetadata) {
	for key := range strings.SplitSeq(m.Annotations[etcdv1.TemplateKeysAnnotation], ",") {
		switch kind, key, _ := strings.Cut(key, ":"); {
		case reserved(key):
			// The list is not sealed, and must not have us remove what is.
		case kind == "label":
			delete(m.Labels, key)
		default:
			delete(m.Annotations, key)
		}
	}
	delete(m.Annotations, etcdv1.TemplateKeysAnnotation)

	var keys []string
	for key, value := range metadata.Labels {
		metav1.SetMetaDataLabel(&m.ObjectMeta, key, value)
		keys = append(keys, "label:"+key)
	}
	for key, value := range metadata.Annotations {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, key, value)
		keys = append(keys, "annotation:"+key)
	}
	if slices.Sort(keys); len(keys) > 0 {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.TemplateKeysAnnotation, strings.Join(keys, ","))
	}
}

// reservedKeys would change what a Machine is to us or to Cluster API.
var reservedKeys = []string{
	etcdv1.EtcdClusterLabel, etcdv1.EtcdReadyLabel, etcdv1.MemberHookAnnotation,
	clusterv1.ClusterNameLabel, clusterv1.MachineControlPlaneLabel, clusterv1.MachinePoolNameLabel,
	clusterv1.RemediateMachineAnnotation, clusterv1.MachineSkipRemediationAnnotation,
}

func reserved(key string) bool {
	return slices.Contains(reservedKeys, key) || strings.HasPrefix(key, etcdv1.GroupVersion.Group+"/")
}

func checkMetadata(metadata etcdv1.MachineMetadata) error {
	path := field.NewPath("spec", "machineTemplate", "metadata")
	faults := slices.Concat(
		metavalidation.ValidateLabels(metadata.Labels, path.Child("labels")),
		apivalidation.ValidateAnnotations(metadata.Annotations, path.Child("annotations")))
	for key := range Merged(metadata.Labels, metadata.Annotations) {
		if reserved(key) {
			faults = append(faults, field.Forbidden(path.Key(key), "the provider decides on this key; remove it"))
		}
	}
	if len(faults) == 0 {
		return nil
	}
	// The same fault each time, whatever the order of the maps.
	return errors.WithStack(slices.MinFunc(faults, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) }))
}

// MachineMetadata is empty while the spec's is invalid, so that a repair can go on.
func (o *Objects) MachineMetadata() etcdv1.MachineMetadata {
	if checkMetadata(o.Etcd.Spec.MachineTemplate.Metadata) != nil {
		return etcdv1.MachineMetadata{}
	}
	return o.Etcd.Spec.MachineTemplate.Metadata
}

// MetadataValid is true if machineTemplate.metadata may be put on Machines.
func (o *Objects) MetadataValid() bool {
	return checkMetadata(o.Etcd.Spec.MachineTemplate.Metadata) == nil
}

// AddLabels keeps the labels that the object has.
func AddLabels(object client.Object, labels map[string]string) {
	object.SetLabels(Merged(object.GetLabels(), labels))
}

// Merged returns a new map in which later values win.
func Merged(all ...map[string]string) map[string]string {
	result := map[string]string{}
	for _, m := range all {
		maps.Copy(result, m)
	}
	return result
}
