package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// Each scene here is the core of a random history that once broke a rule, and is too rare for the default run.

// noticeDispute lets the periodic comparison come due and run.
func (s *scene) noticeDispute() {
	s.t.Helper()
	s.advance(plan.ComparisonInterval)
	s.runUntil("a recorded dispute", func() bool { return len(s.api.record.Compared.Dispute) > 0 })
}

func (s *scene) markAsWrong(names ...string) {
	for _, name := range names {
		s.api.machine(name).edit().Remediate = true
	}
}

func (s *scene) expectGoodData() {
	s.t.Helper()
	for _, m := range s.oracle.kept.members {
		if m.damage != 0 {
			s.t.Errorf("%s holds damaged data", m.Name)
		}
	}
}

// soleMemberUpgraded has restarted the only member with the next minor version, from which there is no way back.
func soleMemberUpgraded(t *testing.T) *scene {
	start := replicas(1)
	start.inPlace = true
	s := stage(t, start)
	s.revise(0, "3.7.5")
	s.runThrough(plan.SwitchSettings)
	s.host("m1").readyAt = s.now
	s.advance(0)
	s.advance(2 * versionDelay)
	s.advance(2 * versionDelay)
	return s
}

func TestASoleMemberThatRebootsAfterItsUpgradeKeepsTheNewVersion(t *testing.T) {
	s := soleMemberUpgraded(t)
	s.reboot(s.host("m1"), restartTime)
	s.finish()
	s.expect("stage m1, switch m1")
}

func TestASoleMemberIsNotRestartedAgainAndAgainForARollbackThatIsRefused(t *testing.T) {
	s := soleMemberUpgraded(t)
	h := s.host("m1")
	s.reboot(h, time.Hour)
	s.runFor(2 * restartTime)
	serves := s.now + 10*time.Second
	h.power, h.process, h.readyAt = on, launching, serves
	s.finish()
	if h.readyAt != serves {
		t.Error("m1 was restarted")
	}
}

func TestARestoredSeedWhoseCertificatesExpireWhileTheManagerIsOff(t *testing.T) {
	s := stage(t, replicas(1))
	s.ask(plan.Source{}, fenceTimeout)
	s.runThrough(plan.StartRestored)
	s.manager.crash()
	s.advance(validity + day)
	s.runUntil("an outcome", func() bool { return len(s.api.record.Outcomes) > 0 })
	s.expectOutcome("r1", "")
}

func TestAPersonsWordOnTheDataCountsWhileAnotherVoterIsDown(t *testing.T) {
	start := replicas(5)
	start.repairOff = true
	s := stage(t, start)
	s.kill(s.host("m2"))
	wrong := []string{"m3", "m4", "m5"}
	for _, name := range wrong {
		s.corrupt(s.host(name).member)
	}
	s.api.cluster.edit().spec.Replicas = 7 // a join compares the members although one is down
	s.noticeDispute()
	s.markAsWrong(wrong...)
	s.runThrough(plan.RemoveMember)
	if !s.host("m3").member.removed {
		t.Error("m3 stays")
	}
}

func TestADisputeThatWaitsForADeadMemberSaysThatRepairIsOff(t *testing.T) {
	start := replicas(3)
	start.repairOff = true
	s := stage(t, start)
	s.corrupt(s.host("m1").member)
	s.markAsWrong("m2") // in error, and so no majority is left against m1
	s.noticeDispute()
	s.kill(s.host("m1"))
	s.runFor(time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonUnhealthy, "m1 held other data")

	s.api.cluster.edit().spec.UnhealthyTimeout = unhealthyTimeout
	s.finish()
	s.expectGoodData()
}

func TestASuspendedMemberStaysAlthoughItIsMarkedAndCorrupt(t *testing.T) {
	s := stage(t, replicas(3))
	s.api.machine("m3").edit().Suspended = true
	s.markAsWrong("m3")
	s.corrupt(s.host("m3").member)
	s.noticeDispute()
	s.runFor(5 * time.Minute)
	s.expect("")

	s.api.machine("m3").edit().Suspended = false
	s.finish()
	s.expectGoodData()
}

func TestTheOnlyGoodCopyIsOnAMemberWithoutAMachine(t *testing.T) {
	s := stage(t, replicas(3))
	s.api.dropMachine("m1")
	s.corrupt(s.host("m2").member)
	s.corrupt(s.host("m3").member)
	s.noticeDispute()
	s.markAsWrong("m2", "m3")
	s.finish()
	s.expectGoodData()
}

func TestNoMemberLeavesADisputeIfEveryCopyIsMarkedAsWrong(t *testing.T) {
	s := stage(t, replicas(3))
	s.corrupt(s.host("m2").member)
	s.corrupt(s.host("m3").member)
	s.noticeDispute()
	s.markAsWrong("m1", "m2", "m3")
	s.runFor(5 * time.Minute)
	if s.expectStatus(plan.Blocked, plan.ReasonDataDiffers, ""); s.oracle.kept.size() != 3 {
		t.Errorf("%d voters are left", s.oracle.kept.size())
	}
}

func TestARollbackOutlivesTheRecord(t *testing.T) {
	start := replicas(3)
	start.inPlace = true
	s := stage(t, start)
	s.setArgs(fatalArgs)
	s.runThrough(plan.RevertSettings)
	s.loseRecord()
	s.runFor(5 * time.Minute)
	if n := s.seen[string(plan.SwitchSettings)]; n != 1 {
		t.Errorf("the settings were tried %d times", n)
	}
	s.expectStatus(plan.Blocked, plan.ReasonRolledBack, "m2 did not come back")
}

func TestFailedJoinsHoldUpNothingIfThereIsNoMemberToCopy(t *testing.T) {
	start := replicas(1)
	start.inPlace = true
	s := stage(t, start)
	s.setArgs(fatalArgs)
	s.runThrough(plan.RevertSettings)
	s.setArgs("+a")
	s.api.cluster.edit().spec.Replicas = 3
	s.nextHost(func(h *host) { h.flaw = cannotInstall })
	s.nextHost(func(h *host) { h.flaw = cannotInstall })
	s.finish()
}

func TestADeadMemberThatIsNotNeededDoesNotHoldUpADispute(t *testing.T) {
	s := stage(t, replicas(3))
	s.corrupt(s.host("m1").member)
	s.noticeDispute()
	s.kill(s.host("m3"))
	s.api.cluster.edit().spec.Replicas = 1
	s.runFor(5 * time.Minute)
	s.markAsWrong("m1")
	s.finish()
	s.expectGoodData()
}

func TestACorruptLeaderWithoutAMachineIsCopiedOnlyOnce(t *testing.T) {
	s := stage(t, replicas(3))
	s.corrupt(s.host("m1").member)
	s.api.dropMachine("m1")
	s.roll()
	s.finish()
	for _, m := range s.api.machines {
		if m.config.host.member.damage != 0 {
			t.Errorf("%s holds damaged data", m.Name)
		}
	}
}

func TestTheRecordIsLostJustAfterARestoreHasRecordedItsCluster(t *testing.T) {
	s := stage(t, replicas(3))
	s.ask(plan.Source{}, fenceTimeout)
	s.runUntil("the new cluster", func() bool { return s.api.record.Restore.Phase == plan.Growing })
	restored := s.oracle.kept
	s.loseRecord()
	if s.finish(); s.oracle.kept != restored {
		t.Error("another cluster has taken its place")
	}
}

func TestAComparisonThatMissedTheLeaderAdmitsNoJoiner(t *testing.T) {
	s := stage(t, replicas(3))
	s.corrupt(s.host("m1").member)
	s.advance(time.Second)
	if err := s.manager.compareHashes(s.oracle.kept.list()[1:]); err != nil {
		t.Fatal(err)
	}
	s.api.cluster.edit().spec.Replicas = 5
	if s.finish(); s.oracle.kept.copiedDamage {
		t.Error("a new member has copied the leader")
	}
}

// The record can arrive late, after a comparison has begun in the belief that no restart is due.
func TestARecordedRestartWaitsForAComparisonToEnd(t *testing.T) {
	start := replicas(3)
	start.inPlace = true
	s := stage(t, start)
	s.setArgs("+a")
	s.runUntil("a recorded restart", func() bool { return s.api.record.Restart.Machine != "" })
	s.manager.hashing = hashing{voters: s.oracle.kept.list(), began: s.now, endsAt: s.now + 10*time.Second}
	s.manager.comparison.Running = true
	s.steps()
	s.runFor(5 * time.Second)
	s.expect("")
	s.finish()
}

func TestAnOrphaningDeletionDestroysNothingAlthoughTheRecordIsLost(t *testing.T) {
	s := stage(t, replicas(1))
	s.loseRecord()
	s.deleteMachine("m1")
	s.deleteOrphaning(orphanDone)
	s.runThrough(plan.Finalize)
	s.expectMachines("m1")
}
