package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestACorruptLeaderLeavesBeforeARolloutCopiesIt(t *testing.T) {
	s := stage(t, replicas(3))
	s.corrupt(s.host("m1").member)
	s.roll()
	s.finish()
	if s.oracle.kept.copiedDamage {
		t.Error("a new member has copied it")
	}
}

func TestTheOneMemberThatIsToStayTurnsOutCorrupt(t *testing.T) {
	s := stage(t, replicas(3))
	s.api.cluster.spec.Replicas = 1
	s.runUntil("a list of one", func() bool { return len(s.api.record.Endpoints) == 1 })
	s.corrupt(s.host("m1").member)
	s.finish()
	if s.oracle.kept.leader.damage != 0 {
		t.Error("the corrupt member stays")
	}
}

func TestACorruptionAlarmIsClearedOnlyAfterItsMemberHasLeft(t *testing.T) {
	s := stage(t, replicas(3))
	m := s.host("m3").member
	s.corrupt(m)
	m.cluster.raise(m, corruption)
	s.finish()
	s.expect("remove m3, disarm, delete m3, create, add m4, promote m4, publish")
}

func TestAnAlarmAloneReplacesNothing(t *testing.T) {
	s := stage(t, replicas(3))
	s.oracle.kept.raise(s.host("m3").member, corruption)
	s.runFor(5 * unhealthyTimeout)
	s.expect("")
	s.expectStatus(plan.Blocked, plan.ReasonAlarm, "CORRUPT alarm from m3")
	if r := s.assess(); r.Ready || r.Available != plan.Unhealthy {
		t.Errorf("the report hides it: %+v", r)
	}
}

func TestAFullClusterTakesWritesAgainWhicheverWriteIsCut(t *testing.T) {
	cutEveryWrite(t, replicas(3), func(s *scene) { s.fill() }, func(s *scene) { s.expectMachines("m1 m2 m3") })
}

func TestNothingIsDefragmentedWhileAMemberIsDown(t *testing.T) {
	start := replicas(5)
	start.repairOff = true
	s := stage(t, start)
	s.fragment()
	s.reboot(s.host("m5"), 10*time.Minute)
	s.runFor(9 * time.Minute)
	s.expect("")
	s.runFor(10 * time.Minute)
	s.expect("defragment m2, defragment m3, defragment m4, defragment m5, defragment m1")
}
