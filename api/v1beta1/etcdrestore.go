package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// EtcdRestore takes a cluster back to a snapshot, to a moment of its continuous backup, or to what a surviving member holds.
// All later writes are lost. A name runs once for a cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=etcdrestores,shortName=etcdr,categories=cluster-api
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Etcd cluster",type=string,JSONPath=`.spec.etcdClusterName`
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=`.spec.source.type`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Revision",type=integer,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Complete")].message`
type EtcdRestore struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec EtcdRestoreSpec `json:"spec"`
	// +optional
	Status EtcdRestoreStatus `json:"status,omitzero"`
}

// EtcdRestoreSpec says what to restore, and from what.
type EtcdRestoreSpec struct {
	// etcdClusterName is the EtcdadmCluster, in the same namespace. It cannot change.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="etcdClusterName cannot change: create another EtcdRestore"
	EtcdClusterName string `json:"etcdClusterName"`

	// source is the data to go back to. It cannot change.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="source cannot change: create another EtcdRestore"
	Source RestoreSource `json:"source"`

	// fencing says what becomes of hosts whose agent does not answer. It may change while the restore runs.
	// +optional
	Fencing Fencing `json:"fencing,omitzero"`
}

// SourceType is a kind of data to restore from.
//
// +kubebuilder:validation:Enum=Snapshot;Latest;Survivor;PointInTime
type SourceType string

// The sources.
const (
	// SnapshotSource is the stored snapshot with a given name.
	SnapshotSource SourceType = "Snapshot"
	// LatestSource is the newest stored snapshot, with the changes that were recorded after it.
	LatestSource SourceType = "Latest"
	// SurvivorSource is the most advanced member of a cluster that has lost quorum.
	SurvivorSource SourceType = "Survivor"
	// PointInTimeSource is a time or a revision in a window of the continuous backup.
	PointInTimeSource SourceType = "PointInTime"
)

// RestoreSource is the data to go back to.
//
// +kubebuilder:validation:XValidation:rule="has(self.name) == (self.type == 'Snapshot')",message="set name with the type Snapshot, and with no other"
// +kubebuilder:validation:XValidation:rule="self.type == 'PointInTime' ? has(self.time) != has(self.revision) : !has(self.time) && !has(self.revision)",message="set either time or revision with the type PointInTime, and with no other"
type RestoreSource struct {
	// type is Snapshot, Latest, PointInTime or Survivor.
	// +required
	Type SourceType `json:"type"`

	// name is that of the EtcdSnapshot that stored the snapshot. The object need not exist any more.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name,omitempty"`

	// time is the moment to go back to. No write that was made after it is restored.
	// +optional
	Time *metav1.Time `json:"time,omitempty"`

	// revision is the last one to restore.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=9007199254740991
	Revision int64 `json:"revision,omitempty"`

	// allowUnauthenticated accepts a snapshot that no known key has signed, as when the key is lost.
	// Whoever can write to the storage may have made such a snapshot.
	// +optional
	AllowUnauthenticated bool `json:"allowUnauthenticated,omitempty"`
}

// Fencing says what becomes of hosts that cannot be told to stop etcd.
type Fencing struct {
	// timeoutSeconds is how long their agents have to answer, once the source is verified. Then their Machines are
	// deleted, with the data on them, and the restore waits until the hosts are gone. It defaults to 30. 0 deletes none.
	// +optional
	// +kubebuilder:validation:Minimum=0
	TimeoutSeconds *int32 `json:"timeoutSeconds,omitempty"`

	// poweredOff names Machines whose hosts you know to be off for good. They are deleted, and not waited for.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=253
	PoweredOff []string `json:"poweredOff,omitempty"`
}

// EtcdRestoreStatus says how far the restore has come, and what it went back to.
type EtcdRestoreStatus struct {
	// conditions holds Complete.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// phase is Pending, Running, Completed or Failed. A restore that failed has stopped nothing.
	// +optional
	Phase Phase `json:"phase,omitempty"`

	// source is the snapshot or the Machine that the data comes from.
	// +optional
	Source string `json:"source,omitempty"`

	// revision is the last revision that was kept.
	// +optional
	Revision int64 `json:"revision,omitempty"`

	// restoredTo is the moment that the cluster went back to. Every write from before it was kept.
	// +optional
	RestoredTo *metav1.Time `json:"restoredTo,omitempty"`
}

// EtcdRestoreList is a list of EtcdRestores.
//
// +kubebuilder:object:root=true
type EtcdRestoreList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []EtcdRestore `json:"items"`
}
