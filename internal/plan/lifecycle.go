package plan

import "fmt"

// Lifecycle is the evidence of whether the EtcdadmCluster or its Cluster is being deleted, and of who depends on etcd.
type Lifecycle struct {
	// Deleting is true once the EtcdadmCluster is being deleted. Deletion tells how.
	Deleting bool
	Deletion Deletion
	// Allowed is a person's word that etcd may be destroyed under its control plane.
	Allowed bool
	// Machines counts the etcd Machines.
	Machines int

	Cluster ClusterLifecycle
	// Offered is true once a control plane can have started on this etcd.
	Offered bool
}

// ClusterLifecycle is the Cluster's part of a Lifecycle. It is zero if there is no Cluster.
type ClusterLifecycle struct {
	HasControlPlane bool
	Deleting        bool
	// Orphaning is the garbage collector's finalizer. Once it has dropped that, OwnsEtcd is false.
	Orphaning, OwnsEtcd bool
	// PastHooks is true once Cluster API has turned to the workers. Until then its hooks may need the API server.
	PastHooks     bool
	WorkersRemain bool
}

// Teardown decides what becomes of the Machines.
func (l Lifecycle) Teardown() Teardown {
	switch {
	case l.Cluster.Deleting && !l.leftByCluster():
		if l.Machines > 0 && (!l.Cluster.PastHooks || l.Cluster.WorkersRemain) {
			return AwaitWorkers
		}
		return Destroy
	case l.Cluster.Deleting && !l.Deleting:
		return Keep
	case !l.Deleting || l.refused():
		return NoTeardown
	}
	return l.Deletion.Teardown()
}

func (l Lifecycle) leftByCluster() bool {
	return l.Machines > 0 && (l.Cluster.Orphaning || !l.Cluster.OwnsEtcd)
}

// InUse is true once a control plane can have started on this etcd, until its Cluster is deleted.
func (l Lifecycle) InUse() bool {
	return l.Cluster.HasControlPlane && !l.Cluster.Deleting && l.Offered
}

// refused backs up the admission policy, which may not be installed, or may have seen an old status.
func (l Lifecycle) refused() bool {
	return l.Deleting && l.InUse() && l.Deletion.Teardown() == Destroy && !l.Allowed
}

// Refusal is set if the deletion would destroy the state of the named Cluster's control plane.
func (l Lifecycle) Refusal(cluster string) Notice {
	if !l.refused() {
		return Notice{}
	}
	return because(ReasonDeletionRefused, fmt.Sprintf("The control plane of %s keeps its state here, so nothing is deleted. "+
		"To keep etcd, delete this object again with --cascade=orphan and apply it anew. "+
		"To destroy etcd, delete the Cluster or set the annotation etcdcluster.cluster.x-k8s.io/allow-deletion=true.", cluster))
}
