package main

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/cmd/kubectl-etcd/internal/screen"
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

func TestARestoreEndsWithItsWarnings(t *testing.T) {
	restore := &etcdv1.EtcdRestore{}
	restore.Status.Conditions = []metav1.Condition{
		{Type: etcdv1.CompleteCondition, Status: metav1.ConditionTrue, Message: "etcd went back. Warning: Nothing was saved first."},
		{Type: etcdv1.AuthenticatedCondition, Status: metav1.ConditionFalse, Message: "The snapshot is not authenticated."},
	}
	want := []screen.Text{
		screen.Good.Say("etcd went back."), screen.Warning.Say("Warning: Nothing was saved first."), screen.Warning.Say("Warning: The snapshot is not authenticated."),
	}
	if got := outcomeOf(restore); !slices.Equal(got, want) {
		t.Errorf("the last lines are %q", got)
	}
	restore.Status.Conditions[1].Status = metav1.ConditionTrue
	if got := outcomeOf(restore); !slices.Equal(got, want[:2]) {
		t.Errorf("with a signed snapshot the last lines are %q", got)
	}
}
