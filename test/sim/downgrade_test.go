package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestADowngradeIsInPlaceWhateverTheStrategy(t *testing.T) {
	start := replicas(3)
	start.backup = true
	s := stage(t, start)
	s.askForDowngrade()
	s.finish()
	s.expect("snapshot, stage m1, stage m2, stage m3, lower, switch m2, switch m3, lead m2, switch m1, cancel")
	s.revise(0, "3.6.18")
	s.finish()
	s.expectMachines("m4 m5 m6")
}

func TestADowngradeKeepsItsMachinesWhicheverWriteIsCut(t *testing.T) {
	cutEveryWrite(t, replicas(3), func(s *scene) { s.askForDowngrade() }, func(s *scene) { s.expectMachines("m1 m2 m3") })
}

func TestADowngradeIsRefusedWithoutTheField(t *testing.T) {
	s := stage(t, inPlace(3))
	s.revise(0, "3.5.37")
	s.runFor(time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonUnsafeUpgrade, "spec.rollout.allowDowngrade")
	s.expect("")
}

func TestADowngradeIsRefusedBesideAChangeThatReplacesMachines(t *testing.T) {
	s := stage(t, replicas(3))
	s.roll()
	s.askForDowngrade()
	s.runFor(time.Minute)
	s.expectStatus(plan.Blocked, plan.ReasonUnsafeUpgrade, "change only the version")
	s.expect("")
}

func TestADowngradeIsUndoneInPlace(t *testing.T) {
	for until, want := range map[plan.Action]string{plan.EnableDowngrade: "cancel", plan.SwitchSettings: "cancel, stage m2, switch m2"} {
		s := stage(t, replicas(3))
		s.askForDowngrade()
		s.runThrough(until)
		s.steps()
		s.revise(0, "3.6.18")
		s.finish()
		s.expect(want)
		if s.runFor(time.Minute); s.oracle.kept.minor != 6 {
			t.Errorf("undone after %s, the cluster has the version 3.%d", until, s.oracle.kept.minor)
		}
	}
}

func TestAMemberThatDiesInADowngradeIsRepaired(t *testing.T) {
	for _, until := range []plan.Action{plan.StageSettings, plan.EnableDowngrade, plan.SwitchSettings, plan.RecordUpdate} {
		for _, victim := range []string{"m1", "m2", "m3"} {
			s := stage(t, replicas(3))
			s.askForDowngrade()
			s.runThrough(until)
			s.kill(s.host(victim))
			if s.finish(); s.oracle.kept.minor != 5 {
				t.Errorf("with %s dead after %s, the cluster has the version 3.%d", victim, until, s.oracle.kept.minor)
			}
		}
	}
}

func TestADowngradeThatIsNoLongerAllowedIsCancelledAlthoughTheRecordIsLost(t *testing.T) {
	s := stage(t, replicas(3))
	s.askForDowngrade()
	s.runThrough(plan.EnableDowngrade)
	s.steps()
	s.loseRecord()
	s.api.cluster.edit().spec.AllowDowngrade = false
	s.runFor(time.Minute)
	s.expect("cancel")
	s.revise(0, "3.6.18")
	s.finish()
}

func TestADowngradeByHandIsLeftAloneBesideMembersThatHaveNoAgent(t *testing.T) {
	for _, start := range []setup{joining(3, 3), takenOver(3)} {
		s := stage(t, start)
		s.finish()
		s.steps()
		s.oracle.kept.downgrade = 5
		s.runFor(time.Minute)
		s.expect("")
	}
}

func TestAMemberThatIsCutOffInADowngradeIsRepairedAlthoughItShowsTheDowngrade(t *testing.T) {
	s := stage(t, replicas(3))
	s.askForDowngrade()
	s.runThrough(plan.EnableDowngrade)
	s.advance(0)
	s.cutOffFor(s.host("m3"), day)
	s.finish()
	s.expectMachines("m1 m2 m4")
}
