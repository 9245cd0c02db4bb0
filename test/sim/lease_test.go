package sim

import (
	"strconv"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// stallAtEveryMoment plays a scene once for each moment of each pass, with a successor that makes a few passes or many.
func stallAtEveryMoment(t *testing.T, start setup, begin func(*scene)) {
	t.Helper()
	for _, at := range []moment{amidProbes, beforeLiveRead, beforeAction} {
		for _, lead := range []int{1, 12} {
			for passes, done := 0, false; !done && !t.Failed(); passes++ {
				t.Run(momentNames[at]+" of pass "+strconv.Itoa(passes)+" for "+strconv.Itoa(lead), func(t *testing.T) {
					s := stage(t, start)
					begin(s)
					run := func(n int) {
						s.runUntil("the last pass", func() bool { n--; return n <= 0 })
					}
					run(passes)
					done = s.idle.Action == plan.Done
					s.manager.ambush, s.manager.ambushAt = func() { s.manager.stall(func() { run(lead) }) }, at
					run(1)
					s.manager.ambush = nil
					s.settle()
				})
			}
		}
	}
}

func TestTwoManagersStartOneCluster(t *testing.T) {
	start := replicas(3)
	start.fresh = true
	stallAtEveryMoment(t, start, func(*scene) {})
}

func TestTwoManagersRollACluster(t *testing.T) {
	start := replicas(1)
	start.handover = plan.None
	stallAtEveryMoment(t, start, (*scene).roll)
}

func TestTwoManagersRotateTheCAOnce(t *testing.T) {
	start := replicas(3)
	start.handover = plan.None
	stallAtEveryMoment(t, start, func(s *scene) { s.rotateCAIn(0) })
}

func TestTwoManagersUpdateOneAgentAtATime(t *testing.T) {
	for name, suspended := range map[string]bool{"a suspension ends": true, "a suspension begins": false} {
		t.Run(name, func(t *testing.T) {
			s := stage(t, replicas(3))
			s.finish()
			s.api.machine("m1").edit().Suspended = suspended
			s.upgradeManager()
			stalled := false
			var ambush func()
			ambush = func() {
				if stalled = s.manager.planner.Next().Action == plan.UpdateAgent; !stalled {
					s.manager.ambush = ambush
					return
				}
				s.api.machine("m1").edit().Suspended = !suspended
				s.manager.stall(func() {
					for range 2 {
						s.manager.pass()
					}
				})
			}
			s.manager.ambushAt, s.manager.ambush = beforeAction, ambush
			s.runUntil("the stalled update", func() bool { return stalled })
			s.api.machine("m1").edit().Suspended = false
			s.runFor(10 * time.Minute)
			s.finish()
		})
	}
}

func TestAManagerThatStallsRemovesNoMemberThatHasBecomeTheLeader(t *testing.T) {
	start := replicas(3)
	start.maxSurge = 0
	s := stage(t, start)
	s.deleteMachine("m2")
	s.runThrough(plan.CompareHashes)
	e := s.oracle.kept
	s.manager.ambushAt, s.manager.ambush = beforeLiveRead, func() {
		s.manager.stall(func() { e.leader = s.host("m2").member })
	}
	s.runThrough(plan.RemoveMember)
	s.expect("create, lead m1, remove m2")
}
