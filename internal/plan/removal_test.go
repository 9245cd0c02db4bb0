package plan

import (
	"slices"
	"testing"
	"time"
)

func (f *fixture) calledToRemove(name string, ago time.Duration) {
	f.Record.Removals = append(f.Record.Removals, Removal{Member: idOf(name), At: f.Now.Add(-ago)})
}

func TestNothingRestsOnAVoterThatMayYetBeRemoved(t *testing.T) {
	// The action is for b, and the call was for c.
	for name, test := range map[string]struct {
		voters, down, list string
		ago                time.Duration
		action             Action
		acts               bool
	}{
		"others keep the list and the quorum":     {"abc", "", "abc", 0, RemoveMember, true},
		"it alone would keep a list":              {"abc", "", "bc", 0, RemoveMember, false},
		"the call has lapsed":                     {"abc", "", "bc", callPatience, RemoveMember, true},
		"a silent voter may hold the call":        {"abcde", "e", "bc", time.Hour, RemoveMember, false},
		"the only silent voter is the one to go":  {"abc", "b", "bc", callPatience, RemoveMember, true},
		"the quorum would need it":                {"abcd", "d", "a", 0, RemoveMember, false},
		"a dead voter goes whatever the quorum":   {"abcde", "be", "a", 0, RemoveMember, true},
		"the quorum would need it for a restart":  {"abc", "", "a", 0, SwitchTrust, false},
		"the quorum can spare both for a restart": {"abcde", "", "a", 0, SwitchTrust, true},
	} {
		f := atRest(test.voters)
		f.Record.Earlier = [][]string{urlsOf(test.list)}
		for _, down := range test.down {
			f.setHealth(string(down), Unhealthy)
		}
		f.calledToRemove("c", test.ago)
		c := &new(Planner).Analyze(new(f.view())).cluster
		if step := c.gate(Step{Action: test.action}, c.participants[1]); step.Acts() != test.acts {
			t.Errorf("%s: got %s %s", name, step.Action, step.Message)
		}
	}
}

func TestARemovalIsRecordedOnceForItsRetries(t *testing.T) {
	f := threeAtRest()
	f.calledToRemove("z", time.Hour)
	f.calledToRemove("b", time.Second)
	f.calledToRemove("c", callOffer)
	c := &new(Planner).Analyze(new(f.view())).cluster
	if got := c.recordRemoval(c.participants[1]).Removals; got != nil {
		t.Errorf("a retry writes %v", got)
	}
	want := []Removal{f.Record.Removals[1], {Member: idOf("c"), At: f.Now}}
	if got := c.recordRemoval(c.participants[2]).Removals; !slices.Equal(got, want) {
		t.Errorf("a later call writes %v, want %v", got, want)
	}
}

func TestClientsGoBackToAVoterThatMayYetBeRemovedOnlyBesideAnother(t *testing.T) {
	f := threeAtRest()
	f.Spec.Replicas, f.Record.Endpoints, f.Announced = 1, urlsOf("c"), urlsOf("c")
	f.setHealth("c", Unhealthy)
	f.StraysUnhealthySince = map[ID]time.Time{idOf("c"): f.Now.Add(-time.Hour)}
	f.Machines = []Machine{*f.machine("b")}
	f.machine("b").Deleting = true
	f.calledToRemove("b", time.Hour)
	if step := Next(f.view()); !slices.Equal(step.Record.Endpoints, urlsOf("bc")) {
		t.Errorf("got %s %s", step.Action, step.Message)
	}
}
