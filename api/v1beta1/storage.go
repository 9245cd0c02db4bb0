package v1beta1

// Storage is a place for snapshots.
//
// +kubebuilder:validation:XValidation:rule="[has(self.s3), has(self.gcs), has(self.azure), has(self.folder)].exists_one(set, set)",message="set one of s3, gcs, azure and folder"
type Storage struct {
	// s3 is a bucket in any S3-compatible store.
	// +optional
	S3 *S3Storage `json:"s3,omitempty"`

	// gcs is a bucket in Google Cloud Storage.
	// +optional
	GCS *GCSStorage `json:"gcs,omitempty"`

	// azure is a container in Azure Blob Storage.
	// +optional
	Azure *AzureStorage `json:"azure,omitempty"`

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

// GCSStorage is a bucket in Google Cloud Storage.
type GCSStorage struct {
	// bucket must exist.
	// +required
	// +kubebuilder:validation:MinLength=3
	// +kubebuilder:validation:MaxLength=222
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9][a-z0-9._-]*$')",message="must be only the name of the bucket, without gs://: put the rest in prefix"
	Bucket string `json:"bucket"`

	// prefix is put before every key.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="!self.startsWith('/') && !self.contains('//') && !('/' + self + '/').contains('/../')",message="must be a relative path: use names with single slashes between them, and no '..'"
	Prefix string `json:"prefix,omitempty"`

	// endpoint is the URL of the store. It defaults to Google.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="self.size() == 0 || self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')",message="must be https://host or https://host:port, without a user or a query"
	Endpoint string `json:"endpoint,omitempty"`

	// caBundle is PEM that is trusted for the endpoint instead of the public roots.
	// +optional
	// +kubebuilder:validation:MaxLength=65536
	CABundle string `json:"caBundle,omitempty"`

	// credentialsSecretName is a Secret in the same namespace whose key "key.json" holds the JSON key of a service
	// account. Without it the manager's own identity is used, if its flags allow that.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	CredentialsSecretName string `json:"credentialsSecretName,omitempty"`
}

// AzureStorage is a container in Azure Blob Storage.
type AzureStorage struct {
	// account is the name of the storage account.
	// +required
	// +kubebuilder:validation:MaxLength=24
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]{3,24}$')",message="must be only the name of the storage account: 3 to 24 lower-case letters and digits"
	Account string `json:"account"`

	// container must exist.
	// +required
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9][a-z0-9-]{2,62}$')",message="must be only the name of the container: put the rest in prefix"
	Container string `json:"container"`

	// prefix is put before every key.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="!self.startsWith('/') && !self.contains('//') && !('/' + self + '/').contains('/../')",message="must be a relative path: use names with single slashes between them, and no '..'"
	Prefix string `json:"prefix,omitempty"`

	// endpoint is the URL of the account's blob service. It defaults to that in Azure's public cloud.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="self.size() == 0 || self.matches('^https?://[^/@?# ]+(/[^?# ]*)?$')",message="must be https://host or https://host:port, without a user or a query"
	Endpoint string `json:"endpoint,omitempty"`

	// caBundle is PEM that is trusted for the endpoint instead of the public roots.
	// +optional
	// +kubebuilder:validation:MaxLength=65536
	CABundle string `json:"caBundle,omitempty"`

	// credentialsSecretName is a Secret in the same namespace with AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN.
	// Without it the manager's own identity is used, if its flags allow that.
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
