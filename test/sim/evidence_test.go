package sim

import (
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestOneMissedAnnotationCostsNoHost(t *testing.T) {
	s := stage(t, replicas(3))
	s.api.machine("m1").MemberID, s.api.machine("m2").MemberID, s.api.machine("m3").MemberID = 0, 0, s.newID()
	s.loseRecord()
	s.runFor(5 * unhealthyTimeout)
	s.expect("")
	s.expectStatus(plan.Blocked, plan.ReasonMemberIDMismatch, "kubectl annotate machine m3")
	s.api.machine("m3").edit().MemberID = 0
	s.finish()
	s.expectMachines("m1 m2 m3")
}

func TestAnOrphaningDeleteWithoutARecordDeletesNoMachine(t *testing.T) {
	s := stage(t, replicas(3))
	s.loseRecord()
	s.deleteOrphaning(orphanDone)
	s.runThrough(plan.Finalize)
	s.expect("")
}

func TestRestoringTheSnapshotFromBeforeAnUpgradeGoesBackToItsVersion(t *testing.T) {
	for name, inPlace := range map[string]bool{"replacing": false, "in place": true} {
		t.Run(name, func(t *testing.T) {
			start := replicas(3)
			start.backup, start.inPlace = true, inPlace
			s := stage(t, start)
			s.revise(0, "3.7.5")
			s.finish()
			s.runFor(time.Minute)
			s.revise(0, "3.6.18")
			s.ask(plan.Source{Name: "s2"}, fenceTimeout)
			s.finish()
			if s.expectOutcome("r1", ""); s.oracle.kept.minor != 6 {
				t.Errorf("the cluster's version is 3.%d", s.oracle.kept.minor)
			}
		})
	}
}

func TestAHostThatReturnsAfterARestoreIsFencedThoughTheRecordIsLost(t *testing.T) {
	s := stage(t, replicas(3))
	s.api.machine("m2").stuck, s.host("m2").declaredOff = true, true
	s.reboot(s.host("m2"), 10*time.Minute)
	s.ask(plan.Source{}, fenceTimeout)
	s.runThrough(plan.FindSnapshot)
	s.declareOff("m2")
	s.finish()
	s.loseRecord()
	s.runFor(15 * time.Minute)
	if !s.host("m2").fenced() {
		t.Error("it runs the old cluster's member")
	}
}
