package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestCertificatesThatEndedWhileTheManagerWasOffAreRenewedInPlace(t *testing.T) {
	start := replicas(3)
	start.handover = plan.None
	s := stage(t, start)
	s.advance(validity + day)
	s.finish()
	s.expect("renew m1, renew m2, renew m3, reissue")
}

func TestTheCAIsRotatedWhicheverWriteIsCut(t *testing.T) {
	start := replicas(3)
	start.handover = plan.Automatic
	cutEveryWrite(t, start, func(s *scene) { s.rotateCAIn(0) }, func(s *scene) {
		if s.expectMachines("m1 m2 m3"); s.api.ca.bundle() != 2 {
			s.t.Errorf("%s are trusted", s.api.ca.bundle())
		}
	})
}

func TestAMoveConfirmsNoHandOver(t *testing.T) {
	for name, reach := range map[string]func(*scene){
		"before the holders are named": func(s *scene) { s.runThrough(plan.RenewClientSecret) },
		"in a stalled rollout":         func(s *scene) { s.runThrough(plan.RollControlPlane) },
		"in a rollout that the release asked for": func(s *scene) {
			s.runThrough(plan.RollControlPlane)
			s.api.client.listed, s.api.client.holders = false, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			start := replicas(3)
			start.handover = plan.Automatic
			s := stage(t, start)
			s.finish()
			s.rotateCAIn(0)
			s.handoverStalled = true
			reach(s)
			s.advance(time.Minute)
			s.loseStatus()
			s.runFor(time.Minute)
			s.expectStatus(plan.Wait, plan.ReasonWaitingForClients, "is being rolled")
			s.handoverStalled = false
			s.finish()
		})
	}
}

func TestTheAgentsCAIsReplacedWhicheverWriteIsCut(t *testing.T) {
	start := replicas(1)
	start.inPlace = true
	cutEveryWrite(t, start, func(s *scene) { s.askForAgentCA() }, func(s *scene) {
		if a := s.api.ca.agents; a.current != 1 || a.previous || s.api.machine("m1") != nil {
			s.t.Errorf("the agents' CAs are %+v, or m1 is left", a)
		}
	})
}

func TestEtcdsCAIsRotatedOnlyOnceTheOldHostsAreGone(t *testing.T) {
	s := stage(t, replicas(3))
	s.askForAgentCA()
	s.rotateCAIn(0)
	s.runThrough(plan.AdvanceRotation)
	s.expectMachines("m4 m5 m6")
	s.finish()
}

func TestAForgedMachineGetsNothingAndKeepsItsHost(t *testing.T) {
	for _, n := range []int{1, 3} {
		for _, stage := range []plan.Stage{plan.HostRunning, plan.HostLost} {
			forgeFirstMachine(t, n, plan.Host{Agent: true, Stage: stage, Issuer: "the forger's", Expiry: epoch})
		}
	}
}

func forgeFirstMachine(t *testing.T, n int, answer plan.Host) {
	s := stage(t, replicas(n))
	s.api.machine("m1").edit().forged = &forgery{url: "forger", host: answer}
	s.runFor(10 * unhealthyTimeout)
	s.expect("")
	s.expectStatus(plan.Blocked, plan.ReasonSealBroken, "seal of m1 is broken")
	s.deleteMachine("m1")
	s.finish()
}
