package v1beta1

// Backup says when snapshots are taken, where they are kept, and for how long.
type Backup struct {
	// schedule is a cron line of five fields, or @hourly, @daily, @weekly or @monthly.
	// Without it, snapshots are taken only on demand and before a change of the minor version.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self.matches('^ *(@(hourly|daily|weekly|monthly)|[0-9A-Za-z*?,/-]+( +[0-9A-Za-z*?,/-]+){4}) *$')",message="must be minute, hour, day, month and weekday, such as '0 * * * *', or @hourly, @daily, @weekly or @monthly"
	Schedule string `json:"schedule,omitempty"`

	// timeZone is the IANA name of the zone that schedule is read in, such as Europe/Oslo. It defaults to UTC.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`

	// retention says which snapshots are deleted. By default none is.
	// +optional
	Retention Retention `json:"retention,omitzero"`

	// storage is where snapshots are kept.
	// +required
	Storage Storage `json:"storage"`

	// encryption encrypts new snapshots with age, and decrypts them for a restore.
	// +optional
	Encryption *Encryption `json:"encryption,omitempty"`
}

// Retention deletes a cluster's snapshots after a new one has been stored and read back. The newest is always kept,
// and so are those from before a restore, or from an earlier cluster of the same name.
type Retention struct {
	// count is how many snapshots are kept of each purpose: scheduled, manual, pre-upgrade and pre-restore.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10000
	Count int32 `json:"count,omitempty"`

	// maxAgeDays is how long a snapshot is kept.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=36500
	MaxAgeDays int32 `json:"maxAgeDays,omitempty"`
}

// Storage is a place for snapshots.
//
// +kubebuilder:validation:XValidation:rule="has(self.s3) != has(self.folder)",message="set either s3 or folder"
type Storage struct {
	// s3 is a bucket in any S3-compatible store.
	// +optional
	S3 *S3Storage `json:"s3,omitempty"`

	// folder is a folder under the manager's --snapshot-dir.
	// +optional
	Folder *FolderStorage `json:"folder,omitempty"`
}

// S3Storage is a bucket in an S3-compatible store.
type S3Storage struct {
	// bucket must exist.
	// +required
	// +kubebuilder:validation:MinLength=3
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z0-9][A-Za-z0-9._-]*$')",message="must be only the name of the bucket: put the rest in endpoint and prefix"
	Bucket string `json:"bucket"`

	// prefix is put before every key.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="!self.startsWith('/') && !self.contains('//') && !('/' + self + '/').contains('/../')",message="must be a relative path: use names with single slashes between them, and no '..'"
	Prefix string `json:"prefix,omitempty"`

	// endpoint is the URL of the store. It defaults to AWS.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="self.size() == 0 || self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')",message="must be https://host or https://host:port, without a user or a query"
	Endpoint string `json:"endpoint,omitempty"`

	// region defaults to us-east-1.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9-]*$`
	Region string `json:"region,omitempty"`

	// pathStyle puts the bucket in the path of a URL instead of its host.
	// +optional
	PathStyle bool `json:"pathStyle,omitempty"`

	// caBundle is PEM that is trusted for the endpoint instead of the public roots.
	// +optional
	// +kubebuilder:validation:MaxLength=65536
	CABundle string `json:"caBundle,omitempty"`

	// credentialsSecretName is a Secret in the same namespace with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and
	// perhaps AWS_SESSION_TOKEN. Without it the manager's own identity is used, if its flags allow that.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	CredentialsSecretName string `json:"credentialsSecretName,omitempty"`
}

// FolderStorage is a folder under the manager's --snapshot-dir.
type FolderStorage struct {
	// path is relative to the folder of this namespace there.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="!self.startsWith('/') && !self.contains('//') && !('/' + self + '/').contains('/../')",message="must be a relative path: use names with single slashes between them, and no '..'"
	Path string `json:"path,omitempty"`
}

// Encryption holds the keys of age.
//
// +kubebuilder:validation:XValidation:rule="has(self.recipients) || (has(self.identitySecretName) && self.identitySecretName.size() > 0)",message="set recipients, identitySecretName or both"
type Encryption struct {
	// recipients are the public keys that new snapshots are encrypted to. They default to those of the identities.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=4096
	// +kubebuilder:validation:XValidation:rule="self.all(key, key.startsWith('age1'))",message="must be public keys of age, which begin with age1"
	Recipients []string `json:"recipients,omitempty"`

	// identitySecretName is a Secret in the same namespace whose key "identity" holds private keys, as age-keygen
	// writes them. Without recipients they also sign new snapshots. With recipients, only a restore needs it.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	IdentitySecretName string `json:"identitySecretName,omitempty"`
}

// InitialSnapshot is a stored snapshot that a new cluster starts from.
type InitialSnapshot struct {
	// name is that of the EtcdSnapshot that stored it. It defaults to the latest.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name,omitempty"`

	// namespace is that of the EtcdadmCluster that it was taken of. It defaults to this one's.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`

	// etcdClusterName is the EtcdadmCluster that it was taken of. It defaults to this one's name.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	EtcdClusterName string `json:"etcdClusterName,omitempty"`

	// storage defaults to backup.storage.
	// +optional
	Storage *Storage `json:"storage,omitempty"`

	// encryption defaults to backup.encryption.
	// +optional
	Encryption *Encryption `json:"encryption,omitempty"`

	// allowUnauthenticated accepts a snapshot that no known key has signed, as when the key is lost.
	// Whoever can write to the storage may have made such a snapshot.
	// +optional
	AllowUnauthenticated bool `json:"allowUnauthenticated,omitempty"`
}
