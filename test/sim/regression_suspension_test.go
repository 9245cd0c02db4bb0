package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestASuspendedHostDoesNotJoinWithAVersionThatTheClusterCannotTake(t *testing.T) {
	start := replicas(3)
	start.fresh, start.version = true, "3.7.5"
	s := stage(t, start)
	s.nextHost(func(h *host) { h.readyAt = s.now + 30*time.Second })
	s.runThrough(plan.CreateMachine)
	s.api.machine("m1").edit().Suspended = true
	s.revise(0, "3.5.37")
	s.runFor(2 * time.Minute)
	s.expectStatus(plan.Wait, plan.ReasonSuspended, "Keeping m1")
	s.api.machine("m1").edit().Suspended = false
	s.finish()
	s.expectMachines("m2 m3 m4")
}

func TestASuspendedLearnerIsNotPromotedWithAVersionThatTheClusterCannotTake(t *testing.T) {
	s := stage(t, replicas(3))
	s.revise(0, "3.7.5")
	s.runThrough(plan.StartLearner)
	s.steps()
	s.api.machine("m4").edit().Suspended = true
	older := s.host("m2")
	older.version, older.member.minor = "3.5.37", 5
	s.runFor(time.Minute)
	s.expect("delete m5, delete m6")
}

func TestASuspendedHostDoesNotCarryOutAnUpgradeThatWasUndone(t *testing.T) {
	for _, until := range []plan.Action{plan.CreateMachine, plan.AddLearner, plan.StartLearner} {
		s := stage(t, replicas(1))
		s.revise(0, "3.7.5")
		s.runThrough(until)
		s.api.machine("m2").edit().Suspended = true
		s.revise(0, "3.6.18")
		s.runFor(10 * time.Minute)
		s.expectStatus(plan.Wait, plan.ReasonSuspended, "Keeping m2")
		s.api.machine("m2").edit().Suspended = false
		s.finish()
		s.expectMachines("m1")
	}
}
