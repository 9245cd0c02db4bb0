package sim

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func inThreeDomains() setup {
	start := replicas(3)
	start.domains, start.handover = []string{"a", "b", "c"}, plan.None
	return start
}

// expectDomains compares those of the Machines, oldest first. A dash is none.
func (s *scene) expectDomains(want string) {
	s.t.Helper()
	var got []string
	for _, m := range s.api.machines {
		if got = append(got, m.FailureDomain); m.FailureDomain == "" {
			got[len(got)-1] = "-"
		}
	}
	if strings.Join(got, " ") != want {
		s.t.Errorf("the Machines are in %s, want %s", got, want)
	}
}

func TestNoChangeOfTheFailureDomainsReplacesAMember(t *testing.T) {
	for want, changed := range map[string]domains{
		"a b a": {reported: []string{"a", "b"}},
		"b b b": {reported: []string{"a", "b", "c"}, listed: []string{"b", "d"}},
		"- - -": {reported: []string{"a", "b", "c"}, listed: []string{}},
	} {
		s := stage(t, inThreeDomains())
		s.api.cluster.domains = changed
		s.runFor(10 * time.Minute)
		s.expect("")
		s.roll()
		s.finish()
		s.expectDomains(want)
	}
}

func TestARepairWaitsAWhileForFailureDomainsThatAreAllGone(t *testing.T) {
	gone := func() *scene {
		s := stage(t, inThreeDomains())
		s.api.cluster.domains.reported = nil
		s.kill(s.host("m3"))
		s.runFor(4 * time.Minute)
		s.expect("")
		s.expectStatus(plan.Wait, plan.ReasonWaitingForFailureDomains, "within 5m0s")
		return s
	}
	s := gone()
	s.api.cluster.domains.reported = []string{"a", "b", "c"}
	s.finish()
	s.expectDomains("a b c")

	s = gone()
	s.finish()
	s.expectDomains("a b -")
}

func TestNoMemberMakesRoomForAMachineThatCannotBePlaced(t *testing.T) {
	start := inThreeDomains()
	start.maxSurge = 0
	s := stage(t, start)
	s.api.cluster.domains.listed = []string{"d"}
	s.roll()
	s.runFor(10 * time.Minute)
	s.expect("")
	s.expectStatus(plan.Blocked, plan.ReasonFailureDomainMissing, "lacks d, so no Machine can be made")
}

func TestAFailureDomainThatMakesNoHostIsTriedTwice(t *testing.T) {
	cutEveryWrite(t, inThreeDomains(), func(s *scene) {
		s.brokenDomain = "c"
		s.kill(s.host("m3"))
	}, func(s *scene) {
		s.expectDomains("a b a")
		if made := s.seen["a failure domain makes no host"]; made != 2 {
			s.t.Errorf("%d Machines were made in c, want 2", made)
		}
	})
}

func TestARestoreWithNoHostLeftGetsPastSuchAFailureDomain(t *testing.T) {
	start := inThreeDomains()
	start.replicas = 1
	s := stage(t, start)
	s.brokenDomain = "b"
	s.kill(s.host("m1"))
	s.ask(plan.Source{}, fenceTimeout)
	s.finish()
	s.expectOutcome("r1", "")
	s.expectMachines("m4")
	s.expectDomains("c")
}

func TestOneFailedJoinKeepsTheSpread(t *testing.T) {
	s := stage(t, inThreeDomains())
	s.nextHost(func(h *host) { h.flaw = neverBoots })
	s.kill(s.host("m3"))
	s.finish()
	s.expectMachines("m1 m2 m5")
	s.expectDomains("a b c")
}

func TestAMachineWithoutAHostFollowsTheListAtOnce(t *testing.T) {
	s := stage(t, inThreeDomains())
	s.brokenDomain = "c"
	s.kill(s.host("m3"))
	s.runThrough(plan.CreateMachine)
	s.api.cluster.domains.reported = []string{"a", "b"}
	s.runFor(joinTimeout / 4)
	s.expectMachines("m1 m2 m3 m4")

	s.api.cluster.domains.listed = []string{"b"}
	s.finish()
	s.expectDomains("a b b")
	if slices.Contains(s.steps(), "give up") {
		t.Error("it waited for the join timeout")
	}
}

func TestAMachineStaysInTheFailureDomainThatItsProviderChose(t *testing.T) {
	s := stage(t, inThreeDomains())
	s.api.cluster.domains.listed, s.defaultDomain = []string{}, "z"
	s.nextHost(func(h *host) { h.readyAt += time.Minute })
	s.kill(s.host("m3"))
	s.finish()
	s.expectMachines("m1 m2 m4")
	s.expectDomains("a b z")
}

func TestAFaultOfAllFailureDomainsKeepsTheSpread(t *testing.T) {
	for name, tt := range map[string]struct {
		flaw flaw
		want string
	}{
		"no host is made":     {neverBoots, "c a b"},
		"no host can install": {cannotInstall, "a b c"},
	} {
		t.Run(name, func(t *testing.T) {
			start := inThreeDomains()
			start.maxSurge = 1
			s := stage(t, start)
			for range 4 {
				s.nextHost(func(h *host) { h.flaw = tt.flaw })
			}
			s.roll()
			s.finish()
			s.expectDomains(tt.want)
		})
	}
}

func TestARestoreDoesNotWaitForFailureDomains(t *testing.T) {
	start := inThreeDomains()
	start.replicas = 1
	s := stage(t, start)
	s.api.cluster.domains.reported = nil
	s.kill(s.host("m1"))
	s.ask(plan.Source{}, fenceTimeout)
	s.runFor(4 * time.Minute)
	s.expectOutcome("r1", "")
}
