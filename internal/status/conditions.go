package status

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const maxConditionMessage = 4096

// setCondition does not sort: conditions are listed as they were first set, which for a member is stage by stage.
func setCondition(on conditions.Setter, kind string, status metav1.ConditionStatus, n plan.Notice) {
	condition := metav1.Condition{Type: kind, Status: status, Reason: string(n.Reason), Message: shorten(n.Message, maxConditionMessage)}
	conditions.Set(on, condition, conditions.ConditionSortFunc(nil))
}

// setFlag sets a condition that is true only while there is something to say. Otherwise its reason is
// "Not" and its type, as in Cluster API.
func setFlag(on conditions.Setter, kind string, n plan.Notice) {
	if n.IsSet() {
		setCondition(on, kind, metav1.ConditionTrue, n)
		return
	}
	setCondition(on, kind, metav1.ConditionFalse, plan.NewNotice(plan.Reason("Not"+kind), ""))
}

// dropUnusable removes the predecessor's conditions, which today's schema would refuse to store again.
func dropUnusable(on conditions.Setter) {
	for _, old := range on.GetConditions() {
		if old.ObservedGeneration == 0 {
			conditions.Delete(on, old.Type)
		}
	}
}

func when(holds bool, n plan.Notice) plan.Notice {
	if holds {
		return n
	}
	return plan.Notice{}
}

func healthStatus(health plan.Health) metav1.ConditionStatus {
	if health == plan.Unknown {
		return metav1.ConditionUnknown
	}
	return conditions.BoolToStatus(health == plan.Healthy)
}

func optionalTime(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return new(metav1.NewTime(t).Rfc3339Copy())
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len("...")], "") + "..."
}
