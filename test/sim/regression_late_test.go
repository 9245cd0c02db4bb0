package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// delayRollback has m2 come back from its restart too late, while the call that rolls it back is on its way.
func (s *scene) delayRollback() {
	s.t.Helper()
	s.runThrough(plan.SwitchSettings)
	s.host("m2").readyAt = s.now + restartTime + 10*time.Second
	s.runUntilLate(toAgent, 1, retransmission)
	s.hideFor(s.host("m2"), 15*time.Second)
}

func TestAMemberThatServesIsNotProvenWhileACallMayYetRollItBack(t *testing.T) {
	s := stage(t, inPlace(3))
	s.setArgs("+a")
	s.delayRollback()
	s.steps()
	s.awaitArrival()
	s.runFor(10 * time.Minute)
	s.expect("")
	s.expectStatus(plan.Blocked, plan.ReasonRolledBack, "m2 did not come back")
}

func TestALateStagingDoesNotHideARollback(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		s := stage(t, inPlace(replicas))
		s.setArgs(fatalArgs)
		s.runThrough(plan.RevertSettings)
		h := s.host(s.api.record.Restart.Machine)
		h.staged, h.reverted = h.reverted, ""
		s.steps()
		s.runFor(10 * time.Minute)
		s.expect("")
		s.expectStatus(plan.Blocked, plan.ReasonRolledBack, h.name+" did not come back")
	}
}

func TestARolloutGoesOnOnceNoCallMayRollAMemberBack(t *testing.T) {
	s := stage(t, inPlace(3))
	s.setArgs("+a")
	s.delayRollback()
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

func TestNoQuorumComesToRestOnAMemberThatACallMayYetRestart(t *testing.T) {
	for name, delayCall := range map[string]func(*scene){
		"a switch": func(s *scene) {
			s.runUntil("a recorded restart", func() bool { return s.api.record.Restart.Machine == "m2" })
			s.runUntilLate(toAgent, 1, retransmission)
			s.api.machine("m2").edit().Suspended = true
		},
		"a rollback": (*scene).delayRollback,
	} {
		t.Run(name, func(t *testing.T) {
			s := stage(t, inPlace(3))
			s.setArgs("+a")
			delayCall(s)
			s.api.cluster.edit().spec.Replicas = 1
			s.api.machine("m1").edit().DeleteFirst, s.api.machine("m3").edit().DeleteFirst = true, true
			s.awaitArrival()
			s.expectMachines("m1 m2 m3")
			s.runFor(10 * time.Minute)
			s.expectMachines("m2")
		})
	}
}

func TestNoMemberIsHashedWhileACallMayYetRollAnotherBack(t *testing.T) {
	s := stage(t, inPlace(3))
	s.setArgs("+a")
	s.delayRollback()
	s.api.cluster.edit().spec.Replicas = 5
	s.manager.done = nil
	s.awaitArrival()
	if slices.ContainsFunc(s.manager.done, func(step plan.Step) bool { return step.Action == plan.CompareHashes }) {
		t.Error("a comparison begins before the call has arrived")
	}
}

func TestARestartStaysRecordedWhileAnotherManagerMayCarryItOut(t *testing.T) {
	s := stage(t, inPlace(3))
	s.setArgs("+a")
	s.runUntil("a recorded restart", func() bool { return s.api.record.Restart.Machine == "m2" })
	s.manager.ambushAt, s.manager.ambush = beforeAction, func() {
		s.rollOutIn(0)
		s.manager.stall(func() { s.runFor(time.Second) })
	}
	s.runThrough(plan.SwitchSettings)
	if got := s.api.record.Restart.Machine; got != "m2" {
		t.Errorf("m2 restarts, but the record names %q", got)
	}
	s.finish()
}

func TestNoMemberIsDefragmentedWhileALearnerMayYetBePromoted(t *testing.T) {
	s := stage(t, replicas(1))
	s.roll()
	s.fill()
	s.mends = nil
	s.runUntilLate(toEtcd, 2, time.Minute)
	e := s.oracle.kept
	e.live, e.compacted = usualSize, int64(e.committed)
	s.manager.ambush, s.manager.ambushAt = func() { s.arrive(s.inFlight[0]) }, beforeAction
	s.runFor(time.Minute)
	if steps := s.steps(); slices.Contains(steps, "defragment m1") {
		t.Errorf("m1 is defragmented beside m2: %v", steps)
	}
}

func TestAMachineThatIsMadeAgainLateIsReportedAndCanBeReplaced(t *testing.T) {
	s := stage(t, replicas(1))
	s.roll()
	s.runUntilLate(toAPI, 1, apiTimeout)
	s.runThrough(plan.Promote)
	s.api.dropMachine("m2")
	s.arrive(s.inFlight[0])
	s.runFor(time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonSealBroken, "seal of m2 is broken")
	s.deleteMachine("m2")
	s.finish()
}

func TestASoleMemberWhoseCertificatesHaveExpiredIsNotRolledBack(t *testing.T) {
	s := stage(t, inPlace(1))
	s.setArgs("+a")
	s.runThrough(plan.SwitchSettings)
	s.manager.crash()
	s.advance(validity + day)
	s.runUntilLate(toAgent, 1, time.Minute)
	s.runFor(5 * time.Minute)
	if got := s.host("m1").args; got != "+a" {
		t.Errorf("m1 runs with %q", got)
	}
}
