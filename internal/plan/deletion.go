package plan

import (
	"fmt"
	"slices"
)

// Deletion is what is known of how an EtcdadmCluster was deleted. Kubernetes does not keep a deletion's policy:
// the garbage collector acts on it, and then drops the finalizer that named it.
type Deletion struct {
	// Orphaning and Foreground are the garbage collector's finalizers.
	Orphaning, Foreground bool
	// Owned has an entry for the record and for each generated Secret that exists. It is true if the EtcdadmCluster
	// still controls that object.
	Owned    []bool
	Machines []Machine
}

// Teardown is Destroy only on evidence that the deletion was to take the Machines along.
func (d Deletion) Teardown() Teardown {
	disowned := func(m Machine) bool { return m.Ownership == Stale && !m.Deleting }
	owned := func(m Machine) bool { return m.Ownership == Owned }
	switch {
	case d.Orphaning:
		return Orphan
	case d.Foreground:
		return Destroy
	case slices.Contains(d.Owned, false), slices.ContainsFunc(d.Machines, disowned):
		return Orphan
	case len(d.Owned) > 0, slices.ContainsFunc(d.Machines, owned):
		return Destroy
	}
	return Orphan
}

// tearDown deletes the whole cluster. No member is removed: there is no quorum left to keep.
func tearDown(c *cluster) []Step {
	switch c.Teardown {
	case AwaitWorkers:
		return []Step{wait(ReasonWaitingForWorkers, "The Cluster is being deleted. etcd stays until its workers are gone.")}
	case Keep:
		return []Step{blocked(ReasonDeletionRefused, fmt.Sprintf("The Cluster %s was deleted without its dependents, so etcd is left running, and is not repaired. "+
			"To destroy it, delete the EtcdadmCluster. To keep it, remove the Cluster's finalizers, and apply the Cluster again.", c.Spec.Cluster))}
	case Orphan:
		if len(c.Machines) == 0 {
			return []Step{{Action: Finalize, Notice: because(ReasonDeleting, "Every Machine is gone.")}}
		}
		return []Step{{Action: Finalize, Notice: because(ReasonDeleting, "Leaving the Machines running: the deletion asked for that, or they were not all owned.")}}
	}
	// The owned Machines may be the last evidence for Destroy, so they go only after the others have been let go.
	othersRemain := c.first(func(s *participant) bool { return s.Ownership != Owned && (s.live() || s.Hooked) }) != nil
	var steps []Step
	for _, s := range c.participants {
		switch {
		case s.live():
			steps = append(steps, on(s, DeleteMachine, ReasonDeleting, fmt.Sprintf("Deleting %s with the whole cluster.", s.Name)))
		case s.Hooked && (s.Ownership != Owned || !othersRemain):
			steps = append(steps, on(s, Unhook, ReasonDeleting, fmt.Sprintf("Letting %s go with the whole cluster.", s.Name)))
		}
	}
	for _, l := range c.Leftovers {
		steps = append(steps, discard(l))
	}
	switch {
	case len(c.Machines) > 0 && c.Obstacle.Reason == ReasonClusterNotFound:
		return append(steps, blocked(ReasonClusterNotFound, fmt.Sprintf("Cluster API cannot delete %s, because the Cluster %s is gone. "+
			"Create a Cluster of that name, give any annotation to a Machine that then stays, and delete the Cluster again once the Machines are gone.", c.Machines[0].Name, c.Spec.Cluster)))
	case len(c.Machines) > 0:
		return append(steps, wait(ReasonDeleting, fmt.Sprintf("Waiting for Cluster API to finish deleting %s.", c.Machines[0].Name)))
	case len(steps) > 0:
		return steps
	case c.Finalizing:
		return []Step{{Action: Finalize, Notice: because(ReasonDeleting, "Every Machine is gone.")}}
	}
	return []Step{wait(ReasonDeleting, "Every Machine is gone. The EtcdadmCluster goes with its Cluster.")}
}

// UnhookWithoutCluster decides on a Machine whose EtcdadmCluster is gone. A creation that timed out may take effect
// that late, and the hook would hold the Machine for ever. It stays on any whose host may run a member.
func UnhookWithoutCluster(m Machine) bool {
	return m.Deleting && m.Hooked && m.PeerURL == "" && m.MemberID == 0 && !m.Ready && !m.TakenOver
}
