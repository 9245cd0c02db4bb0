package plan

import (
	"strings"
	"testing"
)

func TestLifecycle(t *testing.T) {
	deleted := func(l *Lifecycle) { l.Deleting = true }
	clusterDeleted := func(l *Lifecycle) { l.Cluster.Deleting = true }
	pastHooks := func(l *Lifecycle) { l.Cluster.PastHooks = true }
	workers := func(l *Lifecycle) { l.Cluster.WorkersRemain = true }
	clusterOrphans := func(l *Lifecycle) { l.Cluster.Orphaning = true }
	disowned := func(l *Lifecycle) { l.Cluster.OwnsEtcd = false }
	empty := func(l *Lifecycle) { l.Machines = 0 }
	type changes []func(*Lifecycle)

	for name, test := range map[string]struct {
		changes        changes
		want           Teardown
		inUse, refused bool
	}{
		"nothing is deleted":                  {inUse: true},
		"it is deleted under a control plane": {changes: changes{deleted}, inUse: true, refused: true},
		"with the annotation":                 {changes: changes{deleted, func(l *Lifecycle) { l.Allowed = true }}, want: Destroy, inUse: true},
		"without its dependents":              {changes: changes{deleted, func(l *Lifecycle) { l.Deletion.Orphaning = true }}, want: Orphan, inUse: true},
		"before it was offered":               {changes: changes{deleted, func(l *Lifecycle) { l.Offered = false }}, want: Destroy},
		"without a control plane":             {changes: changes{deleted, func(l *Lifecycle) { l.Cluster.HasControlPlane = false }}, want: Destroy},
		"without a Cluster":                   {changes: changes{deleted, func(l *Lifecycle) { l.Cluster = ClusterLifecycle{} }}, want: Destroy},

		"the Cluster's hooks run":        {changes: changes{clusterDeleted}, want: AwaitWorkers},
		"and it is deleted too":          {changes: changes{clusterDeleted, deleted}, want: AwaitWorkers},
		"and it has no Machine":          {changes: changes{clusterDeleted, workers, empty}, want: Destroy},
		"the Cluster's workers go":       {changes: changes{clusterDeleted, pastHooks, workers}, want: AwaitWorkers},
		"the Cluster's workers are gone": {changes: changes{clusterDeleted, pastHooks}, want: Destroy},

		"the Cluster is about to orphan it":    {changes: changes{clusterDeleted, pastHooks, clusterOrphans}, want: Keep},
		"the Cluster has orphaned it":          {changes: changes{clusterDeleted, pastHooks, disowned}, want: Keep},
		"and then it is deleted":               {changes: changes{clusterDeleted, disowned, deleted}, want: Destroy},
		"and there is no Machine to keep":      {changes: changes{clusterDeleted, disowned, empty}, want: Destroy},
		"a Cluster that stays does not own it": {changes: changes{disowned}, inUse: true},
	} {
		l := Lifecycle{Machines: 3, Offered: true, Deletion: Deletion{Owned: []bool{true}}, Cluster: ClusterLifecycle{HasControlPlane: true, OwnsEtcd: true}}
		for _, change := range test.changes {
			change(&l)
		}
		refusal := l.Refusal("prod")
		if l.Teardown() != test.want || l.InUse() != test.inUse || refusal.IsSet() != test.refused {
			t.Errorf("%s: teardown %d, in use %t, refusal %q; want %d, %t, %t", name, l.Teardown(), l.InUse(), refusal.Reason, test.want, test.inUse, test.refused)
		}
		if test.refused && (refusal.Reason != ReasonDeletionRefused || !strings.Contains(refusal.Message, "prod") || !strings.Contains(refusal.Message, "allow-deletion=true")) {
			t.Errorf("%s: %+v lacks the Cluster or the remedy", name, refusal)
		}
	}
}
