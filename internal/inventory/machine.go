package inventory

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// Annotated is true if the annotation is there, even if it is empty.
func Annotated(object client.Object, key string) bool {
	_, set := object.GetAnnotations()[key]
	return set
}

// IsReady is true once the member has been a voter.
func IsReady(m *clusterv1.Machine) bool { return m.Labels[etcdv1.EtcdReadyLabel] == "true" }

// IsSpare goes by the label, which does not make a spare of a member.
func IsSpare(m *clusterv1.Machine) bool { return m.Labels[etcdv1.SpareLabel] == "true" }

// AliasesOf returns the stable endpoints that the member's certificate names.
func AliasesOf(m *clusterv1.Machine) []string {
	return SplitList(m.Annotations[etcdv1.StableEndpointsAnnotation])
}

// takenAt is zero for a Machine that was never a spare, or still is one.
func takenAt(m *clusterv1.Machine) time.Time {
	if !Annotated(m, etcdv1.SpareTakenAtAnnotation) {
		return time.Time{}
	}
	return annotatedTime(m, etcdv1.SpareTakenAtAnnotation)
}

// leavingSince is zero for a Machine that stays.
func leavingSince(m *clusterv1.Machine) time.Time {
	if Annotated(m, etcdv1.ReleasedAnnotation) {
		return annotatedTime(m, etcdv1.ReleasedAnnotation)
	}
	return TimeOf(m.DeletionTimestamp)
}

// PinOf is empty until the agent is enrolled.
func PinOf(m *clusterv1.Machine) string { return m.Annotations[etcdv1.AgentPinAnnotation] }

// MemberIDOf is zero until a member is recorded.
func MemberIDOf(m *clusterv1.Machine) plan.ID {
	return ParseID(m.Annotations[etcdv1.MemberIDAnnotation])
}

// CreatedAt survives a move, unlike creationTimestamp.
func CreatedAt(m *clusterv1.Machine) time.Time { return annotatedTime(m, etcdv1.CreatedAtAnnotation) }

// AddedAt is when the member was recorded.
func AddedAt(m *clusterv1.Machine) time.Time { return annotatedTime(m, etcdv1.AddedAtAnnotation) }

// InfrastructureOf identifies the InfraMachine.
func InfrastructureOf(m *clusterv1.Machine) string {
	ref := m.Spec.InfrastructureRef
	return ref.APIGroup + "/" + ref.Kind + "/" + ref.Name
}

func annotatedTime(m *clusterv1.Machine, key string) time.Time {
	if at, err := time.Parse(time.RFC3339, m.Annotations[key]); err == nil {
		return at
	}
	return m.CreationTimestamp.Time
}

// Timestamp is the time now, for an annotation.
func Timestamp() string { return time.Now().UTC().Format(time.RFC3339Nano) }

// ParseID is zero for text that is no ID.
func ParseID(text string) plan.ID {
	var id plan.ID
	if id.UnmarshalText([]byte(text)) != nil {
		return 0
	}
	return id
}

// TimeOf is zero for nil.
func TimeOf(t *metav1.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.Time
}
