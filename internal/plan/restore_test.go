package plan

import (
	"testing"
	"time"
)

// verifying is three healthy members, of which a has been chosen to restore a snapshot under the token "new".
func verifying() *fixture {
	f := threeAtRest()
	f.Hosting, f.Token = HostedElsewhere, "newer"
	f.Recovery.Requests = []Request{{Name: "undo", Begun: true, FenceTimeout: 30 * time.Second}}
	f.Record.Restore = Restore{Name: "undo", Phase: Verifying, Since: f.Now, Token: "new", Seed: "a", Source: Source{Name: "old", Version: "3.6.18"}}
	for i := range f.Machines {
		f.Machines[i].Host.Agent = true
	}
	return f
}

// fencing has the data ready on a. Only c is still to be fenced, and is silent.
func fencing() *fixture {
	f := verifying()
	f.Record.Restore.Phase, f.Record.Restore.Old = Fencing, []OldHost{{Name: "a", Fenced: true}, {Name: "b", Fenced: true}, {Name: "c"}}
	clear(f.Probes)
	f.machine("a").Host = Host{Stage: HostStopped, Agent: true, Fence: Fence{Token: "new"}, Restored: Job{For: "new", Done: true}}
	f.machine("b").Host = Host{Stage: HostStopped, Agent: true, Fence: Fence{Token: "new"}}
	f.machine("c").Host = Host{}
	return f
}

func (f *fixture) after(d time.Duration) *fixture {
	f.Now = f.Now.Add(d)
	return f
}

func (f *fixture) failTransfer() *fixture {
	f.Recovery.Transfer = Transfer{Error: "refused", FailingSince: f.Now}
	return f
}

// runs gives every member and the spec that version, and every host an agent.
func (f *fixture) runs(version string) *fixture {
	f.Spec.Version = version
	for i := range f.Machines {
		m := &f.Machines[i]
		p := f.Probes[m.ClientURL]
		m.Version, p.Version, m.Host.Agent, m.Host.Stage = version, version, true, HostRunning
		f.Probes[m.ClientURL] = p
	}
	return f
}

func (f *fixture) surviving() {
	clear(f.Probes)
	f.Record.Restore.Source, f.Record.Restore.Seed = Source{Kind: FromSurvivor}, ""
}

func TestARestoreSavesTheDataThatItReplaces(t *testing.T) {
	ready := func() *fixture {
		f := verifying()
		f.machine("a").Host.Restored, f.Recovery.OldData.Name = Job{For: "new", Done: true}, "before"
		return f
	}
	begun := func(f *fixture) *fixture {
		f.Recovery.OldData.Exists, f.Recovery.OldData.Created = true, f.Now
		return f
	}
	saved := func(f *fixture) *fixture {
		f.Recovery.OldData.Done, f.Recovery.OldData.Ended, f.Recovery.OldDataAgain.Name = true, f.Now, "again"
		return begun(f)
	}
	stale := func(f *fixture) *fixture { return saved(f).after(saveLife + time.Second) }
	again := func(f *fixture) *RequiredSnapshot {
		g := &stale(f).Recovery.OldDataAgain
		g.Exists, g.Created = true, f.Now
		return g
	}
	decide(t, ready, []decision{
		{"once more if the seed took longer", func(f *fixture) { stale(f) }, "SaveOldData TakingSnapshot"},
		{"but only when that is ready", func(f *fixture) { stale(f).machine("a").Host.Restored.Done = false }, "Wait Restoring"},
		{"and waits for that too", func(f *fixture) { again(f) }, "Wait TakingSnapshot"},
		{"and never a third time", func(f *fixture) {
			g := again(f)
			g.Done, g.Ended = true, f.Now
			f.after(time.Minute)
		}, "WriteRecord Fencing"},
		{"once its source is ready", func(*fixture) {}, "SaveOldData TakingSnapshot"},
		{"or has arrived whole", func(f *fixture) { f.machine("a").Host.Restored.Done = false }, "SaveOldData TakingSnapshot"},
		{"but not before", func(f *fixture) { f.machine("a").Host.Restored, f.Recovery.Transfer.Running = Job{}, true }, "Wait Restoring"},
		{"which stops nothing yet", func(f *fixture) {
			saved(f).machine("a").Host.Restored.Done = false
		}, "Wait Restoring"},
		{"and waits for that", func(f *fixture) { begun(f) }, "Wait TakingSnapshot"},
		{"until it is done", func(f *fixture) { saved(f) }, "WriteRecord Fencing"},
		{"or has failed", func(f *fixture) { begun(f).Recovery.OldData.Failure = "refused" }, "WriteRecord Fencing"},
		{"or is late", func(f *fixture) { begun(f).after(savePatience) }, "WriteRecord Fencing"},
		{"which a large one is not", func(f *fixture) { begun(f).after(savePatience).sized(8<<30, 8<<30) }, "Wait TakingSnapshot"},
		{"but not without storage", func(f *fixture) { f.Recovery.OldData.Name = "" }, "WriteRecord Fencing"},
		{"even if its member misses a probe", func(f *fixture) {
			begun(f).after(savePatience).Record.Restore.OldSize = 8 << 30
			clear(f.Probes)
		}, "Wait TakingSnapshot"},
		{"a missed probe skips nothing", func(f *fixture) { clear(f.runs("3.6.18").Probes) }, "SaveOldData TakingSnapshot"},
		{"but no member is no snapshot", func(f *fixture) {
			clear(f.Probes)
			for i := range f.Machines {
				f.Machines[i].Host.Stage = HostStopped
			}
		}, "WriteRecord Fencing"},
	})
}

func TestARestoreThatHasStoppedNothing(t *testing.T) {
	decide(t, verifying, []decision{
		{"sends its snapshot", func(*fixture) {}, "SendSnapshot Restoring a"},
		{"waits for a store that is down", func(f *fixture) { f.failTransfer() }, "Wait StepFailed"},
		{"but not for ever", func(f *fixture) { f.failTransfer().after(sourcePatience) }, "WriteRecord RestoreFailed"},
		{"counts from the first failure", func(f *fixture) { f.after(time.Hour).failTransfer() }, "Wait StepFailed"},
		{"gives a large snapshot longer", func(f *fixture) { f.failTransfer().after(45 * time.Minute).Record.Restore.Source.Size = 8 << 30 }, "Wait StepFailed"},
		{"is refused while etcd denies the manager", func(f *fixture) { f.Denied, f.Hosting = true, HostingUnknown }, "WriteRecord RestoreFailed"},
		{"takes no seed that cannot move the revision ahead", func(f *fixture) {
			f.runs("3.5.9").Record.Restore.Seed = ""
			f.Record.Restore.Source.Version = "3.5.9"
		}, "WriteRecord RestoreFailed"},
		{"makes one that can", func(f *fixture) {
			f.runs("3.5.9").Record.Restore.Seed = ""
			f.Record.Restore.Source.Version, f.Spec.Version = "3.5.9", "3.5.10"
		}, "CreateMachine CreatingMachine"},
		{"fences no survivor that could not restore", func(f *fixture) { f.runs("3.5.9").surviving() }, "WriteRecord RestoreFailed"},
		{"but one that could", func(f *fixture) { f.runs("3.5.10").surviving() }, "Rehearse Fencing"},
		{"fails with its host", func(f *fixture) { f.machine("a").Host.Restored = Job{For: "new", Error: "no room"} }, "WriteRecord RestoreFailed"},
		{"is not replaced under its name", func(f *fixture) { f.Recovery.Requests[0].Source.Name = "other" }, "WriteRecord RestoreFailed"},
		{"finishes the Machine that it began", func(f *fixture) {
			f.Record.Restore.Seed, f.Leftovers = "", []Leftover{{Name: "d", Revision: "r1"}}
			for _, name := range []string{"a", "b", "c"} {
				f.setHealth(name, Unknown)
			}
		}, "CreateMachine CreatingMachine d"},
		{"is refused where the manager runs", func(f *fixture) { f.Hosting = SelfHosted }, "WriteRecord RestoreFailed"},
		{"does not run again when its record is lost", func(f *fixture) { f.Record = Record{} }, "WriteRecord RestoreFailed"},
	})
}

func TestARestoreThatHasStoppedEtcd(t *testing.T) {
	off := func(f *fixture) {
		f.Recovery.Requests[0].PoweredOff = []string{"c"}
		f.machine("c").Deleting, f.machine("c").Hooked = true, false
	}
	decide(t, fencing, []decision{
		{"gives a silent host time", func(*fixture) {}, "Wait Fencing"},
		{"and then deletes it", func(f *fixture) { f.after(30 * time.Second).Recovery.Heard = map[string]string{"c": ""} }, "DeleteMachine Fencing c"},
		{"but not before the others were asked", func(f *fixture) { f.after(time.Hour) }, "Wait Fencing"},
		{"nor while it answers the manager", func(f *fixture) {
			f.after(time.Hour).Recovery.Heard = map[string]string{"c": ""}
			f.Probes[urlOf("c")] = Probe{Answer: Answered, ClusterID: testCluster, MemberID: idOf("c")}
		}, "Blocked Fencing"},
		{"nor while one reaches its etcd", func(f *fixture) { f.after(time.Hour).Recovery.Heard = map[string]string{"c": "a"} }, "Blocked Fencing"},
		{"but not before the data is ready", func(f *fixture) { f.after(time.Hour).machine("a").Host.Restored.Done = false }, "Wait Restoring"},
		{"takes a person's word", off, "WriteRecord Fencing"},
		{"but not against a member that answers", func(f *fixture) {
			off(f)
			f.Probes[urlOf("c")] = Probe{Answer: Answered, ClusterID: testCluster + 1}
		}, "Wait Fencing"},
		{"deletes a host that has lost its Machine", func(f *fixture) {
			off(f.after(time.Hour))
			f.Recovery.Standing, f.Leftovers = []string{"d"}, []Leftover{{Name: "d"}}
			f.Recovery.Heard = map[string]string{"d": ""}
		}, "DiscardLeftover CleaningUp d"},
		{"unless another reaches its etcd", func(f *fixture) {
			off(f.after(time.Hour))
			f.Recovery.Standing, f.Leftovers = []string{"d"}, []Leftover{{Name: "d"}}
			f.Recovery.Heard = map[string]string{"d": "b"}
		}, "Blocked Fencing"},
		{"keeps a member that is ahead of its survivor", func(f *fixture) {
			f.after(time.Hour).Record.Restore.Source = Source{Kind: FromSurvivor, Revision: 500}
			f.Probes[urlOf("c")] = Probe{Answer: Answered, ClusterID: testCluster, MemberID: idOf("c"), Revision: 900}
		}, "Blocked Fencing"},
		{"shows a failure of its host", func(f *fixture) { f.machine("a").Host.Restored = Job{For: "new", Error: "no room"} }, "Blocked RestoreFailed"},
	})
}

func TestARestoreStartsOverWithoutForgettingTheOldHosts(t *testing.T) {
	f := fencing().after(restoreRetry)
	f.machine("a").Host.Restored = Job{For: "new", Error: "no room"}
	r := Next(f.view()).Record.Restore
	if r.Token != "newer" || r.Phase != Verifying || len(r.Old) != 3 || r.Old[0].Fenced {
		t.Errorf("got %+v, want a new token and three hosts to fence under it", r)
	}
}

func TestARestoreBeginsAboveWhatTheMembersShow(t *testing.T) {
	f := threeAtRest()
	f.Recovery.Requests = []Request{{Name: "undo"}}
	f.Probes[urlOf("b")] = Probe{Answer: Serving, ClusterID: testCluster, MemberID: idOf("b"), Revision: 5_000_000_000}
	if after := Next(f.view()).Record.Restore.After; after != 5_000_000_000 {
		t.Errorf("got %d, want the revision of b", after)
	}
}
