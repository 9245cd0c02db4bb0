package plan

import (
	"slices"
	"testing"
	"time"
)

var placeholder = []string{"https://etcd.invalid:2379"}

// driven has a control plane of one Machine that uses the published list.
func driven() *fixture {
	f := atRest("abc")
	f.Spec.Handover = Automatic
	list := f.Record.Endpoints
	f.ControlPlane = ControlPlane{Exists: true, Asked: list, Seen: true, Woken: true, Lists: [][]string{list}, Machines: 1, Moved: 1, Converged: true}
	return f
}

func TestTheClientSecretWaitsUntilTheControlPlaneHasSeenItsEndpoints(t *testing.T) {
	starting := func() *fixture {
		f := driven()
		f.ClientSecret, f.ControlPlane.Woken = false, false
		return f
	}
	decide(t, starting, []decision{
		{"there is no control plane yet", func(f *fixture) { f.ControlPlane = ControlPlane{} }, "Wait WaitingForControlPlane"},
		{"it has the placeholder", func(f *fixture) { f.ControlPlane.Asked = placeholder }, "OfferEndpoints HandingOver"},
		{"its controller lags", func(f *fixture) { f.ControlPlane.Seen = false }, "Wait WaitingForControlPlane"},
		{"it has local etcd", func(f *fixture) { f.ControlPlane.Fault = because(ReasonControlPlaneUnusable, "") }, "Blocked ControlPlaneUnusable"},
		{"it has seen them", func(*fixture) {}, "IssueClientSecret Publishing"},
		{"the Secret is new", func(f *fixture) { f.ClientSecret = true }, "WakeControlPlane HandingOver"},
	})
}

func TestTheFirstListWaitsUntilItIsKnownWhetherTheControlPlaneIsStacked(t *testing.T) {
	for unread, want := range map[bool]Action{false: WriteRecord, true: Blocked} {
		f := driven()
		f.ClientSecret, f.Record.Endpoints, f.Record.Foreign = false, nil, []ForeignVoter{{ID: 9}}
		f.ControlPlane = ControlPlane{Unread: unread}
		if step := publishEndpoints(&new(Planner).Analyze(new(f.view())).cluster)[0]; step.Action != want {
			t.Errorf("unread %t: got %s, want %s", unread, step.Action, want)
		}
	}
}

func TestRevertedEndpointsAreWrittenThreeTimes(t *testing.T) {
	offers := func(count int, ago time.Duration, asked []string) func(*fixture) {
		return func(f *fixture) {
			f.Record.Offer, f.ControlPlane.Asked = Offer{List: ListHash(f.Record.Endpoints), Count: count, At: f.Now.Add(-ago)}, asked
		}
	}
	decide(t, driven, []decision{
		{"the third time", offers(2, 0, placeholder), "OfferEndpoints HandingOver"},
		{"no fourth time", offers(3, 0, placeholder), "Blocked EndpointsReverted"},
		{"waiting does not start the loop again", offers(3, 2*OfferMemory, placeholder), "Blocked EndpointsReverted"},
		{"a list that holds is forgiven", offers(3, OfferMemory, urlsOf("abc")), "WriteRecord CleaningUp"},
	})
}

func TestAMemberStaysWhileAControlPlaneMachineListsIt(t *testing.T) {
	rolled := func() *fixture {
		f := driven()
		f.addVoter("z")
		f.machine("z").Ownership = Released
		return f
	}
	decide(t, rolled, []decision{
		{"none does", func(*fixture) {}, "RemoveMember RemovingMember z"},
		{"the rollout is under way", func(f *fixture) {
			f.Record.Earlier, f.ControlPlane.Converged = [][]string{urlsOf("abz")}, false
		}, "Wait WaitingForHandover"},
		{"an acknowledgement does not count", func(f *fixture) {
			f.Record.Earlier, f.ControlPlane.Converged, f.Ack = [][]string{urlsOf("abz")}, false, Ack{Set: true}
		}, "ClearAck CleaningUp"},
		{"somebody gave one an old list", func(f *fixture) {
			f.ControlPlane.Lists, f.ControlPlane.Converged = [][]string{urlsOf("abz")}, false
		}, "Wait WaitingForHandover"},
	})
}

var stable = []string{"https://etcd.example:2379"}

func behindAName() *fixture {
	f := atRest("abcz")
	f.Spec.Replicas, f.Spec.StableEndpoints, f.Spec.Drain = 3, stable, time.Minute
	f.Record.Endpoints, f.Announced, f.ServiceSince = stable, stable, f.Now.Add(-time.Hour)
	for i := range f.Machines {
		f.Machines[i].Aliases, f.Machines[i].AddedAt = stable, f.Now.Add(-time.Hour)
	}
	f.machine("z").Ownership, f.machine("z").Leaving = Released, f.Now.Add(-time.Minute)
	return f
}

func TestAMemberDrainsBehindStableEndpoints(t *testing.T) {
	decide(t, behindAName, []decision{
		{"it has drained", func(*fixture) {}, "RemoveMember RemovingMember z"},
		{"it was just released", func(f *fixture) { f.machine("z").Leaving = f.Now }, "Wait Draining"},
		{"another has just joined", func(f *fixture) { f.machine("c").AddedAt = f.Now }, "Wait Draining"},
		{"the Service is not kept", func(f *fixture) { f.ServiceSince = time.Time{} }, "Wait Draining"},
		{"the Service has only just caught up", func(f *fixture) { f.ServiceSince = f.Now }, "Wait Draining"},
		{"it is down", func(f *fixture) { f.machine("z").Leaving = f.Now; f.setHealth("z", Unhealthy) }, "RemoveMember RemovingMember z"},
	})
}

func TestStableEndpointsArePublishedOnceEveryMemberAnswersToThem(t *testing.T) {
	other := []string{"https://other.example:2379"}
	for name, test := range map[string]struct {
		published, spec []string
		renamed         string
		want            []string
	}{
		"the first, too early": {urlsOf("abc"), other, "ab", urlsOf("abc")},
		"the first":            {urlsOf("abc"), other, "abc", other},
		"another, too early":   {stable, other, "ab", stable},
		"another":              {stable, other, "abc", other},
		"none any more":        {stable, nil, "", urlsOf("abc")},
	} {
		f := behindAName()
		f.Record.Endpoints, f.Spec.StableEndpoints = test.published, test.spec
		for _, letter := range test.renamed {
			f.machine(string(letter)).Aliases = slices.Concat(stable, other)
		}
		got := test.published
		if step := Next(f.view()); step.Reason == ReasonPublishing {
			got = step.Record.Endpoints
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: published %v, want %v", name, got, test.want)
		}
	}
}

func TestMembersThatAreTakenOverAreFoundWithoutTheirNames(t *testing.T) {
	inherited := func() *fixture {
		f := atRest("abc")
		f.members[2].Name = "some-host"
		c := f.machine("c")
		c.MemberID, c.Host, c.PeerURL, c.OtherPeerURLs = 0, Host{}, "https://outside:2380", []string{"https://outside:2380"}
		return f
	}
	decide(t, inherited, []decision{
		{"by who answers", func(*fixture) {}, "RecordMember Joining c"},
		{"by any of its addresses", func(f *fixture) {
			f.setHealth("c", Unhealthy)
			f.machine("c").OtherPeerURLs = []string{"https://outside:2380", "https://c:2380"}
		}, "RecordMember Joining c"},
		{"one that is not found keeps its host", func(f *fixture) {
			f.setHealth("c", Unknown)
			f.machine("c").Deleting, f.Spec.Replicas, f.Spec.MaxSurge, f.Record.Endpoints = true, 2, 0, urlsOf("ab")
		}, "Wait Unreachable"},
		{"etcd 3.4 is only watched", func(f *fixture) { f.machine("a").Version = "3.4.16" }, "Blocked UnsupportedVersion"},
	})
}
