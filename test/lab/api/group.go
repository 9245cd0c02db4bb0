// Package api is the API of the lab's infrastructure provider. It follows Cluster API's v1beta2 contract.
//
// +kubebuilder:object:generate=true
// +groupName=infrastructure.cluster.x-k8s.io
// +versionName=v1beta1
package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the group and version of the lab's kinds.
var GroupVersion = schema.GroupVersion{Group: "infrastructure.cluster.x-k8s.io", Version: "v1beta1"}

// AddToScheme registers the lab's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&LabCluster{}, &LabClusterList{}, &LabClusterTemplate{}, &LabClusterTemplateList{},
		&LabMachine{}, &LabMachineList{}, &LabMachineTemplate{}, &LabMachineTemplateList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// Initialization is the contract's report that provisioning is complete.
type Initialization struct {
	// +optional
	Provisioned bool `json:"provisioned,omitempty"`
}
