package sim

import (
	"slices"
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

// landOnceAlone lets the late request arrive when a client lists only that Machine's member, or else as late as it can.
func (s *scene) landOnceAlone(name string) {
	s.t.Helper()
	alone := []string{s.api.machine(name).ClientURL}
	s.runUntil("the late request's arrival", func() bool {
		if s.outstanding > 0 && slices.ContainsFunc(s.clients.lists(s.world), func(list []string) bool { return slices.Equal(list, alone) }) {
			s.arrive(s.inFlight[0])
		}
		return s.outstanding == 0
	})
}

func TestAMemberThatMayYetBeRemovedIsNotTakenBack(t *testing.T) {
	const freeze = 40 * time.Second
	start := replicas(3)
	start.handover, start.maxSurge = plan.Automatic, 1
	s := stage(t, start)
	s.api.cluster.edit().spec.Replicas = 1
	s.runUntilLate(toEtcd, 1, freeze+time.Second)
	s.freezeFor(s.host("m1"), freeze)
	s.deleteMachine("m1")
	s.awaitArrival()
	s.finish()
	s.expectMachines("m3")
}

// backFromTheDead has m3 healthy again, while the call that was to remove it is on its way.
func backFromTheDead(t *testing.T) *scene {
	s := stage(t, replicas(3))
	h := s.host("m3")
	s.freeze(h)
	s.runUntilLate(toEtcd, 1, retransmission)
	h.power = on
	s.resume(h)
	s.runThrough(plan.DeleteMachine)
	return s
}

func (s *scene) scaleDownTo(name string) {
	s.api.cluster.edit().spec.Replicas = 1
	for _, m := range s.api.machines {
		m.edit().DeleteFirst = m.Name != name
	}
}

func TestAMemberThatMayYetBeRemovedIsNotPublishedAlone(t *testing.T) {
	s := backFromTheDead(t)
	s.scaleDownTo("m3")
	s.landOnceAlone("m3")
	s.finish()
}

func TestARemovalThatNeverArrivesIsForgotten(t *testing.T) {
	s := backFromTheDead(t)
	s.inFlight[0].do = func() error { return errDropped }
	s.scaleDownTo("m3")
	s.runFor(retransmission)
	s.expectStatus(plan.Wait, plan.ReasonWaitingForEtcd, "a call that timed out may yet remove m3")
	s.finish()
	s.expectMachines("m3")
}

func TestALearnerThatMayYetBeRemovedIsNotPublishedAlone(t *testing.T) {
	s := stage(t, replicas(1))
	s.roll()
	s.runThrough(plan.StartLearner)
	s.revise(0, s.api.cluster.spec.Version)
	s.runUntilLate(toEtcd, 1, retransmission)
	s.roll()
	s.landOnceAlone("m2")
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

func TestADeadSideOfADisputeWaitsForTheReasonThatKeepsItsReplacementBack(t *testing.T) {
	s := stage(t, replicas(3))
	s.api.cluster.edit().domains.listed = []string{"nowhere"}
	s.api.dropMachine("m1")
	s.corrupt(s.host("m3").member)
	s.noticeDispute()
	s.kill(s.host("m3"))
	s.runFor(3 * unhealthyTimeout)
	s.expectStatus(plan.Blocked, plan.ReasonFailureDomainMissing, "nowhere")
	s.api.cluster.edit().domains.listed = nil
	s.finish()
}

func TestTwoDeadVotersAreRepairedAlthoughACallMayYetRemoveEachOfTheOthers(t *testing.T) {
	s := stage(t, replicas(5))
	record := s.api.record.Record
	for _, name := range []string{"m1", "m2", "m3"} {
		record.Removals = append(record.Removals, plan.Removal{Member: s.host(name).member.ID, At: s.time()})
	}
	s.api.record.set(record)
	s.kill(s.host("m4"))
	s.kill(s.host("m5"))
	s.finish()
}

func TestLeadershipIsNotPassedBackAndForthBetweenARestartAndARefusedRemoval(t *testing.T) {
	s := stage(t, stable(3))
	s.addRunningVoter()
	s.advance(time.Minute)
	s.addRunningVoter()
	s.api.cluster.edit().spec.Replicas = 1
	s.runThrough(plan.RemoveMember)
	removal := plan.Attempt{Action: plan.RemoveMember, Machine: "m3", Member: s.host("m3").member.ID}
	s.manager.holdBack(removal, errUnhealthy)
	s.manager.expiry[removal] = s.now + day
	s.rotateCAIn(0)
	s.runUntil("the restart of m1", func() bool { return s.host("m1").trust != s.api.ca.current })
}
