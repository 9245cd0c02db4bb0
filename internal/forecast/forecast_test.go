package forecast

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// atRest has members old-1 and so on, of which the first leads, under a KubeadmControlPlane of three.
func atRest(replicas int) plan.View {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	v := plan.View{
		Now: now, Token: "token", ClientSecret: true, ServiceSince: now.Add(-time.Hour), Hosting: plan.HostedElsewhere,
		Spec: plan.Spec{
			Replicas: replicas, MaxSurge: replicas, Version: "3.6.18", Revision: "new", Settings: "next", Handover: plan.Automatic,
			UnhealthyTimeout: 150 * time.Second, JoinTimeout: 20 * time.Minute, Drain: time.Minute,
		},
		Record: plan.Record{ClusterID: 0xc1}, Probes: map[string]plan.Probe{}, LeaderSees: map[plan.ID]bool{},
		Credentials: plan.Credentials{Issuer: "ca", Trust: "ca", CAExpiry: now.AddDate(9, 0, 0), ClientExpiry: now.AddDate(1, 0, 0)},
	}
	var members []plan.Member
	for i := 1; i <= replicas; i++ {
		name := fmt.Sprint("old-", i)
		member := plan.Member{ID: plan.ID(i), Name: name, ClientURL: "https://" + name + ":2379", PeerURL: "https://" + name + ":2380"}
		members, v.Record.Endpoints, v.LeaderSees[member.ID] = append(members, member), append(v.Record.Endpoints, member.ClientURL), true
		v.Machines = append(v.Machines, plan.Machine{
			Name: name, Ownership: plan.Owned, Hooked: true, UpToDate: true, Ready: true, Version: "3.6.18",
			MemberID: member.ID, ClientURL: member.ClientURL, PeerURL: member.PeerURL,
			Host: plan.Host{Stage: plan.HostRunning, Agent: true, Issuer: "ca", Trust: "ca", Expiry: now.AddDate(1, 0, 0)},
		})
	}
	for _, member := range members {
		v.Probes[member.ClientURL] = plan.Probe{Answer: plan.Serving, ClusterID: 0xc1, MemberID: member.ID, Leader: 1, Members: members}
	}
	v.Announced = v.Record.Endpoints
	v.ControlPlane = plan.ControlPlane{
		Exists: true, Seen: true, Woken: true, Converged: true, Machines: 3, Moved: 3, Asked: v.Announced, Lists: [][]string{v.Announced},
	}
	return v
}

func outdate(v *plan.View) {
	for i := range v.Machines {
		v.Machines[i].UpToDate = false
	}
}

func inPlace(v *plan.View) {
	for i := range v.Machines {
		v.Machines[i].UpToDate, v.Machines[i].InPlace, v.Machines[i].SameHost = false, true, true
	}
}

func stop(v *plan.View, i int) {
	delete(v.Probes, v.Machines[i].ClientURL)
	v.LeaderSees[v.Machines[i].MemberID], v.Machines[i].Host = false, plan.Host{}
}

func addSpare(v *plan.View) {
	v.Spec.Spares++
	v.Machines = append(v.Machines, plan.Machine{
		Name: "spare", Ownership: plan.Owned, Hooked: true, UpToDate: true, Spare: true, Version: "3.6.18",
		ClientURL: "https://spare:2379", PeerURL: "https://spare:2380", Host: plan.Host{Stage: plan.HostInstalled, Agent: true},
	})
}

func TestForecasts(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*plan.View)
		// want is the end, the peak, created/deleted Machines, restarts and control-plane rollouts.
		want, step string
	}{
		"at rest":    {func(*plan.View) {}, "Ready 3 0/0 0 0", ""},
		"scale up":   {func(v *plan.View) { v.Spec.Replicas = 5 }, "Ready 5 2/0 0 1", "Promoting new-2"},
		"scale down": {func(v *plan.View) { v.Spec.Replicas = 1 }, "Ready 3 0/2 0 1", "Releasing old-2"},
		"replace":    {outdate, "Ready 6 3/3 0 1", "Waiting for the control plane"},
		"a new CA for hosts without agents": {func(v *plan.View) {
			v.Credentials.Rotation = plan.RotationDue
			for i := range v.Machines {
				v.Machines[i].TakenOver, v.Machines[i].Host = true, plan.Host{}
			}
		}, "Ready 6 3/3 3 3", "Dropping the old CA"},
		"surge 1": {func(v *plan.View) { outdate(v); v.Spec.MaxSurge = 1 }, "Ready 4 3/3 0 3", ""},
		"surge 0": {func(v *plan.View) { outdate(v); v.Spec.MaxSurge = 0 }, "Ready 3 3/3 0 3", "make room"},
		"manual": {func(v *plan.View) { outdate(v); v.Spec.Handover, v.ControlPlane = plan.Manual, plan.ControlPlane{} },
			"Ready 6 3/3 0 1", "Point every client"},
		"to stable endpoints": {func(v *plan.View) { outdate(v); v.Spec.StableEndpoints = []string{"https://etcd:2379"} },
			"Ready 6 3/3 0 1", "Publishing the endpoints https://etcd:2379."},
		"in place": {inPlace, "Ready 3 0/0 3 0", "Moving leadership from old-1"},
		"a minor version": {func(v *plan.View) { inPlace(v); v.Spec.Version, v.PreUpgradeSnapshot.Name = "3.7.0", "guard" },
			"Ready 3 0/0 3 0", "Taking the EtcdSnapshot guard"},
		"a downgrade":            {func(v *plan.View) { outdate(v); v.Spec.Version = "3.5.32" }, "UnsafeUpgrade 3 0/0 0 0", ""},
		"a member down":          {func(v *plan.View) { stop(v, 2) }, "Ready 4 1/1 0 1", "It is repaired if that lasts"},
		"a spare":                {func(v *plan.View) { v.Spec.Spares = 1 }, "Ready 4 1/0 0 0", "Creating a spare"},
		"a repair with a spare":  {func(v *plan.View) { addSpare(v); stop(v, 2) }, "Ready 4 1/1 0 1", "Taking the spare"},
		"a rollout with a spare": {func(v *plan.View) { addSpare(v); outdate(v) }, "Ready 7 4/4 0 1", "Creating a spare"},
		"no quorum":              {func(v *plan.View) { outdate(v); stop(v, 0); stop(v, 1); stop(v, 2) }, "Unreachable 3 0/0 0 0", ""},
		"suspended":              {func(v *plan.View) { inPlace(v); v.Machines[1].Suspended = true }, "Suspended 3 0/0 2 0", ""},
		"paused":                 {func(v *plan.View) { outdate(v); v.Paused = "It is paused." }, "Ready 6 3/3 0 1", "It is paused."},
		"a new CA":               {func(v *plan.View) { v.Credentials.Rotation = plan.RotationDue }, "Ready 3 0/0 6 2", "Dropping the old CA"},
	} {
		t.Run(name, func(t *testing.T) {
			view, untouched := atRest(3), atRest(3)
			test.change(&view)
			test.change(&untouched)
			f, err := Run(view)
			if err != nil {
				t.Fatal(err)
			}
			var told string
			for _, step := range append(f.Steps, f.End) {
				told += step.Message + "\n"
			}
			got := fmt.Sprintf("%s %d %d/%d %d %d", f.End.Reason, f.PeakMachines, f.CreatedMachines, f.DeletedMachines, f.Restarts, f.ControlPlaneRollouts)
			if got != test.want || !strings.Contains(told, test.step) {
				t.Errorf("got %s, want %s and %q in:\n%s", got, test.want, test.step, told)
			}
			if !reflect.DeepEqual(view, untouched) {
				t.Error("the caller's View was changed")
			}
		})
	}
}

func TestEveryRolloutEndsWithinItsCap(t *testing.T) {
	sizes := []int{1, 3, 5, 7}
	for _, from := range sizes {
		for _, to := range sizes {
			for surge := 1 - min(to/3, 1); surge <= 7; surge++ {
				for _, handover := range []plan.Handover{plan.Automatic, plan.Manual, plan.None} {
					v := atRest(from)
					outdate(&v)
					if v.Spec.Replicas, v.Spec.MaxSurge, v.Spec.Handover = to, surge, handover; handover != plan.Automatic {
						v.ControlPlane = plan.ControlPlane{}
					}
					f, err := Run(v)
					if err != nil || f.End.Action != plan.Done || f.CreatedMachines != to || f.DeletedMachines != from || f.PeakMachines > max(from, to+surge) {
						t.Errorf("%d to %d members, surge %d, hand-over %d: %v, %+v", from, to, surge, handover, err, f)
					}
				}
			}
		}
	}
}

func TestAnUnforeseeableActionIsAnError(t *testing.T) {
	v := atRest(3)
	v.Machines[0].Host.Outdated = true
	if _, err := Run(v); err == nil || !strings.Contains(err.Error(), string(plan.UpdateAgent)) || !strings.Contains(err.Error(), needsHosts) {
		t.Errorf("got %v", err)
	}
}

func TestAnUnknownActionIsAnError(t *testing.T) {
	err := newWorld(atRest(3)).apply(plan.Step{Action: "Unheard", Machine: "old-1"})
	if err == nil || !strings.Contains(err.Error(), "Unheard") || !strings.Contains(err.Error(), "does not know") {
		t.Errorf("got %v", err)
	}
}

func TestEveryActionHasAnEffectOrAReasonForNone(t *testing.T) {
	for _, action := range plan.Actions() {
		if (effects[action] == nil) == (unforeseeable[action] == "") {
			t.Errorf("%s must be in exactly one of effects and unforeseeable", action)
		}
	}
	if entries, actions := len(effects)+len(unforeseeable), len(plan.Actions()); entries != actions {
		t.Errorf("there are %d entries for %d actions", entries, actions)
	}
}
