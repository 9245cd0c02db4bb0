package plan

import "testing"

func TestWhatOvertakesTheProbes(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*fixture)
		want   bool
	}{
		"nothing":               {func(*fixture) {}, false},
		"a new spec":            {func(f *fixture) { f.Spec.Replicas = 5 }, false},
		"a Machine is deleted":  {func(f *fixture) { f.machine("a").Deleting = true }, false},
		"a Machine is gone":     {func(f *fixture) { f.Machines = f.Machines[1:] }, false},
		"a new Machine":         {func(f *fixture) { f.addHost("d", HostFresh) }, false},
		"a new member":          {func(f *fixture) { f.addLearner("d", 0) }, true},
		"a member is forgotten": {func(f *fixture) { f.machine("a").MemberID = 0 }, true},
		"another label":         {func(f *fixture) { f.machine("a").Ready = false }, true},
		"an update in place":    {func(f *fixture) { f.machine("a").Revision = Superseded }, true},
		"another cluster":       {func(f *fixture) { f.Record.ClusterID++ }, true},
		"a restore goes on":     {func(f *fixture) { f.Record.Restore.Phase = Fencing }, true},
		"a defragmentation":     {func(f *fixture) { f.Record.Defragmented.At = f.Now }, true},
		"a restart begins":      {func(f *fixture) { f.Record.Restart.Machine = "a" }, true},
	} {
		before, again := threeAtRest(), threeAtRest()
		test.change(again)
		if got := before.Overtaken(&again.View); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
