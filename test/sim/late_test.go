package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// runUntilLate has the nth request to a recipient fail, and take effect after the delay.
func (s *scene) runUntilLate(to recipient, n int, delay time.Duration) {
	s.t.Helper()
	s.lateIn[to], s.lateBy = n, delay
	s.runUntil("the late request", func() bool { return s.outstanding > 0 })
}

func (s *scene) awaitArrival() {
	s.t.Helper()
	s.runUntil("the late request's arrival", func() bool { return s.outstanding == 0 })
}

func TestALearnerThatIsAddedLateForAMachineThatHasGoneIsRemoved(t *testing.T) {
	s := stage(t, replicas(1))
	s.api.cluster.edit().spec.Replicas = 3
	s.runUntilLate(toEtcd, 1, time.Minute)
	s.api.cluster.edit().spec.Replicas = 1
	s.awaitArrival()
	s.expect("create, create, delete m2, delete m3")
	s.finish()
	s.expect("remove stray")
}

func TestALearnerThatIsPromotedLateIsNotRemovedAsALearner(t *testing.T) {
	s := stage(t, replicas(3))
	s.roll()
	s.runUntilLate(toEtcd, 2, time.Minute)
	s.revise(0, s.api.cluster.spec.Version)
	s.manager.ambush, s.manager.ambushAt = func() { s.arrive(s.inFlight[0]) }, beforeAction
	s.finish()
	s.expect("create, create, create, add m4, release m4, delete m5, delete m6, remove m4, delete m4")
}

func TestNoOtherMemberRestartsWhileACallMayYetRestartOne(t *testing.T) {
	start := replicas(3)
	start.inPlace = true
	s := stage(t, start)
	s.setArgs("+a")
	s.runUntil("a recorded restart", func() bool { return s.api.record.Restart.Machine == "m2" })
	s.runUntilLate(toAgent, 1, retransmission)
	s.api.machine("m2").edit().Suspended = true
	s.steps()
	s.runFor(retransmission - 2*time.Second)
	s.expect("")
	s.expectStatus(plan.Wait, plan.ReasonUpdatingInPlace, "a call that timed out may yet restart m2")
	s.awaitArrival()
	s.api.machine("m2").edit().Suspended = false
	s.finish()
	s.expect("switch m3, lead m2, switch m1")
}

func TestASeedIsNotLetGoWhileAWriteMayYetRecordItsCluster(t *testing.T) {
	start := replicas(1)
	start.fresh = true
	s := stage(t, start)
	s.runThrough(plan.StartSeed)
	s.runUntilLate(toAPI, 1, 500*time.Millisecond)
	s.deleteMachine("m1")
	s.awaitArrival()
	s.finish()
	s.expectMachines("m2")
}

func TestThePiecesOfASeedAreNotDeletedWhileAWriteMayYetRecordItsCluster(t *testing.T) {
	start := replicas(1)
	start.fresh = true
	s := stage(t, start)
	s.runThrough(plan.StartSeed)
	s.runUntilLate(toAPI, 1, apiTimeout)
	s.api.dropMachine("m1")
	s.runThrough(plan.DiscardLeftover)
	s.arrive(s.inFlight[0])
	s.finish()
	s.expectMachines("m2")
}

func TestTheFenceOfARestoreThatWasGivenUpDoesNotStopTheNext(t *testing.T) {
	s := stage(t, replicas(3))
	s.ask(plan.Source{}, fenceTimeout)
	s.runUntilLate(toAgent, 1, retransmission)
	s.dropRequest("r1")
	s.ask(plan.Source{}, fenceTimeout)
	s.runUntil("the next restore", func() bool { return s.api.record.Restore.Name == "r2" })
	s.finish()
	s.awaitArrival()
	s.finish()
	s.expectMachines("m1 m2 m3")
}

func TestNoComparisonBeginsWhileACallMayYetRestartAMember(t *testing.T) {
	start := replicas(3)
	start.inPlace = true
	s := stage(t, start)
	s.setArgs("+a")
	s.runUntil("a recorded restart", func() bool { return s.api.record.Restart.Machine == "m2" })
	s.runUntilLate(toAgent, 1, retransmission)
	s.host("m2").blocked = agentPort
	s.api.cluster.edit().spec.Replicas = 5
	s.runFor(retransmission - 2*time.Second)
	if s.seen[string(plan.CompareHashes)] > 0 {
		t.Error("the members are hashed")
	}
	s.awaitArrival()
	s.host("m2").blocked = 0
	s.finish()
}

func TestALateCallTakesNoMemberBackToCAsThatItHasLeft(t *testing.T) {
	start := replicas(1)
	start.handover = plan.None
	s := stage(t, start)
	s.rotateCAIn(0)
	s.runUntilLate(toAgent, 1, retransmission)
	s.finish()
	s.awaitArrival()
	if got := s.host("m1").trust; got != s.api.ca.bundle() {
		t.Errorf("m1 trusts %s, want %s", got, s.api.ca.bundle())
	}
}
