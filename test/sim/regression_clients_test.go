package sim

import (
	"testing"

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
