package snapshot

import (
	"regexp"
	"time"
)

const (
	descriptionFormat   = 1
	maxDescriptionBytes = 16 << 10

	descriptionSuffix = ".json"
	plainSuffix       = ".db.zst"
	encryptedSuffix   = ".db.zst.age"
	timeLayout        = "20060102T150405.000Z"

	// MaxNameLength keeps every file name, a temporary one too, within the 255 bytes that file systems allow.
	MaxNameLength = 180
)

// Description is stored beside each snapshot, and after it: data without a description is not a backup.
type Description struct {
	Format int `json:"format"`
	// Name and UID are those of the EtcdSnapshot. Several snapshots may have one name.
	Name string `json:"name"`
	UID  string `json:"uid"`
	// TakenAt is a moment before which every acknowledged write is in the snapshot.
	TakenAt time.Time `json:"takenAt"`
	// ClusterID is etcd's, in hex. A move keeps it; a restore, and a new cluster of the same name, do not.
	ClusterID string `json:"clusterID"`
	Member    string `json:"member"`
	// Revision is one that the snapshot holds. It may hold a few later ones.
	Revision int64 `json:"revision"`
	// Version is the member's etcd version, such as 3.6.14.
	Version string `json:"version"`
	// Size is that of the plain snapshot, with its trailer.
	Size int64 `json:"size"`
	// Trailer is the snapshot's last 32 bytes in hex: the SHA-256 of all before them.
	Trailer    string `json:"trailer"`
	StoredSize int64  `json:"storedSize"`
	Encrypted  bool   `json:"encrypted"`

	// Fault says why the stored description cannot be used. Only Name, TakenAt and ClusterID are then known.
	Fault string `json:"-"`
}

// ID tells the snapshot from all others of its cluster, also from those of the same name. Its files begin with it.
func (d Description) ID() string {
	return d.TakenAt.UTC().Format(timeLayout) + "_" + d.ClusterID + "_" + d.Name
}

func (d Description) dataKey() string {
	if d.Encrypted {
		return d.ID() + encryptedSuffix
	}
	return d.ID() + plainSuffix
}

// file is a stored object, with the part of its snapshot's description that its key tells.
type file struct {
	key       string
	of        Description
	describes bool
}

var keyPattern = regexp.MustCompile(`^(\d{8}T\d{6}\.\d{3}Z)_([0-9a-f]{1,16})_([a-z0-9.-]+?)(\.json|\.db\.zst|\.db\.zst\.age|\.(?:json|db\.zst|db\.zst\.age)\.[0-9a-f]+\.tmp)$`)

// parseKey refuses what this package did not write, which is then never read or deleted.
func parseKey(key string) (file, bool) {
	match := keyPattern.FindStringSubmatch(key)
	if match == nil {
		return file{}, false
	}
	takenAt, err := time.Parse(timeLayout, match[1])
	return file{key: key, of: Description{TakenAt: takenAt, ClusterID: match[2], Name: match[3]}, describes: match[4] == descriptionSuffix}, err == nil
}
