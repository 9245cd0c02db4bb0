package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func stable(n int) setup {
	start := replicas(n)
	start.stable = true
	return start
}

func TestARolloutBehindStableEndpointsPublishesNothing(t *testing.T) {
	cutEveryWrite(t, stable(1), (*scene).roll, func(s *scene) {
		if s.steps(); s.published > 0 || s.seen["a member is drained"] == 0 {
			s.t.Errorf("%d lists were published, and %d members drained", s.published, s.seen["a member is drained"])
		}
	})
}

func TestNewMembersAnswerToTheOldStableEndpointsUntilClientsHaveMoved(t *testing.T) {
	s := stage(t, stable(1))
	s.handoverStalled = true
	s.setStableEndpoints(3)
	s.runFor(2 * time.Minute)
	if old := stableSets[1][0]; s.behind(old) != s.host("m2") || !slices.Equal(s.api.record.Endpoints, stableSets[3]) {
		t.Errorf("%s does not lead to m2, or %v is published", old, s.api.record.Endpoints)
	}
	s.handoverStalled = false
	s.finish()
}

func TestAMemberStaysWhileTheServiceIsNotOursToKeep(t *testing.T) {
	s := stage(t, stable(1))
	s.api.service.taken = true
	s.roll()
	s.runFor(time.Minute)
	s.expectStatus(plan.Wait, plan.ReasonDraining, "no selector")
	if s.idle.AsksPerson(0) || !s.idle.AsksPerson(plan.FaultPatience) {
		t.Errorf("the need is %d, want a person once the wait has lasted", s.idle.Need)
	}
	s.api.service.taken = false
	s.finish()
}

func TestADrainDoesNotRunWhileNobodyKeepsTheService(t *testing.T) {
	for name, hold := range map[string]func(*scene) (release func()){
		"in a pause": func(s *scene) func() {
			s.api.cluster.edit().paused = "The Cluster has spec.paused."
			return func() { s.api.cluster.edit().paused = "" }
		},
		"while no member answers": func(s *scene) func() {
			for _, h := range s.hosts {
				s.hideFor(h, 2*drain)
			}
			return func() {}
		},
		"behind a cache": func(s *scene) func() {
			s.manager.lag = lag{kinds: lagMachines, at: s.api.clone()}
			return func() { s.manager.lag = lag{} }
		},
	} {
		t.Run(name, func(t *testing.T) {
			start := stable(3)
			start.maxSurge = 0
			s := stage(t, start)
			s.runFor(time.Minute)
			release := hold(s)
			s.deleteMachine("m3")
			s.runFor(2 * drain)
			release()
			s.finish()
		})
	}
}
