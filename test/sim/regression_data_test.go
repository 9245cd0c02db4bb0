package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// wakeDeposed lets the manager that has lost its lease make some passes, with a cache that has caught up.
func (s *scene) wakeDeposed(passes int) {
	m := &s.manager
	m.deposed.lag = lag{}
	m.interleave(m.deposed, func() {
		for range passes {
			m.pass()
			s.advance(20 * time.Millisecond)
		}
	})
}

func (s *scene) runUntilDisputed() {
	s.t.Helper()
	s.runUntil("a recorded dispute", func() bool { return len(s.api.record.Compared.Dispute) > 0 })
}

func TestAnEarlierComparisonRemovesNobodyDuringARecordedDispute(t *testing.T) {
	s := stage(t, replicas(1))
	s.roll()
	s.runThrough(plan.MoveLeader)
	s.advance(10 * time.Second)
	s.corrupt(s.host("m2").member)
	s.manager.stall(s.runUntilDisputed)
	s.steps()
	s.wakeDeposed(4)
	s.expect("")
	if len(s.api.record.Compared.Dispute) == 0 {
		t.Error("the dispute is forgotten")
	}
}

// corruptLeaderBeforeAJoin leaves a manager that has found no difference, and is about to add a learner.
func corruptLeaderBeforeAJoin(t *testing.T) *scene {
	start := replicas(3)
	start.repairOff = true
	s := stage(t, start)
	s.api.cluster.edit().spec.Replicas = 5
	s.runThrough(plan.CompareHashes)
	s.corrupt(s.host("m1").member)
	s.steps()
	return s
}

func TestAnEarlierComparisonAdmitsNobodyDuringARecordedDispute(t *testing.T) {
	s := corruptLeaderBeforeAJoin(t)
	s.manager.stall(s.runUntilDisputed)
	s.wakeDeposed(4)
	s.expect("")
}

func TestAManagerCannotKnowOfADisputeThatIsNotRecordedYet(t *testing.T) {
	s := corruptLeaderBeforeAJoin(t)
	s.manager.stall(func() { s.runThrough(plan.CompareHashes) })
	s.wakeDeposed(1)
	s.expect("add m4")
}

func TestAManagerCannotKnowOfADisputeThatIsRecordedAfterItsLastRead(t *testing.T) {
	s := corruptLeaderBeforeAJoin(t)
	s.manager.ambushAt, s.manager.ambush = beforeAction, func() {
		s.manager.stall(func() { s.runFor(2 * blindTime) })
	}
	s.manager.pass()
	s.expect("add m4")
}

func TestSizesFromBeforeAnotherManagersDefragmentationAreNotActedOn(t *testing.T) {
	for _, at := range []moment{amidProbes, beforeLiveRead, beforeAction} {
		t.Run(momentNames[at], func(t *testing.T) {
			s := stage(t, replicas(5))
			s.fragment()
			s.manager.ambushAt, s.manager.ambush = at, func() {
				s.manager.stall(func() { s.runFor(20 * time.Minute) })
			}
			s.manager.pass()
			s.expect("defragment m2, defragment m3, defragment m4, defragment m5, defragment m1")
		})
	}
}

// sendInitialSnapshot leaves a new cluster whose seed is about to receive the snapshot.
func sendInitialSnapshot(t *testing.T) *scene {
	start := replicas(1)
	start.fresh, start.initial = true, true
	s := stage(t, start)
	s.runThrough(plan.SendSnapshot)
	return s
}

func TestASnapshotThatArrivesAgainAfterTheStartChangesNothing(t *testing.T) {
	s := sendInitialSnapshot(t)
	again := s.manager.transfer.deliver
	s.runThrough(plan.StartRestored)
	again()
	if s.finish(); s.api.record.FirstRevision < revisionBump {
		t.Errorf("the cluster is recorded to begin at revision %d", s.api.record.FirstRevision)
	}
}

// Another manager may start the seed between the answers of its agent and of its member.
func TestAnAgentsAnswerFromBeforeTheStartRecordsNoRestoredCluster(t *testing.T) {
	s := sendInitialSnapshot(t)
	early := s.manager.agents["m1"]
	s.runThrough(plan.StartRestored)
	s.manager.observe(s.api)
	s.manager.agents["m1"] = early
	if step := s.manager.next(s.api); step.Acts() {
		t.Errorf("%s The first revision is %d.", step.Message, step.Record.FirstRevision)
	}
	s.finish()
}

func TestAnAlarmThatTheNextMemberClearsHidesNoFaultOfTheSpec(t *testing.T) {
	s := stage(t, replicas(3))
	e := s.oracle.kept
	s.api.cluster.edit().spec.Fault = missingTemplate
	s.api.dropMachine("m1")
	s.api.dropMachine("m2")
	e.raise(s.host("m3").member, corruption)
	if err := e.remove(e.leader, s.host("m3").member.ID); err != nil {
		t.Fatal(err)
	}
	s.runFor(time.Minute)
	s.expectStatus(plan.Blocked, missingTemplate.Reason, missingTemplate.Message)
	s.settle()
}
