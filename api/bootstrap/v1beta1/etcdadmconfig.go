package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The condition types of an EtcdadmConfig.
const (
	// ReadyCondition is true once the user data exists. Cluster API mirrors it on the Machine.
	ReadyCondition = "Ready"
	// PausedCondition is true while the config or its Cluster is paused.
	PausedCondition = "Paused"
)

// The reasons of the Ready condition.
const (
	// ReadyReason means that the user data exists.
	ReadyReason = "Ready"
	// WaitingForClusterReason means that the config names no Cluster, or one that does not exist.
	WaitingForClusterReason = "WaitingForCluster"
	// SecretUnusableReason means that a Secret which the user data is made from is missing or malformed.
	SecretUnusableReason = "SecretUnusable"
	// InvalidSpecReason means that the spec must change.
	InvalidSpecReason = "InvalidSpec"
	// DataSecretConflictReason means that another object's Secret has the name that the user data needs.
	DataSecretConflictReason = "DataSecretConflict"
)

// EtcdadmConfig is the user data of one etcd host. An EtcdadmCluster makes one for each of its Machines.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=etcdadmconfigs,shortName=etcdcfg,categories=cluster-api
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.metadata.labels.cluster\.x-k8s\.io/cluster-name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.spec.cloudInitConfig.version`
// +kubebuilder:printcolumn:name="Paused",type=string,JSONPath=`.status.conditions[?(@.type=="Paused")].status`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type EtcdadmConfig struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is rendered once. To change a host, change its EtcdadmCluster.
	// +required
	Spec EtcdadmConfigSpec `json:"spec"`
	// +optional
	Status EtcdadmConfigStatus `json:"status,omitzero"`
}

// EtcdadmConfigStatus follows Cluster API's v1beta2 bootstrap contract.
type EtcdadmConfigStatus struct {
	// conditions are Ready and Paused.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// initialization tells Cluster API when the host can be made.
	// +optional
	Initialization Initialization `json:"initialization,omitzero"`

	// dataSecretName is the Secret that holds the user data, under the key "value".
	// +optional
	// +kubebuilder:validation:MaxLength=253
	DataSecretName string `json:"dataSecretName,omitempty"`

	// observedGeneration is the generation of the spec that this status answers.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// Initialization tells Cluster API when the host can be made.
type Initialization struct {
	// dataSecretCreated is true once the user data exists, and stays true.
	// +optional
	DataSecretCreated *bool `json:"dataSecretCreated,omitempty"`
}

// EtcdadmConfigList is a list of EtcdadmConfigs.
//
// +kubebuilder:object:root=true
type EtcdadmConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []EtcdadmConfig `json:"items"`
}
