package sim

import (
	"strconv"
	"testing"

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
