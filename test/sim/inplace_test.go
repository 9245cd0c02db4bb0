package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func inPlace(n int) setup {
	start := replicas(n)
	start.inPlace = true
	return start
}

func TestAnUpgradeInPlaceTakesASnapshotStagesEverywhereAndRestartsTheLeaderLast(t *testing.T) {
	start := inPlace(3)
	start.backup = true
	s := stage(t, start)
	s.revise(0, "3.7.5")
	s.finish()
	s.expect("snapshot, stage m1, stage m2, stage m3, switch m2, switch m3, lead m2, switch m1")
}

func TestAnUpgradeInPlaceKeepsItsMachinesWhicheverWriteIsCut(t *testing.T) {
	cutEveryWrite(t, inPlace(3), func(s *scene) { s.revise(0, "3.7.5") }, func(s *scene) { s.expectMachines("m1 m2 m3") })
}

func TestBadArgumentsHarmOneMember(t *testing.T) {
	for _, args := range []string{fatalArgs, deafArgs} {
		t.Run(args, func(t *testing.T) {
			s := stage(t, inPlace(3))
			s.setArgs(args)
			s.runFor(10 * time.Minute)
			s.expect("stage m1, stage m2, stage m3, switch m2, revert m2")
			s.expectStatus(plan.Blocked, plan.ReasonRolledBack, "m2 did not come back")
			s.setArgs("")
			s.finish()
			s.expect("")
		})
	}
}

func TestAChangeInPlaceIsUndoneHalfway(t *testing.T) {
	s := stage(t, inPlace(3))
	s.setArgs("+a")
	s.runThrough(plan.SwitchSettings)
	s.setArgs("")
	s.finish()
	s.expect("stage m1, stage m2, stage m3, switch m2, stage m2, switch m2")
}

func TestAChangeInPlaceIsUndoneWhileTheRecordIsLost(t *testing.T) {
	s := stage(t, inPlace(3))
	s.setArgs("+a")
	s.runThrough(plan.SwitchSettings)
	s.loseRecord()
	s.setArgs("")
	s.finish()
}

func TestASoleMemberThatHostsItsManagerIsNotRestarted(t *testing.T) {
	start := inPlace(1)
	start.selfHosted = true
	s := stage(t, start)
	s.setArgs("+a")
	s.runFor(time.Minute)
	s.expect("stage m1")
	s.expectStatus(plan.Blocked, plan.ReasonSelfHosted, "Raise spec.replicas")
}

func TestASoleMemberThatWasUpgradedUnseenIsNotTakenBack(t *testing.T) {
	s := stage(t, inPlace(1))
	s.revise(0, "3.7.5")
	s.runThrough(plan.SwitchSettings)
	for range 10 {
		s.advance(time.Minute)
	}
	s.reboot(s.host("m1"), 0)
	s.finish()
	s.expect("stage m1, switch m1")
}

func TestALearnerWithoutAMachineDoesNotHoldUpAnUpdate(t *testing.T) {
	s := stage(t, inPlace(3))
	e, h := s.oracle.kept, s.addHost("foreign", "3.6.18")
	if err := e.add(e.leader, plan.Member{PeerURL: h.address.peer, Learner: true}); err != nil {
		t.Fatal(err)
	}
	h.power = on
	s.start(h, e.list())
	s.setArgs("+a")
	s.finish()
}

func TestAgentsAreUpdatedOneByOne(t *testing.T) {
	s := stage(t, replicas(3))
	s.upgradeManager()
	s.runFor(time.Minute)
	s.finish()
	s.expect("update m1, update m2, update m3")
}

func TestAMemberIsNotRolledBackOnceItsMachineHasTheNewRevision(t *testing.T) {
	s := stage(t, inPlace(1))
	s.setArgs("+a")
	s.runUntil("its return", func() bool { return !s.api.record.Restart.Served.IsZero() })
	s.manager.mishap, s.manager.mishapIn = errDropped, 3
	s.runUntil("the new revision", func() bool { return s.api.upToDate(s.api.machine("m1")) })
	s.host("m1").process, s.host("m1").readyAt = launching, s.now+2*restartTime
	s.finish()
	s.expect("stage m1, switch m1")
}

func TestSettingsAreTriedAgainOnceTheyHaveBeenUndone(t *testing.T) {
	s := stage(t, inPlace(3))
	s.setArgs(fatalArgs)
	s.runThrough(plan.RevertSettings)
	s.runFor(time.Minute)
	s.setArgs("")
	s.finish()
	s.steps()
	s.setArgs(fatalArgs)
	s.runThrough(plan.SwitchSettings)
	s.expect("stage m2, switch m2")
}
