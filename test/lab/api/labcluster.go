package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// LabCluster is the infrastructure of a Cluster: nothing but its failure domains.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
type LabCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec LabClusterSpec `json:"spec"`
	// +optional
	Status LabClusterStatus `json:"status,omitzero"`
}

// LabClusterSpec may change at any time.
type LabClusterSpec struct {
	// FailureDomains are all reported as fit for a control plane.
	// +listType=set
	// +optional
	FailureDomains []string `json:"failureDomains,omitempty"`
}

// LabClusterStatus is what Cluster API reads.
type LabClusterStatus struct {
	// +optional
	Initialization Initialization `json:"initialization,omitzero"`
	// +optional
	FailureDomains []clusterv1.FailureDomain `json:"failureDomains,omitempty"`
}

// LabClusterList is a list of LabClusters.
//
// +kubebuilder:object:root=true
type LabClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []LabCluster `json:"items"`
}
