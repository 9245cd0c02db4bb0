package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestHoldersAreNotNamedFromBeforeAndAfterAMove(t *testing.T) {
	start := replicas(3)
	start.handover = plan.Automatic
	s := stage(t, start)
	s.rotateCAIn(0)
	s.runThrough(plan.RenewClientSecret)
	s.advance(2 * secretSpread)
	var move func()
	move = func() {
		if s.manager.planner.Next().Action != plan.RollControlPlane {
			s.manager.ambush = move
			return
		}
		s.loseStatus()
	}
	s.manager.ambush, s.manager.ambushAt = move, beforeAction
	s.finish()
}

func TestAMemberWaitsForTheReasonThatKeepsTheNextListBack(t *testing.T) {
	s := stage(t, replicas(3))
	s.handoverStalled = true
	for _, name := range []string{"m1", "m2", "m3"} {
		s.deleteMachine(name)
	}
	s.api.cluster.edit().spec.MaxSurge = 0
	s.runThrough(plan.CreateMachine)
	s.runThrough(plan.CreateMachine)
	s.api.cluster.edit().domains.listed = []string{"nowhere"}
	s.runFor(2 * time.Minute)
	s.expectMachines("m1 m4 m5")
	s.expectStatus(plan.Blocked, plan.ReasonFailureDomainMissing, "nowhere")
	s.api.cluster.edit().domains.listed, s.handoverStalled = nil, false
	s.finish()
}

func TestALateDeletionSparesPiecesThatWereReused(t *testing.T) {
	s := stage(t, replicas(1))
	s.addConfig(s.api.cluster.template, s.api.cluster.spec.Settings)
	s.runUntilLate(toAPI, 1, apiTimeout)
	s.api.cluster.edit().spec.Replicas = 3
	s.awaitArrival()
	s.finish()
	s.expectMachines("m1 m2 m3")
}
