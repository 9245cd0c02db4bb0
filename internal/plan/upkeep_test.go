package plan

import (
	"strings"
	"testing"
	"time"
)

func (f *fixture) sized(size, inUse int64) *fixture {
	for url, p := range f.Probes {
		p.Size, p.InUse, p.Quota = size, inUse, 10<<30
		f.Probes[url] = p
	}
	return f
}

func (f *fixture) withDiskFree(free int64) {
	for i := range f.Machines {
		f.Machines[i].Host.DiskFree = free
	}
}

func TestDefragmentationDoesNoHarm(t *testing.T) {
	bloated := func() *fixture {
		f := threeAtRest().runs("3.6.5").sized(3<<30, 1<<30)
		f.Spec.Defragment = true
		f.withDiskFree(2 << 30)
		return f
	}
	decide(t, bloated, []decision{
		{"a follower goes first", func(*fixture) {}, "Defragment Defragmenting b"},
		{"not beside a snapshot", func(f *fixture) { f.Snapshotting = true }, "Done Ready"},
		{"nor beside a comparison", func(f *fixture) { f.Comparison.Running = true }, "Wait ComparingData"},
		{"nor without room for a copy", func(f *fixture) { f.withDiskFree(1 << 30) }, "Done Ready"},
		{"nor without a word on that", func(f *fixture) { f.machine("b").Host = Host{} }, "Defragment Defragmenting c"},
		{"nor on 3.6.4", func(f *fixture) { f.runs("3.6.4") }, "Done Ready"},
		{"nor on 3.5.22", func(f *fixture) { f.runs("3.5.22") }, "Done Ready"},
		{"but on 3.5.23", func(f *fixture) { f.runs("3.5.23") }, "Defragment Defragmenting b"},
	})
	if verdict := Assess(bloated().runs("3.6.4").view()).Members[0].Verdict.Message; !strings.Contains(verdict, "Upgrade to 3.6.5") {
		t.Errorf("the member does not say why: %s", verdict)
	}
}

func TestALargeDatabaseHasLongerToRestart(t *testing.T) {
	restarted := func(size int64) func(*fixture) {
		return func(f *fixture) {
			f.Spec.Settings, f.Record.Restart = "next", Restart{Machine: "b", Settings: "next", From: "3.6.18", At: f.Now.Add(-5 * time.Minute), Size: size}
			f.downFor("b", 5*time.Minute)
			f.machine("b").Host, f.machine("b").Altered = Host{Agent: true, Stage: HostRunning, Settings: "next"}, true
		}
	}
	decide(t, threeAtRest, []decision{
		{"a small one is rolled back", restarted(500 << 20), "RevertSettings RollingBack b"},
		{"one of 8 GB is neither rolled back nor repaired", restarted(8 << 30), "Wait UpdatingInPlace"},
	})
}

func TestAMachineThatNamesAnotherMemberKeepsItsHost(t *testing.T) {
	decide(t, threeAtRest, []decision{
		{"an ID from before a restore", func(f *fixture) { f.machine("b").MemberID = 999 }, "Blocked MemberIDMismatch"},
		{"even if it is deleted", func(f *fixture) { f.machine("b").MemberID, f.machine("b").Deleting = 999, true }, "Blocked MemberIDMismatch"},
		{"another Machine's ID", func(f *fixture) {
			f.machine("b").MemberID, f.machine("c").MemberID, f.machine("b").Deleting = idOf("c"), idOf("b"), true
		}, "Blocked MemberIDMismatch"},
		{"a member that is named after its host", func(f *fixture) {
			b := f.machine("b")
			b.MemberID, b.OtherPeerURLs, f.members[1].Name = 999, []string{b.PeerURL}, "ip-10-0-0-2"
		}, "Blocked MemberIDMismatch"},
		{"without the annotation it is found again", func(f *fixture) { f.machine("b").MemberID = 0 }, "RecordMember Joining b"},
	})
}

func TestAHostThatCannotInstallNeedsAPerson(t *testing.T) {
	failing := func(d time.Duration) func(*fixture) {
		return func(f *fixture) {
			b := f.machine("b")
			f.Spec.Settings, b.UpToDate, b.InPlace = "next", false, true
			b.Host = Host{Agent: true, Stage: HostRunning, Staged: Job{For: "next", Error: "wrong checksum"}, FailingSince: f.Now.Add(-d)}
		}
	}
	decide(t, threeAtRest, []decision{
		{"not at the first failure", failing(0), "Wait InstallFailed"},
		{"but once it lasts", failing(installPatience), "Blocked InstallFailed"},
	})
}
