package main

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

func TestOnlyItsOwnStepBlocksARestore(t *testing.T) {
	blocked := func(reason, message string) metav1.Condition {
		return metav1.Condition{Type: etcdv1.BlockedCondition, Status: metav1.ConditionTrue, Reason: reason, Message: message}
	}
	handingOver := metav1.Condition{Type: etcdv1.HandoverPendingCondition, Status: metav1.ConditionTrue}
	for name, c := range map[string]struct {
		cluster []metav1.Condition
		reason  string
		want    bool
	}{
		"its own step":          {[]metav1.Condition{blocked("Fencing", "the step")}, "Fencing", true},
		"no condition":          {nil, "Fencing", false},
		"from before it":        {[]metav1.Condition{blocked("NoQuorum", "the outage")}, "Restoring", false},
		"an earlier step":       {[]metav1.Condition{blocked("Fencing", "another step")}, "Fencing", false},
		"a hand-over under way": {[]metav1.Condition{blocked("LastEndpoint", "the step"), handingOver}, "LastEndpoint", false},
	} {
		etcd := &etcdv1.EtcdadmCluster{Status: etcdv1.EtcdadmClusterStatus{Conditions: c.cluster}}
		if got := blocks(etcd, metav1.Condition{Reason: c.reason, Message: "the step"}); got != c.want {
			t.Errorf("%s: blocked is %t", name, got)
		}
	}
}
