package view

import (
	"cmp"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// Timers say since when the Views have shown something. Forgetting them only lengthens a wait.
type Timers struct {
	noDomainsSince time.Time
	// failingSince is by Machine.
	failingSince map[string]time.Time
}

// TimersOf returns what the next Build needs of a View.
func TimersOf(v *plan.View) Timers {
	t := Timers{noDomainsSince: v.NoDomainsSince}
	for i := range v.Machines {
		if m := &v.Machines[i]; !m.Host.FailingSince.IsZero() {
			if t.failingSince == nil {
				t.failingSince = map[string]time.Time{}
			}
			t.failingSince[m.Name] = m.Host.FailingSince
		}
	}
	return t
}

func noDomainsSince(in *Inputs) time.Time {
	if in.Objects.InfrastructurePending || hasDomains(&in.Objects) {
		return time.Time{}
	}
	return cmp.Or(in.Memory.Timers.noDomainsSince, in.Now)
}

func failsToInstall(host *plan.Host) bool {
	return host.Stage == plan.HostInstallFailed || host.Staged.Error != ""
}
