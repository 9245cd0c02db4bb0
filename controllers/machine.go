package controllers

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func annotated(object client.Object, key string) bool {
	_, set := object.GetAnnotations()[key]
	return set
}

func isReady(m *clusterv1.Machine) bool { return m.Labels[etcdv1.EtcdReadyLabel] == "true" }

func aliasesOf(m *clusterv1.Machine) []string {
	return splitList(m.Annotations[etcdv1.StableEndpointsAnnotation])
}

// leavingSince is zero for a Machine that stays.
func leavingSince(m *clusterv1.Machine) time.Time {
	if annotated(m, etcdv1.ReleasedAnnotation) {
		return annotatedTime(m, etcdv1.ReleasedAnnotation)
	}
	return timeOf(m.DeletionTimestamp)
}

func pinOf(m *clusterv1.Machine) string { return m.Annotations[etcdv1.AgentPinAnnotation] }

func memberIDOf(m *clusterv1.Machine) plan.ID {
	return parseID(m.Annotations[etcdv1.MemberIDAnnotation])
}

func createdAt(m *clusterv1.Machine) time.Time { return annotatedTime(m, etcdv1.CreatedAtAnnotation) }

func addedAt(m *clusterv1.Machine) time.Time { return annotatedTime(m, etcdv1.AddedAtAnnotation) }

func annotatedTime(m *clusterv1.Machine, key string) time.Time {
	if at, err := time.Parse(time.RFC3339, m.Annotations[key]); err == nil {
		return at
	}
	return m.CreationTimestamp.Time
}

func timestamp() string { return time.Now().UTC().Format(time.RFC3339Nano) }

func parseID(text string) plan.ID {
	var id plan.ID
	if id.UnmarshalText([]byte(text)) != nil {
		return 0
	}
	return id
}

func timeOf(t *metav1.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.Time
}

// protect keeps Cluster API from destroying the host under its member, and from checking or draining
// a Node that never exists.
func protect(m *clusterv1.Machine) {
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.MemberHookAnnotation, "etcdadm-cluster")
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.MachineSkipRemediationAnnotation, "")
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.ExcludeNodeDrainingAnnotation, "")
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.ExcludeWaitForNodeVolumeDetachAnnotation, "")
}

// editMachine is edit, but carries on if only the Machine's status has changed, which Cluster API writes often.
// It is safe to call for several Machines at once.
func (p *pass) editMachine(ctx context.Context, m *clusterv1.Machine, change func(*clusterv1.Machine)) error {
	seen := m.DeepCopy()
	for attempt := 0; ; attempt++ {
		edited := seen.DeepCopy()
		err := p.edit(ctx, edited, func() { p.changeSealed(edited, change) })
		if err == nil {
			*m = *edited
		}
		if !apierrors.IsConflict(err) || attempt == 3 {
			return err
		}
		seen = &clusterv1.Machine{}
		if p.APIReader.Get(ctx, client.ObjectKeyFromObject(m), seen) != nil || seen.UID != m.UID ||
			!maps.Equal(seen.Annotations, m.Annotations) || !seen.DeletionTimestamp.Equal(m.DeletionTimestamp) {
			return err
		}
	}
}

// applyMetadata brings machineTemplate.metadata onto a Machine, and takes off what has left it.
func applyMetadata(m *clusterv1.Machine, metadata etcdv1.MachineMetadata) {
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
	for key := range merged(metadata.Labels, metadata.Annotations) {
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
