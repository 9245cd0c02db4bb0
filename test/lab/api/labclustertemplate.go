package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// LabClusterTemplate is what a ClusterClass makes LabClusters from.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
type LabClusterTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec LabClusterTemplateSpec `json:"spec"`
}

// LabClusterTemplateSpec holds the template.
type LabClusterTemplateSpec struct {
	Template LabClusterTemplateResource `json:"template"`
}

// LabClusterTemplateResource is a LabCluster without its name and status.
type LabClusterTemplateResource struct {
	Spec LabClusterSpec `json:"spec"`
}

// LabClusterTemplateList is a list of LabClusterTemplates.
//
// +kubebuilder:object:root=true
type LabClusterTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []LabClusterTemplate `json:"items"`
}
