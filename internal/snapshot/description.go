package snapshot

import (
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot/trailer"
)

const (
	descriptionFormat   = 1
	maxDescriptionBytes = 16 << 10
	// minSignedBytes is less than any signed description has besides its name, even without white space.
	minSignedBytes = 460

	descriptionSuffix = ".json"
	plainSuffix       = ".db.zst"
	encryptedSuffix   = ".db.zst.age"
	timeLayout        = "20060102T150405.000Z"

	// MaxNameLength keeps every file name, a temporary one too, within the 255 bytes that file systems allow.
	MaxNameLength = 180

	// maxRevision is the largest number that JSON carries exactly. It leaves room for any number of restores.
	maxRevision = 1<<53 - 1
)

// Purpose is why a snapshot was taken.
type Purpose string

// The purposes.
const (
	Scheduled  Purpose = "scheduled"
	Manual     Purpose = "manual"
	PreUpgrade Purpose = "pre-upgrade"
	PreRestore Purpose = "pre-restore"
	Continuous Purpose = "continuous"
)

var (
	scheduledName  = regexp.MustCompile(`-\d{8}-\d{4}$`)
	preUpgradeName = regexp.MustCompile(`-before-\d+-\d+-[0-9a-f]+-\d+$`)
)

// purposeByName is for a snapshot whose description does not say.
func purposeByName(name string) Purpose {
	switch {
	case scheduledName.MatchString(name):
		return Scheduled
	case preUpgradeName.MatchString(name):
		return PreUpgrade
	}
	return Manual
}

// Description is stored beside each snapshot, and after it: data without a description is not a backup.
type Description struct {
	Format int `json:"format"`
	// Cluster is the namespace and name of the EtcdadmCluster.
	Cluster string `json:"cluster,omitempty"`
	// Name and UID are those of the EtcdSnapshot. Several snapshots may have one name.
	Name string `json:"name"`
	UID  string `json:"uid"`
	// TakenAt is a moment before which every acknowledged write is in the snapshot. A pre-restore one, taken
	// without quorum, may lack the last.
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
	// StoredSHA256 is that of the stored bytes, in hex.
	StoredSHA256 string  `json:"storedSHA256,omitempty"`
	Purpose      Purpose `json:"purpose,omitempty"`
	// Disputed is true if no majority of the members was known to hold the same data.
	Disputed bool `json:"disputed,omitempty"`
	Findings

	Trust Trust `json:"-"`
	// Fault says why the stored description cannot be used. Only what its key tells is then known.
	Fault string `json:"-"`
}

// Findings are what the member said once it had been copied. Each is zero if it was not asked, or did not answer.
type Findings struct {
	// The snapshot holds no revision above LastRevision, which had been made by CopiedAt.
	LastRevision int64     `json:"lastRevision,omitempty"`
	CopiedAt     time.Time `json:"copiedAt,omitzero"`
	// Users changes with etcd's users and roles. It is from before the copy.
	Users uint64 `json:"users,omitempty"`
	// Hash is etcd's own, of its history from HashCompacted to HashRevision.
	Hash          uint32 `json:"hash,omitempty"`
	HashRevision  int64  `json:"hashRevision,omitempty"`
	HashCompacted int64  `json:"hashCompacted,omitempty"`
}

// isBase is true for a snapshot that changes can be replayed on.
func (d Description) isBase() bool {
	return d.LastRevision >= max(d.Revision, 1) && d.Trust != Unsigned && !d.onlyByName()
}

// plausible also bounds the memory that a description takes.
func (d Description) plausible() bool {
	text := len(d.Cluster) + len(d.UID) + len(d.Member) + len(d.Version) + len(d.Trailer) + len(d.StoredSHA256) + len(d.Purpose)
	return d.Format == descriptionFormat && text <= 1<<10 && d.Revision >= 0 && d.Revision <= maxRevision &&
		d.Size > trailer.Size && d.StoredSize > 0 && d.StoredSize < math.MaxInt64
}

// onlyByName is true for a snapshot that is never the latest.
func (d Description) onlyByName() bool { return d.Purpose == PreRestore || d.Disputed }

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

// file is a stored object. It is small, because a listing may have many.
type file struct {
	key string
	// idLength is how much of the key is its snapshot's ID.
	idLength int
	size     int64
}

func (f file) id() string      { return f.key[:f.idLength] }
func (f file) describes() bool { return f.key[f.idLength:] == descriptionSuffix }

// mayBeSigned is false for a description that is too short to hold a signature, as those of the first release are.
func (f file) mayBeSigned() bool { return f.size >= int64(minSignedBytes+len(f.named().Name)) }

// named is the part of its snapshot's description that the key tells.
func (f file) named() Description {
	parts := strings.SplitN(f.id(), "_", 3)
	takenAt, _ := time.Parse(timeLayout, parts[0])
	return Description{TakenAt: takenAt, ClusterID: parts[1], Name: parts[2]}
}

var keyPattern = regexp.MustCompile(`^(\d{8}T\d{6}\.\d{3}Z)_([0-9a-f]{1,16})_([a-z0-9.-]+?)(\.json|\.db\.zst|\.db\.zst\.age|\.(?:json|db\.zst|db\.zst\.age)\.[0-9a-f]+\.tmp)$`)

// parseKey refuses what this package did not write, which is then never read or deleted.
func parseKey(key string) (file, bool) {
	match := keyPattern.FindStringSubmatch(key)
	if match == nil || len(match[3]) > MaxNameLength || len(key) > 255 {
		return file{}, false
	}
	_, err := time.Parse(timeLayout, match[1])
	return file{key: key, idLength: len(key) - len(match[4])}, err == nil
}
