package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestAMemberThatServesIsNotProvenWhileACallMayYetRollItBack(t *testing.T) {
	s := stage(t, inPlace(3))
	s.setArgs("+a")
	s.runThrough(plan.SwitchSettings)
	s.host("m2").readyAt = s.now + restartTime + 10*time.Second
	s.runUntilLate(toAgent, 1, retransmission)
	s.hideFor(s.host("m2"), 15*time.Second)
	s.steps()
	s.awaitArrival()
	s.runFor(10 * time.Minute)
	s.expect("")
	s.expectStatus(plan.Blocked, plan.ReasonRolledBack, "m2 did not come back")
}

func TestARolloutGoesOnOnceNoCallMayRollAMemberBack(t *testing.T) {
	s := stage(t, inPlace(3))
	s.setArgs("+a")
	s.runThrough(plan.SwitchSettings)
	s.host("m2").readyAt = s.now + restartTime + 10*time.Second
	s.runUntilLate(toAgent, 1, retransmission)
	s.hideFor(s.host("m2"), 15*time.Second)
	s.host("m2").boots++ // the call is lost
	s.steps()
	s.finish()
	s.expect("switch m3, lead m2, switch m1")
}

func TestARollbackOutlivesARestore(t *testing.T) {
	s := stage(t, inPlace(3))
	s.setArgs(fatalArgs)
	s.runThrough(plan.RevertSettings)
	s.ask(plan.Source{}, fenceTimeout)
	s.runFor(10 * time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonRolledBack, "m2 did not come back")
}

func TestAMachineThatIsMadeAfterItsClusterHasGoneIsLetGo(t *testing.T) {
	start := replicas(1)
	start.handover = plan.None
	s := stage(t, start)
	s.api.cluster.edit().spec.Replicas = 3
	s.runUntilLate(toAPI, 1, apiTimeout)
	s.deleteAlone()
	s.runThrough(plan.Finalize)
	s.settle()
	s.expectMachines("")
}

func TestSettingsFromBeforeAnotherManagersUpdateAreNotRecorded(t *testing.T) {
	s := stage(t, inPlace(1))
	s.setArgs("+a")
	s.manager.ambushAt, s.manager.ambush = beforeLiveRead, func() {
		s.manager.stall(s.finish)
		s.setArgs("")
	}
	s.manager.pass()
	s.finish()
}
