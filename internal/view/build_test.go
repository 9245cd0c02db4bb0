package view

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

var today = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// oneMember is a cluster at rest.
func oneMember() *Inputs {
	return &Inputs{
		Now: today,
		Objects: Objects{
			Spec:      plan.Spec{Cluster: "prod", Revision: "new"},
			Lifecycle: plan.Lifecycle{Machines: 1, Offered: true, Cluster: plan.ClusterLifecycle{HasControlPlane: true, OwnsEtcd: true}},
			Machines:  []Machine{{Machine: plan.Machine{Name: "a", ClientURL: "https://a", Version: "3.5.1"}, Origin: plan.Origin{Revision: "new"}}},
		},
		Probes: Probes{
			Members: map[string]plan.Probe{"https://a": {Answer: plan.Serving}},
			Hosts:   []Host{{Host: plan.Host{Agent: true, Stage: plan.HostRunning}}},
		},
	}
}

func TestBuildChangesNoInput(t *testing.T) {
	inputs := func() *Inputs {
		in := oneMember()
		in.Objects.Domains = Domains{Listed: true, Wanted: []string{"b", "a"}}
		in.Objects.Leftovers = []plan.Leftover{{Used: true}}
		in.Probes.Hosts[0].Stage = plan.HostInstallFailed
		return in
	}
	in := inputs()
	if Build(in); !reflect.DeepEqual(in, inputs()) {
		t.Errorf("they are now %+v", in)
	}
}

func TestWhichObstacleIsShown(t *testing.T) {
	cluster, stored := plan.Notice{Reason: "Cluster"}, plan.Notice{Reason: "Stored"}
	for _, test := range []struct {
		cluster, stored plan.Notice
		deleting        bool
		want            plan.Reason
	}{
		{},
		{stored: stored, want: stored.Reason},
		{stored: stored, deleting: true, want: plan.ReasonDeletionRefused},
		{cluster: cluster, stored: stored, deleting: true, want: cluster.Reason},
	} {
		in := oneMember()
		in.Objects.ClusterFault, in.Objects.StoredFault, in.Objects.Lifecycle.Deleting = test.cluster, test.stored, test.deleting
		in.Objects.Lifecycle.Deletion.Owned = []bool{true}
		if v := Build(in); v.Obstacle.Reason != test.want || v.Finalizing != test.deleting || v.Teardown != plan.NoTeardown {
			t.Errorf("%+v: obstacle %q, finalizing %t, teardown %d", test, v.Obstacle.Reason, v.Finalizing, v.Teardown)
		}
	}
}

func TestTheHostOfAMachineThatWasForcedAwayWaitsForTheWorkers(t *testing.T) {
	for leftover, want := range map[plan.Leftover]plan.Teardown{{Used: true}: plan.AwaitWorkers, {}: plan.Destroy} {
		in := &Inputs{Objects: Objects{
			Leftovers: []plan.Leftover{leftover}, Lifecycle: plan.Lifecycle{Cluster: plan.ClusterLifecycle{Deleting: true, OwnsEtcd: true}},
		}}
		if got := Build(in).Teardown; got != want {
			t.Errorf("%+v: got %d, want %d", leftover, got, want)
		}
	}
}

func TestAMachine(t *testing.T) {
	for name, test := range map[string]struct {
		change          func(*Machine, *Host)
		version         string
		upToDate, agent bool
	}{
		"at rest":                      {func(*Machine, *Host) {}, "3.5.1", true, true},
		"its agent tells the version":  {func(_ *Machine, h *Host) { h.Version = "3.6.1" }, "3.6.1", true, true},
		"of another revision":          {func(m *Machine, _ *Host) { m.Origin.Revision = "old" }, "3.5.1", false, true},
		"sealed by the agents' old CA": {func(m *Machine, _ *Host) { m.Seal = plan.SealRetiring }, "3.5.1", false, true},
		"with a broken seal":           {func(m *Machine, _ *Host) { m.Seal = plan.SealBroken }, "3.5.1", true, false},
	} {
		in := oneMember()
		test.change(&in.Objects.Machines[0], &in.Probes.Hosts[0])
		if m := Build(in).Machines[0]; m.Version != test.version || m.UpToDate != test.upToDate || m.Host.Agent != test.agent {
			t.Errorf("%s: version %s, up to date %t, agent %t", name, m.Version, m.UpToDate, m.Host.Agent)
		}
	}
}

func TestTheQuota(t *testing.T) {
	for name, test := range map[string]struct {
		probe      plan.Probe
		flag, want int64
	}{
		"etcd tells it":     {plan.Probe{Answer: plan.Serving, Quota: 5}, 7, 5},
		"the flag":          {plan.Probe{Answer: plan.Answered}, 7, 7},
		"no flag":           {plan.Probe{Answer: plan.Serving}, 0, 2 << 30},
		"a negative flag":   {plan.Probe{Answer: plan.Serving}, -1, 1 << 50},
		"etcd does not run": {plan.Probe{Answer: plan.Refused}, 7, 0},
	} {
		in := oneMember()
		in.Probes.Members["https://a"], in.Objects.Machines[0].Quota = test.probe, test.flag
		if got := Build(in).Probes["https://a"].Quota; got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestWhichFailureDomainsAreUsable(t *testing.T) {
	ab, wanted := []string{"a", "b"}, []string{"c", "b", "c"}
	for name, test := range map[string]struct {
		domains         Domains
		pending         bool
		usable, missing []string
		timerRuns       bool
	}{
		"the control plane's":          {domains: Domains{Reported: ab, ControlPlane: ab[:1]}, usable: ab[:1]},
		"none for a control plane":     {domains: Domains{Reported: []string{"b"}}, timerRuns: true},
		"but one that a Machine is in": {domains: Domains{Reported: ab}},
		"none yet":                     {pending: true},
		"an empty list":                {domains: Domains{Listed: true, Reported: ab, ControlPlane: ab}},
		"a list":                       {domains: Domains{Listed: true, Wanted: wanted, Reported: ab}, usable: []string{"b"}, missing: []string{"c"}},
		"a list, and none yet":         {domains: Domains{Listed: true, Wanted: wanted}, pending: true, usable: []string{"b", "c"}},
		"a list, and no Cluster":       {domains: Domains{Listed: true, Wanted: wanted, NoCluster: true}, usable: []string{"b", "c"}, timerRuns: true},
	} {
		in := oneMember()
		in.Objects.Domains, in.Objects.InfrastructurePending, in.Objects.Machines[0].FailureDomain = test.domains, test.pending, "a"
		v := Build(in)
		if !slices.Equal(v.Spec.FailureDomains, test.usable) || !slices.Equal(v.Spec.MissingDomains, test.missing) ||
			v.Spec.DomainsListed != test.domains.Listed || v.NoDomainsSince.IsZero() == test.timerRuns {
			t.Errorf("%s: usable %v, missing %v, listed %t, none since %s", name, v.Spec.FailureDomains, v.Spec.MissingDomains, v.Spec.DomainsListed, v.NoDomainsSince)
		}
	}
}

func TestATimerRunsForAsLongAsItsCause(t *testing.T) {
	failingSince := func(v *plan.View) time.Time { return v.Machines[0].Host.FailingSince }
	for name, test := range map[string]struct {
		cause func(*Inputs)
		read  func(*plan.View) time.Time
	}{
		"no failure domain": {func(in *Inputs) { in.Objects.Domains = Domains{} }, func(v *plan.View) time.Time { return v.NoDomainsSince }},
		"a failed install":  {func(in *Inputs) { in.Probes.Hosts[0].Stage = plan.HostInstallFailed }, failingSince},
		"a failed staging":  {func(in *Inputs) { in.Probes.Hosts[0].Staged.Error = "404" }, failingSince},
	} {
		var timers Timers
		// The cause is there in every minute but the third.
		for minute, want := range []time.Time{today, today, {}, today.Add(3 * time.Minute)} {
			in := oneMember()
			in.Now, in.Memory.Timers, in.Objects.Domains.ControlPlane = today.Add(time.Duration(minute)*time.Minute), timers, []string{"a"}
			if minute != 2 {
				test.cause(in)
			}
			v := Build(in)
			if timers = TimersOf(&v); !test.read(&v).Equal(want) {
				t.Errorf("%s, minute %d: since %s, want %s", name, minute, test.read(&v), want)
			}
		}
	}
}

func TestTheCredentials(t *testing.T) {
	due := plan.CA{RotateAfter: today}
	rolled := &plan.ClientRollout{Renewed: today.Add(-time.Hour), Listed: true, ReadAt: today, Replicas: 1, Machines: []plan.ClientMachine{{Name: "new", Created: today}}}
	for name, test := range map[string]struct {
		stored Credentials
		want   plan.Credentials
	}{
		"none are loaded":          {},
		"etcd's CA is due":         {Credentials{EtcdCA: due}, plan.Credentials{Rotation: plan.RotationDue}},
		"the agents' CA is due":    {Credentials{AgentCA: due}, plan.Credentials{AgentCA: plan.RotationDue}},
		"a bad next CA":            {Credentials{EtcdCA: plan.CA{NextFault: "bad"}}, plan.Credentials{Rotation: plan.RotationDue, NextFault: "bad"}},
		"a person's CA":            {Credentials{Brought: true}, plan.Credentials{OwnCA: true}},
		"whose next is left to us": {Credentials{Brought: true, Generate: true}, plan.Credentials{}},
		"no client Secret":         {Credentials{EtcdCA: plan.CA{Next: true}}, plan.Credentials{Rotation: plan.Introducing}},
		"a stale one": {
			Credentials{EtcdCA: plan.CA{Next: true}, Client: ClientCertificate{Exists: true}},
			plan.Credentials{Rotation: plan.Introducing, ClientStale: true},
		},
		"nobody holds an earlier one": {Credentials{Client: ClientCertificate{Rollout: rolled}}, plan.Credentials{}},
		"its holders are replaced": {
			Credentials{Client: ClientCertificate{HeldExpiry: today, Rollout: rolled}},
			plan.Credentials{HeldExpiry: today}.Following(*rolled, today),
		},
	} {
		if got := Build(&Inputs{Now: today, Credentials: test.stored}).Credentials; got != test.want {
			t.Errorf("%s:\n got %+v\nwant %+v", name, got, test.want)
		}
	}
}

func TestADrainBeginsWhenTheServiceIsWritten(t *testing.T) {
	at := func(minute int) time.Time { return today.Add(time.Duration(minute) * time.Minute) }
	var timers Timers
	for minute, pass := range []struct {
		released, want int
		kept           bool
	}{{0, 0, false}, {0, 1, false}, {0, 2, true}, {0, 2, true}, {0, 2, false}, {4, 5, true}, {4, 5, false}} {
		in := oneMember()
		in.Now, in.Memory.Timers = at(minute), timers
		in.Objects.Machines[0].Leaving, in.Objects.Machines[0].Aliases = at(pass.released), []string{"https://stable"}
		v := Build(in)
		if got := v.Machines[0].Leaving; !got.Equal(at(pass.want)) {
			t.Errorf("minute %d: since %s, want minute %d", minute, got, pass.want)
		}
		if timers = TimersOf(&v); pass.kept {
			timers.ServiceKept(&v, in.Now)
		}
	}
}
