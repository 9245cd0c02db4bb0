package v1beta1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Annotations that the controller keeps on an EtcdSnapshot. They outlive status, which a move drops.
const (
	// OutcomeAnnotation holds the final status, so that the snapshot is not taken again.
	OutcomeAnnotation = "etcdcluster.cluster.x-k8s.io/outcome"
	// ScheduledForAnnotation is the time, in RFC 3339, for which backup.schedule made the EtcdSnapshot.
	ScheduledForAnnotation = "etcdcluster.cluster.x-k8s.io/scheduled-for"
)

// StoredCondition is true on a completed EtcdSnapshot until its data is found to be gone from the storage.
const StoredCondition = "Stored"

// AuthenticatedCondition tells on an EtcdRestore whether a known key has signed its snapshot.
// An EtcdadmCluster has it, as false, while its data goes back to a snapshot that none had signed.
const AuthenticatedCondition = "Authenticated"

// EtcdSnapshot takes one snapshot of a cluster into its backup storage. Deleting it leaves the stored snapshot.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=etcdsnapshots,shortName=etcds,categories=cluster-api
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io="
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 180",message="metadata.name becomes part of a file name: use at most 180 characters"
// +kubebuilder:printcolumn:name="Etcd cluster",type=string,JSONPath=`.spec.etcdClusterName`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Stored",type=string,JSONPath=`.status.conditions[?(@.type=="Stored")].status`
// +kubebuilder:printcolumn:name="Revision",type=integer,JSONPath=`.status.revision`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Complete")].message`
type EtcdSnapshot struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec EtcdSnapshotSpec `json:"spec"`
	// +optional
	Status EtcdSnapshotStatus `json:"status,omitzero"`
}

// EtcdSnapshotSpec says what to take a snapshot of.
//
// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="spec cannot change: create another EtcdSnapshot"
type EtcdSnapshotSpec struct {
	// etcdClusterName is the EtcdadmCluster, in the same namespace. It needs backup.storage.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	EtcdClusterName string `json:"etcdClusterName"`
}

// Phase tells how far a snapshot or a restore has come. Completed and Failed are final.
//
// +kubebuilder:validation:Enum=Pending;Running;Completed;Failed
type Phase string

// The phases.
const (
	PendingPhase   Phase = "Pending"
	RunningPhase   Phase = "Running"
	CompletedPhase Phase = "Completed"
	FailedPhase    Phase = "Failed"
)

// Ended is true for the final phases.
func (p Phase) Ended() bool { return p == CompletedPhase || p == FailedPhase }

// EtcdSnapshotStatus describes the stored snapshot.
type EtcdSnapshotStatus struct {
	// conditions holds Complete and, once that is true, Stored.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// phase is Pending, Running, Completed or Failed.
	// +optional
	Phase Phase `json:"phase,omitempty"`

	// takenAt is the moment that the snapshot shows.
	// +optional
	TakenAt *metav1.Time `json:"takenAt,omitempty"`

	// revision is one that the snapshot holds. It may hold a few later ones.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9007199254740991
	Revision int64 `json:"revision,omitempty"`

	// version is the etcd version of the member that it came from.
	// +optional
	Version string `json:"version,omitempty"`

	// sizeBytes is its size before compression.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9007199254740991
	SizeBytes int64 `json:"sizeBytes,omitempty"`

	// storedBytes is its size in storage.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=9007199254740991
	StoredBytes int64 `json:"storedBytes,omitempty"`

	// location is where it is stored, as a URL.
	// +optional
	Location string `json:"location,omitempty"`

	// purpose is scheduled, manual, continuous, pre-upgrade or pre-restore. Retention counts each apart.
	// +optional
	Purpose string `json:"purpose,omitempty"`

	// disputed is true if the members held different data, and no majority agreed with the one that was copied.
	// +optional
	Disputed bool `json:"disputed,omitempty"`
}

// Gone is true if the snapshot was stored, and its data has since been deleted.
func (s EtcdSnapshotStatus) Gone() bool {
	return slices.ContainsFunc(s.Conditions, func(c metav1.Condition) bool {
		return c.Type == StoredCondition && c.Status == metav1.ConditionFalse
	})
}

// IsBackup is true for a stored snapshot that may be the Latest. A pre-restore or disputed one is restored only by name.
func (s EtcdSnapshotStatus) IsBackup() bool {
	return s.Phase == CompletedPhase && !s.Gone() && !s.Disputed && s.Purpose != PreRestorePurpose
}

// EtcdSnapshotList is a list of EtcdSnapshots.
//
// +kubebuilder:object:root=true
type EtcdSnapshotList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []EtcdSnapshot `json:"items"`
}
