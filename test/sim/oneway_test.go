package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestAMemberWhoseMessagesPassOneWayIsRepaired(t *testing.T) {
	for passes, words := range map[direction]string{sendsOnly: "has no leader", receivesOnly: "serves no linearizable read"} {
		t.Run(directionNames[passes], func(t *testing.T) {
			s := stage(t, replicas(3))
			s.host("m3").oneWay.passes = passes
			s.runFor(unhealthyTimeout - time.Second)
			s.expect("")
			s.expectStatus(plan.Wait, plan.ReasonUnhealthy, words)
			s.finish()
			s.expect(repairOfM3)
		})
	}
}

func TestAMemberBehindAFirewallIsLeftAlone(t *testing.T) {
	s := stage(t, replicas(3))
	s.host("m3").oneWay.passes = dialsOnly
	s.runFor(5 * unhealthyTimeout)
	s.finish()
	s.expect("")
}

func TestAJoinerThatTheLeaderCannotConnectToIsReplaced(t *testing.T) {
	s := stage(t, replicas(3))
	s.nextHost(func(h *host) { h.oneWay.passes = dialsOnly })
	s.deleteMachine("m3")
	s.finish()
	s.expectMachines("m1 m2 m5")
}

func TestARestoreKeepsAHostOfWhichOnlyEtcdAnswers(t *testing.T) {
	s := stage(t, replicas(3))
	s.host("m3").blocked, s.host("m3").oneWay.passes = agentPort, dialsOnly
	s.ask(plan.Source{}, fenceTimeout)
	s.runFor(10 * time.Minute)
	s.expect("send m1, fence m1 m2")
	s.expectStatus(plan.Blocked, plan.ReasonFencing, "the manager can still connect to its etcd")
	s.host("m3").blocked, s.host("m3").oneWay = 0, oneWay{}
	s.finish()
	s.expectMachines("m1 m2 m3")
}
