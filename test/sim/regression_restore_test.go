package sim

import (
	"strings"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestASurvivorThatLosesItsDataOnceItIsChosenCanBeGivenUp(t *testing.T) {
	s := stage(t, replicas(5))
	for _, name := range []string{"m3", "m4", "m5"} {
		s.kill(s.host(name))
	}
	s.ask(plan.Source{Kind: plan.FromSurvivor}, fenceTimeout)
	s.runUntil("a seed", func() bool { return s.api.record.Restore.Seed == "m1" })
	s.loseData(s.host("m1"))
	s.runFor(time.Minute)
	s.expectStatus(plan.Wait, plan.ReasonStepFailed, "the host has no data. Put that right, or delete its Machine")
	s.settle()
	if got, _ := s.api.record.Outcome("r1"); got.Failure != "" || got.Source.Name != "m2" {
		t.Errorf("the restore ends as %+v, want the data of m2", got)
	}
}

func TestAHostFromBeforeARestoreIsReportedIfItsSealKeepsItFromBeingFenced(t *testing.T) {
	s := stage(t, replicas(1))
	s.api.machine("m1").edit().forged = &forgery{}
	s.ask(plan.Source{}, fenceTimeout)
	s.runThrough(plan.FindSnapshot)
	s.declareOffForAMinute("m1")
	s.runFor(5 * time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonSealBroken, "m1 may run a member from before a restore")
	s.settle()
}

func TestTheDataIsSavedIfOnlyAMemberWithABrokenSealAnswers(t *testing.T) {
	for name, lose := range map[string]func(*scene){"with a record": func(*scene) {}, "without": func(s *scene) { s.loseRecord() }} {
		t.Run(name, func(t *testing.T) {
			start := replicas(3)
			start.backup = true
			s := stage(t, start)
			s.api.machine("m2").edit().forged = &forgery{url: "forger"}
			s.deleteMachine("m2")
			s.kill(s.host("m1"))
			s.kill(s.host("m3"))
			lose(s)
			s.ask(plan.Source{}, fenceTimeout)
			s.runThrough(plan.SaveOldData)
		})
	}
}

func TestARestoreLeavesABrokenFailureDomainAlthoughALearnerThatWasGivenUpRemains(t *testing.T) {
	start := replicas(1)
	start.domains, start.repairOff = []string{"a", "b"}, true
	s := stage(t, start)
	s.brokenDomain = "b"
	s.api.cluster.edit().domains.reported = []string{"a"}
	s.deleteMachine("m1")
	s.runThrough(plan.RecordMember)
	s.kill(s.host("m2"))
	s.runUntil("a failed join", func() bool { return s.api.record.Failure.Machine == "m2" })
	s.api.cluster.edit().domains.reported = start.domains
	s.ask(plan.Source{}, fenceTimeout)
	s.runThrough(plan.StartRestored)
}

func TestARestoreGivesUpOnEachSilentHostOnce(t *testing.T) {
	start := replicas(3)
	start.fresh = true
	s := stage(t, start)
	for range 2 {
		s.nextHost(func(h *host) { h.flaw = neverBoots })
	}
	s.runThrough(plan.LabelReady)
	s.kill(s.host("m3"))
	s.api.machine("m1").edit().forged = &forgery{}
	s.ask(plan.Source{}, fenceTimeout)
	s.runFor(joinTimeout + 10*time.Second)
	if n := s.api.record.Failure.Count; n > 2 {
		t.Errorf("two hosts have failed %d times", n)
	}
}

func TestASurvivorThatIsGivenUpIsNotWantedAgain(t *testing.T) {
	s := stage(t, replicas(3))
	s.ask(plan.Source{}, fenceTimeout)
	s.runThrough(plan.FenceHosts)
	s.api.cluster.edit().spec.Replicas = 1
	s.runThrough(plan.AddLearner)
	s.deleteMachine("m3")
	s.runUntilLate(toAPI, 1, apiTimeout)
	s.host("m2").lost = true
	s.runFor(time.Second)
	if steps := strings.Join(s.steps(), ", "); strings.Count(steps, "give up") != 1 {
		t.Errorf("m2 is not given up exactly once: %.200s", steps)
	}
}

func restoringWithBackups(t *testing.T) *scene {
	t.Helper()
	start := replicas(3)
	start.backup = true
	s := stage(t, start)
	s.ask(plan.Source{}, fenceTimeout)
	s.runThrough(plan.SendSnapshot)
	return s
}

// finishSeed lets the snapshot arrive and be restored, with no pass in between. Only then does saving hold anything up.
func (s *scene) finishSeed() {
	s.manager.transfer.Transfer = s.manager.transfer.deliver()
	s.advance(time.Minute)
}

func (s *scene) saveDespiteALostRequestADayLater() {
	s.t.Helper()
	s.advance(day)
	s.finishSeed()
	s.manager.mishap, s.manager.mishapIn = errDropped, 1
	s.runThrough(plan.SaveOldData)
}

func TestSavingTheOldDataIsTriedAgainHoweverLongTheManagerWasOff(t *testing.T) {
	s := restoringWithBackups(t)
	s.saveDespiteALostRequestADayLater()
}

func TestTheOldDataIsSavedAgainIfEtcdWasNotStoppedSoonAfter(t *testing.T) {
	s := restoringWithBackups(t)
	s.runThrough(plan.SaveOldData)
	s.advance(time.Hour)
	s.advance(time.Minute)
	s.runThrough(plan.SaveOldData)
	s.advance(time.Hour)
	s.runThrough(plan.FenceHosts)
	if saved := s.api.record.Restore.Saved; !strings.Contains(saved, "is in the snapshot again-") {
		t.Errorf("the restore says: %s", saved)
	}
}

func TestARestoreThatStartsOverTriesAnewToSaveTheOldData(t *testing.T) {
	s := restoringWithBackups(t)
	s.finishSeed()
	s.manager.mishap, s.manager.mishapIn = errDropped, 1
	s.runUntil("a recorded failure", func() bool { return s.api.record.Restore.Saved != "" })
	s.deleteMachine(s.api.record.Restore.Seed)
	s.runThrough(plan.SendSnapshot)
	s.saveDespiteALostRequestADayLater()
}

func TestTheSeedOfAnEarlierTryIsFencedIfItReturns(t *testing.T) {
	s := stage(t, replicas(1))
	s.kill(s.host("m1"))
	s.ask(plan.Source{}, fenceTimeout)
	s.runThrough(plan.StartRestored)
	s.declareOffForAMinute("m2")
	s.deleteMachine("m2")
	s.runFor(5 * time.Minute)
	if !s.host("m2").fenced() {
		t.Error("m2 runs a cluster beside the restored one")
	}
}
