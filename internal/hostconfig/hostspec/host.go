// Package hostspec describes what a host is given at its first boot, in no format. A renderer turns it into user data.
// It imports only the standard library, as the agent links it.
package hostspec

// Host is all that user data says.
type Host struct {
	// Service is installed before Files, and is activated after Commands.
	Service Service
	// Sentinel, if set, is a file that is written once Service is active, and only then.
	Sentinel string

	// Files are written in order.
	Files []File
	// Commands are lines of shell. They run once, in order, and one that fails stops none of the others.
	Commands []Text
	Users    []User
	NTP      NTP
	// TrustedRoots has one PEM certificate in each item.
	TrustedRoots []string
	Partitions   []Partition
	Filesystems  []Filesystem
	// Mounts are the fields of lines of /etc/fstab.
	Mounts [][]string
}

// File has either Content or Binary.
type File struct {
	Path string
	// Owner is user:group, and Permissions are in octal. Either may be left to the format's default.
	Owner, Permissions string
	Append             bool
	// Late is true if it must not be written before Users and Mounts are there.
	Late    bool
	Content Text
	Binary  *Binary
}

// Binary is content that need not be text.
type Binary struct {
	Data []byte
	// Gzip is true if the host unpacks Data.
	Gzip bool
}

// User is an account. What is empty or nil is left to the image.
type User struct {
	Name, Gecos, HomeDir, Shell string
	// Groups are separated by commas.
	PrimaryGroup, Groups string
	PasswordHash         string
	LockPassword         *bool
	// Expired is true if nobody may log in to it.
	Expired bool
	// Sudo is a rule of sudoers, without the user's name.
	Sudo              string
	SSHAuthorizedKeys []string
}

// NTP is left to the image where it is empty.
type NTP struct {
	Enabled *bool
	Servers []string
}

// Partition is the partition table of one disk.
type Partition struct {
	Device, TableType string
	// Layout is true for one partition that fills the disk.
	Layout, Overwrite bool
}

// Filesystem is one to be made.
type Filesystem struct {
	Device, Partition string
	Type, Label       string
	Overwrite         bool
	// Replaces is a type of filesystem that may be overwritten in any case.
	Replaces string
	// Options are for mkfs.
	Options []string
}
