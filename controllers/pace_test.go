package controllers

import (
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestHowSoonTheNextPassComes(t *testing.T) {
	waiting := func(reason plan.Reason) plan.Step {
		return plan.Step{Action: plan.Wait, Notice: plan.NewNotice(reason, "")}
	}
	for name, test := range map[string]struct {
		step   plan.Step
		report plan.Report
		since  time.Duration
		want   time.Duration
	}{
		"after an action":       {step: plan.Step{Action: plan.Promote}, want: immediately},
		"at rest":               {step: plan.Step{Action: plan.Done}, want: restingPoll},
		"a wait that has begun": {step: waiting(plan.ReasonWaitingForClients), want: fastestPoll},
		"one that has lasted":   {step: waiting(plan.ReasonWaitingForClients), since: time.Hour, want: restingPoll},
		"one for a host":        {step: waiting(plan.ReasonWaitingForHost), since: time.Hour, want: troubledPoll},
		"one with a member down": {
			step: waiting(plan.ReasonWaitingForClients), report: plan.Report{Quorum: true, Replicas: 3, ReadyReplicas: 2}, since: time.Hour, want: troubledPoll,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var state clusterState
				state.pace(test.step, test.report, restingPoll)
				time.Sleep(test.since)
				NewWithT(t).Expect(state.pace(test.step, test.report, restingPoll)).To(Equal(test.want))
			})
		})
	}
}
