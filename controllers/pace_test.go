package controllers

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func waiting(reason plan.Reason) plan.Step {
	return plan.Step{Action: plan.Wait, Notice: plan.NewNotice(reason, "")}
}

func TestHowSoonTheNextPassComes(t *testing.T) {
	for name, test := range map[string]struct {
		step   plan.Step
		report plan.Report
		since  time.Duration
		want   time.Duration
	}{
		"after an action":       {step: plan.Step{Action: plan.Promote}, want: immediately},
		"at rest":               {step: plan.Step{Action: plan.Done}, want: restingPoll},
		"a wait that has begun": {step: waiting(plan.ReasonWaitingForClients), want: fastestPoll},
		"a fault that is new":   {step: waiting(plan.ReasonUnhealthy), want: fastestPoll},
		"one that has lasted":   {step: waiting(plan.ReasonWaitingForClients), since: time.Hour, want: restingPoll},
		"one for a host":        {step: waiting(plan.ReasonWaitingForHost), since: time.Hour, want: troubledPoll},
		"one with a member down": {
			step: waiting(plan.ReasonWaitingForClients), report: plan.Report{Quorum: true, Replicas: 3, ReadyReplicas: 2}, since: time.Hour, want: troubledPoll,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var state clusterState
				state.pace(test.step, test.report, restingPoll, &spacing{})
				time.Sleep(test.since)
				NewWithT(t).Expect(state.pace(test.step, test.report, restingPoll, &spacing{})).To(Equal(test.want))
			})
		})
	}
}

func TestClustersThatFailTogetherShareTheirPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clusters, period = 150, 30 * time.Second
		reasons := []plan.Reason{plan.ReasonUnreachable, plan.ReasonUnhealthy, plan.ReasonNoQuorum}
		var shared spacing
		var polls atomic.Int64
		var all sync.WaitGroup
		for i := range clusters {
			all.Go(func() {
				var state clusterState
				for began := time.Now(); time.Since(began) < period; polls.Add(1) {
					time.Sleep(state.pace(waiting(reasons[i%len(reasons)]), plan.Report{}, restingPoll, &shared))
				}
			})
		}
		time.Sleep(time.Second)
		g := NewWithT(t)
		g.Expect(new(clusterState).pace(waiting(plan.ReasonWaitingForHost), plan.Report{}, restingPoll, &shared)).To(Equal(fastestPoll), "a rollout beside them")
		g.Expect(new(clusterState).pace(waiting(plan.ReasonUnhealthy), plan.Report{}, time.Second, &shared)).To(Equal(time.Second), "a repair that falls due")
		memberDown := plan.Report{Quorum: true, Replicas: 3, ReadyReplicas: 2}
		g.Expect(new(clusterState).pace(waiting(plan.ReasonUnhealthy), memberDown, restingPoll, &shared)).To(Equal(troubledPoll))
		all.Wait()
		g.Expect(polls.Load()).To(BeNumerically("~", int64(period/faultPollGap), 2*clusters))
	})
}
