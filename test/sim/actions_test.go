package sim

import (
	"testing"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// requireCoverage shows the other half: that the model carries out each of plan.Actions.
func TestAnActionThatTheModelDoesNotKnowFailsTheHistory(t *testing.T) {
	s := stage(t, replicas(1))
	defer func() {
		if cause := recover(); cause != unknownAction("Unheard") {
			t.Errorf("got %v", cause)
		}
	}()
	_ = s.manager.carryOut(s.api, plan.Step{Action: "Unheard"})
}
