package controllers

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const maxConditionMessage = 4096

// conditionSet edits the conditions of one object.
type conditionSet struct {
	conditions *[]metav1.Condition
	generation int64
}

func (c conditionSet) set(kind string, status metav1.ConditionStatus, n plan.Notice) {
	meta.SetStatusCondition(c.conditions, metav1.Condition{
		Type: kind, Status: status, Reason: string(n.Reason), Message: shorten(n.Message, maxConditionMessage), ObservedGeneration: c.generation,
	})
}

// flag sets a condition that is true only while there is something to say. Otherwise its reason is
// "Not" and its type, as in Cluster API.
func (c conditionSet) flag(kind string, n plan.Notice) {
	if n.IsSet() {
		c.set(kind, metav1.ConditionTrue, n)
		return
	}
	c.set(kind, metav1.ConditionFalse, notice(plan.Reason("Not"+kind), ""))
}

// dropUnusable removes the predecessor's conditions, which today's schema would refuse to store again.
func (c conditionSet) dropUnusable() {
	*c.conditions = slices.DeleteFunc(*c.conditions, func(old metav1.Condition) bool { return old.ObservedGeneration == 0 })
}

func when(holds bool, n plan.Notice) plan.Notice {
	if holds {
		return n
	}
	return plan.Notice{}
}

func truth(holds bool) metav1.ConditionStatus {
	if holds {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

func healthStatus(health plan.Health) metav1.ConditionStatus {
	if health == plan.Unknown {
		return metav1.ConditionUnknown
	}
	return truth(health == plan.Healthy)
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
