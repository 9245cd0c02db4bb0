package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func withSpares(n int) setup {
	start := replicas(3)
	start.spares = n
	return start
}

func TestARepairTakesTheSpareAndMakesAnotherAfterwards(t *testing.T) {
	for _, surge := range []int{0, 3} {
		start := withSpares(1)
		start.maxSurge = surge
		s := stage(t, start)
		s.runFor(2 * joinTimeout)
		s.expect("")
		if r := s.assess(); !r.Ready || r.Replicas != 3 || r.Spares != 1 || r.ReadySpares != 1 || !r.Members[3].Spare {
			t.Errorf("the report is %+v", r)
		}
		s.kill(s.host("m3"))
		s.finish()
		s.expect("take m4, remove m3, add m4, promote m4, publish, delete m3, create")
	}
}

func TestARepairWithASpareSurvivesTheLossOfAnyWrite(t *testing.T) {
	cutEveryWrite(t, withSpares(1), func(s *scene) { s.kill(s.host("m3")) }, func(s *scene) {
		// If the spare cannot be taken for a while, a new Machine may get there first.
		if m := s.api.machine("m4"); m == nil || (!m.Ready && !m.standsBy()) {
			s.t.Error("the spare is lost")
		}
	})
}

func TestARepairPrefersTheSpareThatKeepsTheSpread(t *testing.T) {
	start := withSpares(2)
	start.domains = []string{"a", "b", "c"}
	s := stage(t, start)
	s.kill(s.host("m2"))
	s.finish()
	s.expect("take m5, remove m2, add m5, promote m5, publish, delete m2, create")
}

// spreadWithOneSpare has m1, m2 and m3 in a, b and c, and the spare m4 in a.
func spreadWithOneSpare() setup {
	start := withSpares(1)
	start.domains = []string{"a", "b", "c"}
	return start
}

func (s *scene) expectMembersIn(want ...string) {
	s.t.Helper()
	var got []string
	for _, m := range s.api.machines {
		if m.Ready {
			got = append(got, m.FailureDomain)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		s.t.Errorf("the members are in %v, not in %v", got, want)
	}
}

func TestTheNextSpareRestoresTheSpread(t *testing.T) {
	s := stage(t, spreadWithOneSpare())
	s.kill(s.host("m2"))
	s.finish()
	s.expect("take m4, remove m2, add m4, promote m4, publish, delete m2, create, take m5, add m5, promote m5, release m4, publish, create, remove m4, delete m4")
	s.expectMembersIn("a", "b", "c")
}

func TestTheSpreadIsRestoredWhicheverWriteIsLost(t *testing.T) {
	cutEveryWrite(t, spreadWithOneSpare(), func(s *scene) { s.kill(s.host("m2")) }, func(s *scene) { s.expectMembersIn("a", "b", "c") })
}

func TestNoMemberLeavesForASpareThatFailsToJoin(t *testing.T) {
	s := stage(t, spreadWithOneSpare())
	s.kill(s.host("m2"))
	s.runThrough(plan.CreateMachine)
	s.runThrough(plan.TakeSpare)
	s.steps()
	s.kill(s.host("m5"))
	s.runThrough(plan.DeleteMachine)
	s.expect("give up, delete m5")
	s.finish()
	s.advance(day - time.Hour)
	s.finish()
	s.expect("create")
	s.advance(time.Hour)
	s.finish()
	s.expectMembersIn("a", "b", "c")
}

func TestASpareJoinsForTheSpreadWhileTheClusterReportsNoFailureDomains(t *testing.T) {
	s := stage(t, spreadWithOneSpare())
	s.kill(s.host("m2"))
	s.runThrough(plan.CreateMachine)
	s.runThrough(plan.TakeSpare)
	s.api.cluster.edit().domains.reported = nil
	s.runThrough(plan.DeleteMachine)
	s.expectMachines("m1 m3 m4 m5")
	s.finish()
	s.expectMembersIn("a", "b", "c")
}

func TestTheSpreadIsLeftWithoutSurgeOrAMemberThatMayLeave(t *testing.T) {
	for _, hold := range []func(*scene){
		func(s *scene) { s.api.cluster.edit().spec.MaxSurge = 0 },
		func(s *scene) {
			s.api.machine("m1").edit().Suspended, s.api.machine("m4").edit().Suspended = true, true
		},
	} {
		s := stage(t, spreadWithOneSpare())
		s.kill(s.host("m2"))
		s.runThrough(plan.CreateMachine)
		hold(s)
		s.finish()
		s.expectMachines("m1 m3 m4 m5")
	}
}

func TestASpareThatIsDownHoldsUpNoRepair(t *testing.T) {
	s := stage(t, withSpares(1))
	s.kill(s.host("m4"))
	s.kill(s.host("m3"))
	s.runThrough(plan.Promote)
	s.expect("create, remove m3, add m5, promote m5")
	s.finish()
	s.expect("publish, delete m3, give up, delete m4, create")
}

func TestASpareThatAnswersAgainOvertakesAMachineWithoutAHost(t *testing.T) {
	s := stage(t, withSpares(1))
	s.host("m4").hidden = true
	s.nextHost(func(h *host) { h.flaw = neverBoots })
	s.kill(s.host("m3"))
	s.runThrough(plan.CreateMachine)
	s.host("m4").hidden = false
	s.runThrough(plan.Promote)
	s.expect("create, take m4, remove m3, add m4, promote m4")
	s.finish()
}

func TestAnOldSpareHasTheWholeJoinTimeout(t *testing.T) {
	s := stage(t, withSpares(1))
	s.runFor(2 * joinTimeout)
	s.reboot(s.host("m4"), joinTimeout-10*time.Second)
	s.runFor(joinTimeout / 2)
	s.expectStatus(plan.Wait, plan.ReasonWaitingForSpare, "Waiting for the spare m4")
	s.finish()
	s.expect("")

	s.kill(s.host("m3"))
	s.runThrough(plan.TakeSpare)
	s.reboot(s.host("m4"), joinTimeout-10*time.Second)
	s.runThrough(plan.Promote)
	s.expect("take m4, remove m3, add m4, promote m4")
	s.finish()
}

func TestSparesThatFailBackOffAndDelayNoRepair(t *testing.T) {
	s := stage(t, replicas(3))
	for range 5 {
		s.nextHost(func(h *host) { h.flaw = neverBoots })
	}
	s.api.cluster.edit().spec.Spares = 1
	s.runUntil("five failures", func() bool { return s.api.record.SpareFailure.Count == 5 })
	s.runFor(5 * time.Second)
	s.expectStatus(plan.Wait, plan.ReasonWaitingForSpare, "Pausing for 1m20s")
	s.steps()

	s.api.machine("m3").edit().Deleting = true
	s.runFor(time.Second)
	s.expect("create")
	s.finish()
}

func TestASpareIsReplacedWhenTheSpecChanges(t *testing.T) {
	s := stage(t, withSpares(1))
	s.roll()
	s.finish()
	s.expectMachines("m5 m6 m7 m8")
	if !s.api.machine("m8").standsBy() {
		t.Error("the spare was not made last")
	}
	s.steps()

	s.api.cluster.edit().spec.Spares = 0
	s.finish()
	s.expect("delete m8")
}

func TestASuspendedSpareIsNeitherTakenNorDeleted(t *testing.T) {
	s := stage(t, withSpares(1))
	s.api.machine("m4").edit().Suspended = true
	s.kill(s.host("m3"))
	s.runThrough(plan.DeleteMachine)
	s.expect("create, remove m3, add m5, promote m5, publish, delete m3")
}

func TestTheLabelMakesNoSpareOfAMember(t *testing.T) {
	s := stage(t, withSpares(1))
	s.api.machine("m2").edit().Spare = true
	s.finish()
	s.expect("")
}

func TestASpareWithoutAHostHoldsUpNoNewCAForTheAgents(t *testing.T) {
	s := stage(t, replicas(3))
	s.nextHost(func(h *host) { h.flaw = neverBoots })
	s.api.cluster.edit().spec.Spares = 1
	s.runThrough(plan.CreateMachine)
	s.askForAgentCA()
	s.runFor(joinTimeout / 4)
	if s.api.ca.agents.current != 1 {
		t.Error("the agents' CA is not replaced")
	}
	s.finish()
}

// abandonRestoreOnTheSpare leaves the spare m4 fenced, and asks for another restore once the old hosts answer again.
func abandonRestoreOnTheSpare(t *testing.T) *scene {
	t.Helper()
	s := stage(t, withSpares(1))
	hide := func(hidden bool) {
		for _, name := range []string{"m1", "m2", "m3"} {
			s.host(name).hidden = hidden
		}
	}
	hide(true)
	first := s.ask(plan.Source{}, fenceTimeout)
	s.runThrough(plan.FenceHosts)
	s.dropRequest(first)
	hide(false)
	s.ask(plan.Source{}, fenceTimeout)
	return s
}

func TestASpareThatARestoreHasFencedTakesALostHostsPlace(t *testing.T) {
	s := abandonRestoreOnTheSpare(t)
	s.kill(s.host("m1"))
	s.finish()
	s.expectMachines("m2 m3 m4 m5")
}

func TestASpareThatARestoreHasFencedIsReplacedIfNoHostIsLost(t *testing.T) {
	s := abandonRestoreOnTheSpare(t)
	s.finish()
	s.expectMachines("m1 m2 m3 m5")
}
