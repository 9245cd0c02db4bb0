package sim

import (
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
