package sim

import (
	"testing"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func takenOver(n int) setup {
	start := replicas(n)
	start.takenOver = true
	return start
}

func TestATakeoverMakesNoMachineWhicheverWriteIsCut(t *testing.T) {
	cutEveryWrite(t, takenOver(3), func(*scene) {}, func(s *scene) {
		s.expectMachines("m1 m2 m3")
		s.expect("")
	})
}

func TestAMemberThatIsDownAtTheTakeoverIsKnownByItsPeerURL(t *testing.T) {
	s := stage(t, takenOver(3))
	s.kill(s.host("m3"))
	s.finish()
	s.expectMachines("m1 m2 m4")
}

func TestWhatReplacesAMemberThatWasTakenOver(t *testing.T) {
	for name, cause := range map[string]func(*scene){
		"new settings, even in place": func(s *scene) { s.setArgs("+a") },
		"stable endpoints":            func(s *scene) { s.setStableEndpoints(1) },
		"certificates that are due":   func(s *scene) { s.advance(validity - renewBefore) },
		"a rotation of the CA": func(s *scene) {
			s.rotateCAIn(0)
			s.api.cluster.generateCA = true
		},
	} {
		t.Run(name, func(t *testing.T) {
			start := takenOver(1)
			start.inPlace, start.handover = true, plan.Automatic
			s := stage(t, start)
			s.finish()
			cause(s)
			s.finish()
			s.expectMachines("m2")
		})
	}
}

func TestAMachineWhoseMemberWasRemovedBeforeTheTakeoverIsReplaced(t *testing.T) {
	s := stage(t, takenOver(3))
	e := s.oracle.kept
	if err := e.remove(e.leader, s.host("m3").member.ID); err != nil {
		t.Fatal(err)
	}
	s.finish()
	s.expectMachines("m1 m2 m4")
}

func TestAWrongMemberIDIsNamedAlthoughTheMemberIsNamedAfterItsHost(t *testing.T) {
	s := stage(t, takenOver(1))
	s.mislabel()
	s.runFor(unhealthyTimeout)
	s.expectStatus(plan.Blocked, plan.ReasonMemberIDMismatch, "kubectl annotate machine m1")
}
