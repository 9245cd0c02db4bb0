package plan

import (
	"testing"
	"time"
)

func TestATimerNeverFiresWithoutAFreshFailedProbe(t *testing.T) {
	expired := func() *fixture {
		f := threeAtRest()
		f.machine("c").UnhealthySince = f.Now.Add(-time.Hour)
		return f
	}
	unconfirmed := func(f *fixture) {
		f.setHealth("c", Unknown)
		f.LeaderSees = nil
	}
	decide(t, expired, []decision{
		{"the leader confirms", func(f *fixture) { f.setHealth("c", Unhealthy) }, "CreateMachine CreatingMachine"},
		{"a second before the timeout", func(f *fixture) { f.downFor("c", testTimeout-time.Second) }, "Wait Unhealthy"},
		{"it serves again", func(*fixture) {}, "Done Ready"},
		{"the leader still sees it", func(f *fixture) { f.setHealth("c", Unknown) }, "Wait Unreachable"},
		{"the leader does not say", unconfirmed, "Wait Unreachable"},
		{"nor is it released to make room", func(f *fixture) {
			unconfirmed(f)
			f.Spec.MaxSurge = 0
		}, "Wait Unreachable"},
		{"nor removed for a replacement that is ready", func(f *fixture) {
			unconfirmed(f)
			f.addHost("d", HostInstalled)
		}, "Wait Unreachable"},
		{"repair is off", func(f *fixture) {
			f.setHealth("c", Unhealthy)
			f.Spec.UnhealthyTimeout = 0
		}, "Blocked Unhealthy"},
	})
}

func TestATimerStartsOnAWholeSecondAndStopsWithoutQuorum(t *testing.T) {
	f := threeAtRest()
	start := f.Now
	f.Now = start.Add(900 * time.Millisecond)
	f.setHealth("c", Unhealthy)
	since := Assess(f.view()).Members[2].UnhealthySince
	if !since.Equal(start.Add(time.Second)) {
		t.Errorf("the timer starts at %s, want the second after %s", since, start)
	}

	f.machine("c").UnhealthySince = since
	clear(f.Probes)
	if since := Assess(f.view()).Members[2].UnhealthySince; !since.IsZero() {
		t.Errorf("the timer runs on from %s without quorum", since)
	}
}

func TestALearnerIsPromotedOnlyOnItsOwnWord(t *testing.T) {
	growing := func() *fixture {
		f := atRest("ab")
		f.Spec.Replicas = 3
		return f
	}
	decide(t, growing, []decision{
		{"it has caught up", func(f *fixture) { f.addLearner("c", 100) }, "Promote Joining c"},
		{"it lacks one entry", func(f *fixture) { f.addLearner("c", 99) }, "Wait WaitingForEtcd"},
		{"it does not answer", func(f *fixture) {
			f.addLearner("c", 100)
			f.setHealth("c", Unknown)
		}, "Wait WaitingForEtcd"},
		{"the leader does not answer", func(f *fixture) {
			f.addLearner("c", 100)
			f.setHealth("a", Unknown)
		}, "Wait WaitingForEtcd"},
	})
}

func TestAnyTraceOfDataForbidsANewCluster(t *testing.T) {
	blank := func() *fixture {
		f := atRest("a")
		f.Machines, f.Record, f.ClientSecret, f.Announced = nil, Record{Seed: "n", Token: "t"}, false, nil
		clear(f.Probes)
		f.addHost("n", HostInstalled)
		return f
	}
	decide(t, blank, []decision{
		{"no trace", func(*fixture) {}, "StartSeed Initializing n"},
		{"a cluster ID", func(f *fixture) { f.Record.ClusterID = testCluster }, "Blocked Unreachable"},
		{"a client Secret", func(f *fixture) { f.ClientSecret = true }, "Blocked AlreadyInitialized"},
		{"endpoints in status", func(f *fixture) { f.Announced = urlsOf("a") }, "Blocked AlreadyInitialized"},
		{"an etcd-ready Machine", func(f *fixture) { f.addHost("a", HostSilent).Ready = true }, "Blocked AlreadyInitialized"},
		{"a Machine with a member ID", func(f *fixture) { f.addHost("a", HostSilent).MemberID = 1 }, "Blocked AlreadyInitialized"},
	})
}

func TestWhichMemberAScaleDownReleases(t *testing.T) {
	shrinking := func() *fixture {
		f := atRest("abcd")
		f.Spec.Replicas = 3
		return f
	}
	decide(t, shrinking, []decision{
		{"the oldest that does not lead", func(*fixture) {}, "Release Releasing b"},
		{"one with delete-machine", func(f *fixture) { f.machine("d").DeleteFirst = true }, "Release Releasing d"},
		{"one that is out of date", func(f *fixture) { f.machine("c").UpToDate = false }, "Release Releasing c"},
		{"one of the fullest failure domain", func(f *fixture) { f.machine("b").FailureDomain = "alone" }, "Release Releasing c"},
		{"never a suspended one", func(f *fixture) { f.machine("b").Suspended, f.machine("b").DeleteFirst = true, true }, "Release Releasing c"},
		{"no healthy one while another is ill", func(f *fixture) {
			f.machine("d").DeleteFirst = true
			f.downFor("c", time.Second)
		}, "Wait Unhealthy"},
		{"a dead one before one with delete-machine", func(f *fixture) {
			f.machine("d").DeleteFirst = true
			f.downFor("c", testTimeout)
		}, "Release Releasing c"},
	})
}

func TestWhatAPersonSetsOnAMachine(t *testing.T) {
	decide(t, threeAtRest, []decision{
		{"delete-machine alone changes nothing", func(f *fixture) { f.machine("b").DeleteFirst = true }, "Done Ready"},
		{"remediate-machine deletes it", func(f *fixture) { f.machine("b").Remediate = true }, "DeleteMachine DeletingMachine b"},
		{"but only once it is hooked", func(f *fixture) { f.machine("b").Remediate, f.machine("b").Hooked = true, false }, "Hook Adopting b"},
		{"and not without quorum", func(f *fixture) {
			f.machine("b").Remediate = true
			clear(f.Probes)
		}, "Blocked Unreachable"},
		{"suspend outranks remediate-machine", func(f *fixture) { f.machine("b").Remediate, f.machine("b").Suspended = true, true }, "Wait Suspended"},
		{"suspend exempts from a rollout", func(f *fixture) { f.machine("b").UpToDate, f.machine("b").Suspended = false, true }, "Wait Suspended"},
		{"suspend exempts from repair", func(f *fixture) {
			f.downFor("b", time.Hour)
			f.machine("b").Suspended = true
		}, "Wait Suspended"},
		{"a stale owner reference is adopted", func(f *fixture) { f.machine("b").Ownership = Stale }, "Adopt Adopting b"},
	})
}

func TestFailedJoinsBackOff(t *testing.T) {
	for count, delay := range map[int]time.Duration{1: 5 * time.Second, 2: 10 * time.Second, 4: 40 * time.Second, 8: 10 * time.Minute, 1000: 10 * time.Minute} {
		failed := func() *fixture {
			f := atRest("ab")
			f.Spec.Replicas, f.Record.Failure = 3, Failure{Count: count, Revision: f.Spec.Revision, Machine: "gone", At: f.Now}
			return f
		}
		decide(t, failed, []decision{
			{"just before " + delay.String(), func(f *fixture) { f.Now = f.Now.Add(delay - time.Millisecond) }, "Wait BackingOff"},
			{"after " + delay.String(), func(f *fixture) { f.Now = f.Now.Add(delay) }, "CreateMachine CreatingMachine"},
			{"a new revision does not wait " + delay.String(), func(f *fixture) { f.Spec.Revision = "r2" }, "CreateMachine CreatingMachine"},
		})
	}
}

func TestTheHostThatItsProviderExplainsIsShownFirst(t *testing.T) {
	f := atRest("a")
	f.Spec.Replicas = 3
	f.addHost("b", HostSilent)
	f.addHost("c", HostSilent).Host = Host{Detail: "No subnet", Explained: true}
	if got, want := Next(f.view()).Message, "Waiting for c. No subnet."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhatHoldsEverythingStill(t *testing.T) {
	repairDue := func() *fixture {
		f := threeAtRest()
		f.downFor("c", time.Hour)
		return f
	}
	decide(t, repairDue, []decision{
		{"an obstacle", func(f *fixture) { f.Obstacle = Notice{Reason: "CAMissing"} }, "Blocked CAMissing"},
		{"but not a teardown", func(f *fixture) { f.Obstacle, f.Teardown = Notice{Reason: "CAMissing"}, Destroy }, "DeleteMachine Deleting a"},
		{"the Cluster's workers", func(f *fixture) { f.Teardown = AwaitWorkers }, "Wait WaitingForWorkers"},
		{"the Cluster's infrastructure", func(f *fixture) { f.InfrastructurePending = true }, "Wait WaitingForInfrastructure"},
	})
}
