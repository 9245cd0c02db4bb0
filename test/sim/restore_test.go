package sim

import (
	"strings"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const fenceTimeout = 20 * time.Second

func (s *scene) expectOutcome(name, failure string) {
	s.t.Helper()
	if outcome, over := s.api.record.Outcome(name); !over || (failure == "") != (outcome.Failure == "") || !strings.Contains(outcome.Failure, failure) {
		s.t.Errorf("%s has the outcome %+v, want the failure %q", name, outcome, failure)
	}
}

func TestARestoreReusesEveryHostAndRunsOnce(t *testing.T) {
	s := stage(t, replicas(3))
	s.ask(plan.Source{}, fenceTimeout)
	s.finish()
	s.expect("send m1, fence m1 m2 m3, start m1, reset m2, reset m3, add m2, promote m2, add m3, promote m3")
	s.dropRequest("r1")
	s.reapplyRestore()
	s.loseStatus()
	s.finish()
	s.expect("")
}

func TestARestoreEndsWhicheverWriteIsCut(t *testing.T) {
	t.Run("a snapshot", func(t *testing.T) {
		cutEveryWrite(t, replicas(3), func(s *scene) { s.ask(plan.Source{Name: "s1"}, fenceTimeout) }, func(s *scene) {
			s.expectOutcome("r1", "")
			s.expectMachines("m1 m2 m3")
		})
	})
	t.Run("a survivor", func(t *testing.T) {
		cutEveryWrite(t, replicas(3), func(s *scene) {
			s.kill(s.host("m1"))
			s.kill(s.host("m2"))
			s.ask(plan.Source{Kind: plan.FromSurvivor}, fenceTimeout)
		}, func(s *scene) {
			if s.expectOutcome("r1", ""); s.api.machine("m3") == nil {
				s.t.Error("the survivor is gone")
			}
		})
	})
	t.Run("no host", func(t *testing.T) {
		cutEveryWrite(t, replicas(1), func(s *scene) {
			s.kill(s.host("m1"))
			s.ask(plan.Source{}, fenceTimeout)
		}, func(s *scene) { s.expectOutcome("r1", "") })
	})
}

func TestTwoMembersThatTheManagerCannotReachStillServe(t *testing.T) {
	s := stage(t, replicas(3))
	for _, name := range []string{"m1", "m2"} {
		s.host(name).hidden, s.api.machine(name).stuck = true, true
	}
	s.ask(plan.Source{}, fenceTimeout)
	s.runFor(10 * time.Minute)
	s.expect("send m3, fence m3")
	s.expectStatus(plan.Blocked, plan.ReasonFencing, "m3 can still connect to its etcd")

	s.host("m3").cutOff = true
	s.runFor(time.Minute)
	s.expect("delete m1, delete m2")
	s.host("m3").cutOff = false
	s.expectStatus(plan.Wait, plan.ReasonFencing, "Nothing starts until the host of m1 is gone")
	s.api.machine("m1").stuck, s.api.machine("m2").stuck = false, false
	s.finish()
	s.expectOutcome("r1", "")
}

func TestABadSourceStopsNothing(t *testing.T) {
	for failure, prepare := range map[string]func(*scene) plan.Source{
		"cannot be used":   func(s *scene) plan.Source { return plan.Source{Name: s.takeSnapshot(truncated)} },
		"invalid database": func(s *scene) plan.Source { return plan.Source{Name: s.takeSnapshot(unopenable)} },
		"no such snapshot": func(*scene) plan.Source { return plan.Source{Name: "other"} },
		"etcd has quorum":  func(*scene) plan.Source { return plan.Source{Kind: plan.FromSurvivor} },
		"offline procedure": func(s *scene) plan.Source {
			s.selfHosted = true
			return plan.Source{}
		},
	} {
		t.Run(failure, func(t *testing.T) {
			s := stage(t, replicas(3))
			s.ask(prepare(s), fenceTimeout)
			s.finish()
			if s.expectOutcome("r1", failure); s.seen[string(plan.FenceHosts)] > 0 {
				t.Error("hosts were fenced")
			}
		})
	}
}

func TestASilentSeedThatNamesNoMemberYetIsFencedLikeAnyOther(t *testing.T) {
	start := replicas(1)
	start.fresh = true
	s := stage(t, start)
	s.runUntil("a recorded cluster", func() bool { return s.api.record.ClusterID != 0 })
	s.host("m1").hidden = true
	s.ask(plan.Source{}, 0)
	s.runFor(2 * joinTimeout)
	s.expectStatus(plan.Blocked, plan.ReasonFencing, "until m1 is fenced")
}

func TestANewClusterStartsFromASnapshotWhicheverWriteIsCut(t *testing.T) {
	start := replicas(1)
	start.fresh, start.initial = true, true
	cutEveryWrite(t, start, func(*scene) {}, func(s *scene) {
		if s.oracle.kept.committed < revisionBump {
			s.t.Errorf("the cluster is at revision %d", s.oracle.kept.committed)
		}
	})
}

func TestARestoreWhoseRecordIsLostDoesNotRunAgain(t *testing.T) {
	s := stage(t, replicas(3))
	s.ask(plan.Source{}, fenceTimeout)
	s.runThrough(plan.Promote)
	restored := s.oracle.kept
	s.loseRecord()
	if s.finish(); s.oracle.kept != restored {
		t.Error("it ran again")
	}
}
