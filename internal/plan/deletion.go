package plan

import "slices"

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
	standing := func(m Machine) bool { return !m.Deleting }
	switch {
	case d.Orphaning:
		return Orphan
	case d.Foreground:
		return Destroy
	case slices.Contains(d.Owned, false), slices.ContainsFunc(d.Machines, disowned):
		return Orphan
	case len(d.Owned) > 0, slices.ContainsFunc(d.Machines, owned), !slices.ContainsFunc(d.Machines, standing):
		return Destroy
	}
	return Orphan
}
