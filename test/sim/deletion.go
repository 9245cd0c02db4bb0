package sim

import (
	"slices"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// deletion is what the API server shows of a deletion of the EtcdadmCluster or of its Cluster.
type deletion struct {
	// finalizing is the EtcdadmCluster's deletion timestamp, and allowed its annotation allow-deletion.
	finalizing, allowed bool
	// collecting and foreground are the garbage collector's finalizers.
	collecting, foreground bool
	owner                  ownerDeletion
}

// ownerDeletion is the Cluster's part. disowned is true once the garbage collector has dropped the owner reference.
type ownerDeletion struct {
	deleting, collecting, disowned bool
	pastHooks, workersRemain       bool
}

// hasControlPlane is true for a Cluster that names one.
func (c *clusterObject) hasControlPlane() bool { return c.spec.Handover != plan.None }

func (o *objects) hasHistory() bool {
	return o.record.Seed != "" || o.record.ClusterID != 0 || slices.ContainsFunc(o.machines, func(m *machine) bool { return m.Ready || m.MemberID != 0 })
}

func (m *manager) readLifecycle(known *objects) plan.Lifecycle {
	c, owner := &known.cluster, &known.cluster.owner
	l := plan.Lifecycle{
		Deleting: c.finalizing, Allowed: c.allowed, Machines: len(known.machines),
		Offered: c.creationComplete || (known.secret && known.hasHistory()),
		Cluster: plan.ClusterLifecycle{
			HasControlPlane: c.hasControlPlane(), Deleting: owner.deleting, Orphaning: owner.collecting, OwnsEtcd: !owner.disowned,
			PastHooks: owner.pastHooks, WorkersRemain: owner.workersRemain,
		},
	}
	if !c.finalizing {
		return l
	}
	l.Deletion = plan.Deletion{Orphaning: c.collecting, Foreground: c.foreground}
	if known.record.Seed != "" || known.record.ClusterID != 0 {
		l.Deletion.Owned = []bool{!known.record.disowned}
	}
	// The agents' CA is always generated, and before any Machine. The garbage collector disowns it with the record.
	if !known.ca.agents.missing {
		l.Deletion.Owned = append(l.Deletion.Owned, !known.record.disowned)
	}
	for _, machine := range known.machines {
		l.Deletion.Machines = append(l.Deletion.Machines, machine.Machine)
	}
	return l
}

// deleteCluster draws one of the ways to delete.
func (w *world) deleteCluster() string {
	if w.api.cluster.wish != plan.NoTeardown {
		return ""
	}
	switch w.dice.below(8) {
	case 0, 1:
		w.deleteOrphaning(oneOf(&w.dice, orphanPending, orphanDone))
		return "orphaning its Machines"
	case 2:
		w.allowDeletion()
		w.deleteAlone()
		return "alone"
	case 3:
		w.deleteAlone()
		if w.api.cluster.foreground = w.dice.oneIn(2); w.api.cluster.foreground {
			w.collectMachines()
		}
		return "alone and without allow-deletion " + w.until("the wait for allow-deletion", w.allowDeletion)
	case 4:
		w.deleteOwnerOrphaning(oneOf(&w.dice, orphanPending, orphanDone))
		return "by orphaning it from its Cluster " + w.until("the wait for its own deletion", w.deleteAlone)
	}
	w.deleteOwner()
	hooks, workers := w.spell(), w.spell()
	w.mendAfter(hooks, "the Cluster's hooks", w.passHooks)
	w.mendAfter(hooks+workers, "the workers' deletion", w.deleteWorkers)
	w.mendAfter(hooks+workers+w.dice.upTo(unhealthyTimeout), "the control plane's deletion", func() { w.api.cluster.edit().finalizing = true })
	return "with its Cluster"
}

// orphaning is how far the garbage collector has come with a deletion that leaves the dependents.
type orphaning int

const (
	orphanPending orphaning = iota
	orphanDone
)

func (w *world) deleteOrphaning(progress orphaning) {
	c := w.api.cluster.edit()
	c.finalizing, c.alone, c.collecting = true, true, progress == orphanPending
	if progress == orphanDone {
		w.api.record.disowned = true
		w.disown()
	}
	w.wishFor(plan.Orphan)
}

func (w *world) deleteAlone() {
	c := w.api.cluster.edit()
	c.finalizing, c.alone = true, true
	w.wishFor(plan.Destroy)
}

// collectMachines is the garbage collector in a deletion in the foreground.
func (w *world) collectMachines() {
	for _, m := range w.api.machines {
		if m.Ownership == plan.Owned {
			w.deleteMachine(m.Name)
		}
	}
}

// collectLatecomers is the garbage collector, and then the manager, for Machines that are made after their owner has gone.
func (w *world) collectLatecomers() {
	w.collectMachines()
	for _, m := range w.api.machines {
		seen := m.Machine
		if seen.TakenOver = m.config.takenOver; plan.UnhookWithoutCluster(seen) {
			m.Hooked = false
		}
	}
	w.finishDeletions()
}

func (w *world) allowDeletion() {
	w.api.cluster.edit().allowed = true
	w.wishFor(w.api.cluster.wish)
}

func (w *world) deleteOwnerOrphaning(progress orphaning) {
	w.api.cluster.edit().owner = ownerDeletion{deleting: true, collecting: progress == orphanPending, disowned: progress == orphanDone, pastHooks: true}
	w.wishFor(plan.Keep)
}

// deleteOwner deletes the Cluster, whose hooks may need the API server although no worker is left.
func (w *world) deleteOwner() {
	w.api.cluster.edit().owner = ownerDeletion{deleting: true, workersRemain: w.dice.oneIn(2)}
	w.wishFor(plan.AwaitWorkers)
}

func (w *world) passHooks() {
	owner := &w.api.cluster.edit().owner
	if owner.pastHooks = true; !owner.workersRemain {
		w.wishFor(plan.Destroy)
	}
}

func (w *world) deleteWorkers() {
	w.api.cluster.edit().owner.workersRemain = false
	w.wishFor(plan.Destroy)
}

func (w *world) wishFor(wish plan.Teardown) {
	for _, m := range w.api.machines {
		m.stuck = false
	}
	w.api.cluster.wish = wish
	w.api.judgeWish()
}
