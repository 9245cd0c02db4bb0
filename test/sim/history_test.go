package sim

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const defaultHistories = 10000

var (
	histories = flag.Uint64("histories", defaultHistories, "how many histories to simulate")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history; the others count up from it")
)

func TestHistories(t *testing.T) {
	var (
		taken    atomic.Uint64
		stop     atomic.Bool
		workers  sync.WaitGroup
		mutex    sync.Mutex
		seen     = coverage{}
		failures []uint64
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			own := coverage{}
			var failed []uint64
			for !stop.Load() {
				n := taken.Add(1) - 1
				if n >= *histories {
					break
				}
				w := draw(*firstSeed+n).run(own, nil)
				own["passes"] += w.oracle.pass
				if w.oracle.broken != "" {
					failed = append(failed, *firstSeed+n)
					stop.Store(true)
				}
			}
			mutex.Lock()
			defer mutex.Unlock()
			failures = append(failures, failed...)
			for name, n := range own {
				seen[name] += n
			}
		})
	}
	workers.Wait()

	if len(failures) > 0 {
		h := draw(slices.Min(failures))
		broken := h.run(coverage{}, nil).oracle.broken
		t.Fatalf("history %d breaks %s. Run it again with -histories 1 -seed %d.\n%s", h.seed-*firstSeed+1, broken, h.seed, h.shrink(broken).tell())
	}
	var table strings.Builder
	for _, name := range slices.Sorted(maps.Keys(seen)) {
		fmt.Fprintf(&table, "\n%10d  %s", seen[name], name)
	}
	t.Logf("%d histories:%s", *histories, &table)
	if *histories >= defaultHistories {
		requireCoverage(t, seen)
	}
}

func requireCoverage(t *testing.T, seen coverage) {
	t.Helper()
	wanted := []string{
		"ends whole", "ends deleted", "a host is born with a fault", errCrash.Error(), errReplyLost.Error(), errDropped.Error(),
		"a sole member is restarted", "a corrupt member is removed", "a failure domain makes no host",
		"a restore starts a cluster", "a new cluster starts from a snapshot", "a host that returns is fenced",
	}
	for _, action := range []plan.Action{
		plan.WriteRecord, plan.CreateMachine, plan.DiscardLeftover, plan.Adopt, plan.Hook, plan.RecordMember, plan.LabelReady,
		plan.Release, plan.DeleteMachine, plan.Unhook, plan.ClearAck, plan.IssueClientSecret, plan.Finalize,
		plan.OfferEndpoints, plan.WakeControlPlane,
		plan.Prepare, plan.StartSeed, plan.StartLearner, plan.AddLearner, plan.Promote, plan.MoveLeader, plan.RemoveMember,
		plan.StageSettings, plan.SwitchSettings, plan.RevertSettings, plan.RecordUpdate, plan.TakeSnapshot, plan.UpdateAgent,
		plan.FindSnapshot, plan.SaveOldData, plan.SendSnapshot, plan.Rehearse, plan.FenceHosts, plan.RestoreOwnData, plan.StartRestored, plan.ForgetMember, plan.ResetHost,
		plan.CompareHashes, plan.Defragment, plan.Disarm,
		plan.RenewCertificates, plan.RenewClientSecret, plan.RollControlPlane, plan.ConfirmCredentials, plan.ClearCredentialsAck, plan.AdvanceRotation, plan.SwitchTrust,
	} {
		wanted = append(wanted, string(action))
	}
	for _, reason := range []plan.Reason{
		plan.ReasonNoQuorum, plan.ReasonUnreachable, plan.ReasonAlreadyInitialized, plan.ReasonAlarm, plan.ReasonStrayMember,
		plan.ReasonUnsupportedVersion, plan.ReasonUnsafeUpgrade, plan.ReasonUnhealthy, plan.ReasonEndpointsReverted, missingTemplate.Reason,
		plan.ReasonRolledBack, plan.ReasonSelfHosted, plan.ReasonDataDiffers, plan.ReasonNextCANeeded, plan.ReasonClientCertificateExpired,
		plan.ReasonFencing, plan.ReasonRestoreFailed, plan.ReasonFailureDomainMissing, plan.ReasonPermissionDenied, plan.ReasonMemberIDMismatch,
	} {
		wanted = append(wanted, "Blocked: "+string(reason))
	}
	for _, f := range faults {
		wanted = append(wanted, f.name)
	}
	for _, name := range wanted {
		if seen[name] == 0 {
			t.Errorf("never occurred: %s", name)
		}
	}
}

// These seeds are too rare for the default run.
func TestHistoriesThatOnceBrokeARule(t *testing.T) {
	for _, seed := range []uint64{23748, 26616, 37863, 55355} {
		if h := draw(seed); h.run(coverage{}, nil).oracle.broken != "" {
			t.Error(h.tell())
		}
	}
}

func TestASeedAlwaysGivesTheSameHistory(t *testing.T) {
	for seed := range uint64(100) {
		if first, second := draw(seed).tell(), draw(seed).tell(); first != second {
			t.Fatalf("two runs differ:\n%s\n\n%s", first, second)
		}
	}
}
