package v1beta1

// User is an account on the host.
//
// +kubebuilder:validation:XValidation:rule="!has(self.passwd) || !has(self.passwdFrom)",message="set passwd or passwdFrom, not both"
type User struct {
	// name is the login name.
	// +required
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:XValidation:rule="self.matches('^[0-9A-Z_a-z][-.@0-9A-Z_a-z]*[$]?$')",message="set name to a login name of letters, digits, '.', '_' and '-'"
	Name string `json:"name"`

	// gecos is the account's comment, usually a full name.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Gecos string `json:"gecos,omitempty"`

	// groups are further groups, comma-separated. Missing ones are made.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Groups string `json:"groups,omitempty"`

	// homeDir defaults to a folder in /home.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	HomeDir string `json:"homeDir,omitempty"`

	// inactive makes the account expired, so that nobody can log in to it. It defaults to false.
	// +optional
	Inactive bool `json:"inactive,omitempty"`

	// shell defaults to the image's default shell.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Shell string `json:"shell,omitempty"`

	// passwd is a password hash, as in /etc/shadow. It is usable only with lockPassword false.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Passwd string `json:"passwd,omitempty"`

	// passwdFrom takes passwd from a Secret.
	// +optional
	PasswdFrom *SecretSource `json:"passwdFrom,omitempty"`

	// primaryGroup must exist in the image or be among groups. It defaults to a new group with the user's name.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	PrimaryGroup string `json:"primaryGroup,omitempty"`

	// lockPassword forbids logging in with a password. It defaults to true.
	// +optional
	LockPassword *bool `json:"lockPassword,omitempty"`

	// sudo is a sudoers rule, such as "ALL=(ALL) NOPASSWD:ALL". By default the user has none.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Sudo string `json:"sudo,omitempty"`

	// sshAuthorizedKeys are the public keys that may log in.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=8192
	SSHAuthorizedKeys []string `json:"sshAuthorizedKeys,omitempty"`
}

// Encoding says how a file's content is packed.
//
// +kubebuilder:validation:Enum=base64;gzip;gzip+base64
type Encoding string

// The encodings.
const (
	Base64     Encoding = "base64"
	Gzip       Encoding = "gzip"
	GzipBase64 Encoding = "gzip+base64"
)

// File is a file on the host.
//
// +kubebuilder:validation:XValidation:rule="!has(self.content) || !has(self.contentFrom)",message="set content or contentFrom, not both"
// +kubebuilder:validation:XValidation:rule="!has(self.encoding) || self.encoding != 'gzip' || has(self.contentFrom)",message="content is text and cannot hold gzip: use encoding gzip+base64, or contentFrom"
type File struct {
	// path is absolute. Missing folders are made.
	// +required
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="self.startsWith('/') && !self.endsWith('/')",message="set path to the absolute path of a file, such as /etc/motd"
	Path string `json:"path"`

	// owner is "user" or "user:group". It defaults to root:root.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Owner string `json:"owner,omitempty"`

	// permissions are in octal. They default to "0644".
	// +optional
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule="self.matches('^(0?[0-7]{3,4})?$')",message="write permissions in octal and in quotes, such as '0640'"
	Permissions string `json:"permissions,omitempty"`

	// encoding is undone on the host. By default the content is plain.
	// +optional
	Encoding Encoding `json:"encoding,omitempty"`

	// append adds to the file instead of replacing it. It defaults to false.
	// +optional
	Append bool `json:"append,omitempty"`

	// content may use cloud-init's Jinja variables, unless it has an encoding. It defaults to nothing.
	// +optional
	// +kubebuilder:validation:MaxLength=262144
	Content string `json:"content,omitempty"`

	// contentFrom takes the content from a Secret, byte for byte and without Jinja.
	// +optional
	ContentFrom *SecretSource `json:"contentFrom,omitempty"`
}

// SecretSource is a value that is read when a Machine is made. A later change of the value replaces nothing.
type SecretSource struct {
	// secret holds the value.
	// +required
	Secret SecretKey `json:"secret"`
}

// SecretKey is one key of a Secret in the same namespace.
type SecretKey struct {
	// name is the Secret's name.
	// +required
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// key is a key of the Secret's data.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Key string `json:"key"`
}

// NTP configures the host's clock.
type NTP struct {
	// servers default to the distribution's pools.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	Servers []string `json:"servers,omitempty"`

	// enabled defaults to true. With false the image's settings stay.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
}

// DiskSetup partitions and formats disks.
type DiskSetup struct {
	// partitions are partition tables, one for each disk.
	// +optional
	// +listType=map
	// +listMapKey=device
	// +kubebuilder:validation:MaxItems=100
	Partitions []Partition `json:"partitions,omitempty"`

	// filesystems are made after the partitions.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Filesystems []Filesystem `json:"filesystems,omitempty"`
}

// Partition is the partition table of one disk.
type Partition struct {
	// device is the disk, such as /dev/sdb.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Device string `json:"device"`

	// layout makes one partition of the whole disk. With false, the default, the disk is not partitioned.
	// +optional
	Layout bool `json:"layout,omitempty"`

	// overwrite partitions a disk that already has partitions or a file system. It defaults to false.
	// +optional
	Overwrite bool `json:"overwrite,omitempty"`

	// tableType defaults to mbr.
	// +optional
	// +kubebuilder:validation:Enum=mbr;gpt
	TableType string `json:"tableType,omitempty"`
}

// Filesystem is a file system to make.
type Filesystem struct {
	// device is a disk or a partition, such as /dev/sdb1.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Device string `json:"device"`

	// filesystem is the type, such as ext4.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	Filesystem string `json:"filesystem"`

	// label lets mounts name the file system as LABEL=label. By default it has none.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Label string `json:"label,omitempty"`

	// partition is a partition's number, or auto, any or none, as in cloud-init's fs_setup.
	// It defaults to any, which keeps a file system of this type if the device has one.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self.matches('^(auto|any|none|[0-9]{1,3})?$')",message="set partition to auto, any, none or a number in quotes"
	Partition string `json:"partition,omitempty"`

	// overwrite replaces an existing file system. It defaults to false.
	// +optional
	Overwrite bool `json:"overwrite,omitempty"`

	// replaceFS is a type of file system that partition auto or any may replace, such as ntfs.
	// +optional
	// +kubebuilder:validation:MaxLength=128
	ReplaceFS string `json:"replaceFS,omitempty"`

	// extraOpts are further arguments for mkfs.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=256
	ExtraOpts []string `json:"extraOpts,omitempty"`
}

// MountPoints is the fields of one line of /etc/fstab: device, mount point, and optionally type, options, dump and pass.
//
// +kubebuilder:validation:MinItems=2
// +kubebuilder:validation:MaxItems=6
// +kubebuilder:validation:items:MinLength=1
// +kubebuilder:validation:items:MaxLength=512
type MountPoints []string
