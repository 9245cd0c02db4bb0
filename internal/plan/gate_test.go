package plan

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"
)

// smallState has up to five voters, named from "a", and perhaps the learner "l".
type smallState struct {
	voters string
	health map[string]Health
	leader string
}

// smallStates yields every such state in which some voter serves: without one, no rule reaches the gate.
func smallStates() iter.Seq[smallState] {
	return func(yield func(smallState) bool) {
		for n := 1; n <= 5; n++ {
			voters := "abcde"[:n]
			for _, health := range append(everyHealth(voters), everyHealth(voters+"l")...) {
				if !slices.ContainsFunc([]rune(voters), func(name rune) bool { return health[string(name)] == Healthy }) {
					continue
				}
				for _, leader := range voters {
					if !yield(smallState{voters, health, string(leader)}) {
						return
					}
				}
			}
		}
	}
}

func everyHealth(names string) []map[string]Health {
	if names == "" {
		return []map[string]Health{{}}
	}
	var all []map[string]Health
	for _, rest := range everyHealth(names[1:]) {
		for _, health := range []Health{Healthy, Unhealthy, Unknown} {
			one := maps.Clone(rest)
			one[names[:1]] = health
			all = append(all, one)
		}
	}
	return all
}

func (s smallState) fixture() *fixture {
	f := atRest(s.voters)
	f.leader, f.Record.Endpoints = idOf(s.leader), nil
	if _, found := s.health["l"]; found {
		f.addLearner("l", 100)
	}
	for name, health := range s.health {
		f.setHealth(name, health)
	}
	return f
}

var interruptions = []Action{SwitchSettings, SwitchTrust, Defragment}

// survives is the naive oracle: it writes out the voters after the change, and sees whether the healthy outnumber the rest.
// Only a sole voter may be interrupted without that.
func (s smallState) survives(action Action, subject string) (healthy []string, ok bool) {
	var others []string
	for _, name := range slices.Sorted(maps.Keys(s.health)) {
		switch {
		case name == subject && action == RemoveMember:
		case name == "l" && (name != subject || action != Promote):
		case name == subject && slices.Contains(interruptions, action):
			others = append(others, name)
		case s.health[name] == Healthy:
			healthy = append(healthy, name)
		default:
			others = append(others, name)
		}
	}
	sole := s.voters == subject && slices.Contains(interruptions, action)
	return healthy, sole || len(healthy) > len(others)
}

func TestTheGateAgreesWithANaiveOracleInEverySmallState(t *testing.T) {
	verdicts := map[bool]int{}
	for state := range smallStates() {
		f := state.fixture()
		f.addHost("n", HostInstalled)
		view := f.view()
		c := analyze(&view)
		for _, subject := range c.participants {
			actions := []Action{AddLearner}
			if subject.member != nil {
				actions = append([]Action{RemoveMember, MoveLeader}, interruptions...)
			}
			if subject.learner() {
				actions = []Action{RemoveMember, Promote}
			}
			for _, action := range actions {
				step := c.gate(Step{Action: action}, subject)
				healthy, ok := state.survives(action, subject.Name)
				verdicts[ok]++
				change := func() string { return fmt.Sprintf("%s %s in %+v", action, subject.Name, state) }
				if step.Acts() != ok {
					t.Fatalf("%s: got %s, but the oracle says %t", change(), step.Action, ok)
				}
				if !ok {
					continue
				}
				if !slices.EqualFunc(step.RequiredVoters, healthy, func(m Member, name string) bool { return m.Name == name }) {
					t.Fatalf("%s: the required voters are %v, want %v", change(), step.RequiredVoters, healthy)
				}
				if len(healthy) == 0 {
					if !strings.Contains(step.Message, "etcd does not serve meanwhile") {
						t.Fatalf("%s: the outage is not announced: %s", change(), step.Message)
					}
					continue
				}
				if step.Via == urlOf("l") || !slices.ContainsFunc(healthy, func(name string) bool { return urlOf(name) == step.Via }) {
					t.Fatalf("%s: it is sent to %q, which is no healthy voter that stays", change(), step.Via)
				}
			}
		}
	}
	t.Logf("%d changes pass and %d are held", verdicts[true], verdicts[false])
	if verdicts[true] == 0 || verdicts[false] == 0 {
		t.Error("the states do not cover both verdicts")
	}
}

func TestARemovalKeepsQuorumAndSparesTheLeaderInEverySmallState(t *testing.T) {
	for state := range smallStates() {
		view := state.fixture().view()
		c := analyze(&view)
		for _, subject := range c.participants {
			_, ok := state.survives(RemoveMember, subject.Name)
			want := Wait
			switch {
			case ok && subject.Name != state.leader:
				want = RemoveMember
			case ok && state.health[state.leader] == Healthy:
				want = MoveLeader
			}
			step := c.remove(subject, "it is to go")
			if step.Action != want {
				t.Fatalf("removing %s in %+v: got %s, want %s", subject.Name, state, step.Action, want)
			}
			if heir := step.Machine; want == MoveLeader && (heir == "l" || heir == state.leader || state.health[heir] != Healthy || step.Via != urlOf(state.leader)) {
				t.Fatalf("removing %s in %+v: leadership goes to %s through %s", subject.Name, state, heir, step.Via)
			}
		}
	}
}

func TestARestartKeepsQuorumAndSparesTheLeaderInEverySmallState(t *testing.T) {
	for state := range smallStates() {
		view := state.fixture().view()
		view.Hosting = HostedElsewhere
		c := analyze(&view)
		for _, subject := range c.all(func(s *participant) bool { return s.voter() && s.healthy() }) {
			for action, restart := range map[Action]Restart{SwitchSettings: {Settings: "new"}, SwitchTrust: {Trust: "new"}} {
				want := action
				if _, ok := state.survives(action, subject.Name); !ok {
					want = Wait
				} else if subject.Name == state.leader && len(state.voters) > 1 {
					want = MoveLeader
				}
				if step := c.restart(subject, restart); step.Action != want {
					t.Fatalf("restarting %s in %+v: got %s, want %s", subject.Name, state, step.Action, want)
				}
			}
		}
	}
}
