package v1beta1

import (
	"cmp"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// ClusterName is the Cluster that the Machines belong to: spec.clusterName, or its default.
func (c *EtcdadmCluster) ClusterName() string {
	var owner string
	for _, ref := range c.OwnerReferences {
		if ref.Kind == clusterv1.ClusterKind && strings.HasPrefix(ref.APIVersion, clusterv1.GroupVersion.Group+"/") {
			owner = ref.Name
		}
	}
	return cmp.Or(c.Spec.ClusterName, c.Labels[clusterv1.ClusterNameLabel], owner, strings.TrimSuffix(c.Name, "-etcd"))
}
