package backup

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// outcome is how an EtcdSnapshot ended. It is kept in an annotation, because a move drops status.
type outcome struct {
	// Of names the EtcdSnapshot, so that a copy under another name is not taken to have ended.
	Of      string                    `json:"of"`
	EndedAt time.Time                 `json:"endedAt"`
	Status  etcdv1.EtcdSnapshotStatus `json:"status"`
}

func subject(s *etcdv1.EtcdSnapshot) string {
	return s.Namespace + "/" + s.Spec.EtcdClusterName + "/" + s.Name
}

func outcomeOf(s *etcdv1.EtcdSnapshot) (o outcome, ended bool) {
	if json.Unmarshal([]byte(s.Annotations[etcdv1.OutcomeAnnotation]), &o) == nil && o.Of == subject(s) && final(o.Status.Phase) {
		return o, true
	}
	// kubectl replace drops annotations, and keeps status.
	return outcome{Of: subject(s), EndedAt: complete(s.Status).LastTransitionTime.Time, Status: s.Status}, final(s.Status.Phase)
}

func final(phase etcdv1.Phase) bool {
	return phase == etcdv1.CompletedPhase || phase == etcdv1.FailedPhase
}

func complete(status etcdv1.EtcdSnapshotStatus) metav1.Condition {
	if c := conditions.Get(&etcdv1.EtcdSnapshot{Status: status}, etcdv1.CompleteCondition); c != nil {
		return *c
	}
	return metav1.Condition{}
}
