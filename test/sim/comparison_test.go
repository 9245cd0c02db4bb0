package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestADisputeOutlivesTheManager(t *testing.T) {
	start := replicas(3)
	start.repairOff, start.inPlace = true, true
	s := stage(t, start)
	s.corrupt(s.host("m2").member)
	s.advance(plan.ComparisonInterval)
	s.runFor(10 * time.Second)
	s.expectStatus(plan.Blocked, plan.ReasonDataDiffers, "m2 with m2")

	s.manager.crash()
	s.hashesFail = true
	if r := s.assess(); r.Ready || r.Members[0].Side != plan.InMajority || r.Members[1].Side != plan.Outvoted {
		t.Errorf("the report has forgotten it: %+v", r)
	}
	s.setArgs("+a")
	s.runFor(20 * time.Minute)
	s.expect("stage m1, stage m2, stage m3")
	s.expectStatus(plan.Blocked, plan.ReasonDataDiffers, "m2 with m2")
}

func TestAManagerThatRestartsEveryHourStillCompares(t *testing.T) {
	s := stage(t, replicas(3))
	s.corrupt(s.host("m2").member)
	for range 7 {
		s.manager.crash()
		s.advance(time.Hour)
		s.runFor(time.Minute)
	}
	s.expectMachines("m1 m3 m4")
}

func TestComparisonsThatFailHoldARolloutForTenMinutes(t *testing.T) {
	s := stage(t, replicas(1))
	s.hashesFail = true
	s.roll()
	s.runFor(9 * time.Minute)
	s.expect("create, add m2, promote m2, release m1, publish")
	s.expectStatus(plan.Wait, plan.ReasonComparingData, "could not be compared")
	s.manager.crash()
	s.runFor(2 * time.Minute)
	s.expect("lead m2, remove m1, delete m1")
}

func TestAMemberThatDiesDuringASlowComparisonIsNoticed(t *testing.T) {
	s := stage(t, replicas(3))
	s.advance(plan.ComparisonInterval)
	s.slowHashes = true
	s.runThrough(plan.CompareHashes)
	s.manager.hashing.endsAt = s.now + 5*time.Minute
	s.kill(s.host("m3"))
	s.runFor(2 * time.Minute)
	s.expect("create, remove m3, delete m3")
	s.finish()
}

func TestAPersonEndsADisputeThatCannotBeComparedAgain(t *testing.T) {
	start := replicas(3)
	start.repairOff = true
	s := stage(t, start)
	s.corrupt(s.host("m2").member)
	s.advance(plan.ComparisonInterval)
	s.runFor(10 * time.Second)
	s.hashesFail = true
	s.runFor(20 * time.Minute)
	s.expect("")
	s.api.machine("m2").edit().Remediate = true
	s.runFor(20 * time.Minute)
	s.expectMachines("m1 m3 m4")
}
