// Package offline reads and prepares etcd's data while no member serves it.
package offline

import (
	"encoding/binary"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/pkg/errors"
	"go.etcd.io/bbolt" //nolint:depguard // This is etcd's file format, not its client.

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// Database is what a snapshot, or a member's database file, says of itself.
type Database struct {
	// Revision is the one that etcd would serve.
	Revision int64
	// newestKey is the revision from which etcdutl counts a bump. A compaction can leave it below Revision.
	newestKey int64
	// applied is the index of the last log entry that the file holds.
	applied uint64
	// version is of the oldest minor version that can serve the file. It is empty if the file names none.
	version string
}

// Admits tells whether that release of etcd can serve the file.
func (d Database) Admits(version string) bool { return plan.Opens(version, d.version) }

// DatabasePath returns where a data directory has its database.
func DatabasePath(dataDir string) string {
	return filepath.Join(dataDir, "member/snap/db")
}

// Inspect reads a few pages of the file, whatever its size.
func Inspect(path string) (found Database, err error) {
	// bbolt trusts the file that it maps.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errors.New("the database is damaged")
		}
	}()
	db, err := bbolt.Open(path, 0o400, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return Database{}, err
	}
	defer func() { _ = db.Close() }()

	err = db.View(func(tx *bbolt.Tx) error {
		keys, meta, cluster := tx.Bucket([]byte("key")), tx.Bucket([]byte("meta")), tx.Bucket([]byte("cluster"))
		if keys == nil || meta == nil || cluster == nil {
			return errors.New("the database is not etcd's")
		}
		newest, _ := keys.Cursor().Last()
		found = Database{
			newestKey: number(newest),
			Revision:  max(1, number(newest), number(meta.Get([]byte("finishedCompactRev"))), number(meta.Get([]byte("scheduledCompactRev")))),
			applied:   uint64(number(meta.Get([]byte("consistent_index")))),
			version:   string(meta.Get([]byte("storageVersion"))),
		}
		if agreed := string(cluster.Get([]byte("clusterVersion"))); found.Admits(agreed) {
			found.version = agreed
		}
		return nil
	})
	return found, err
}

// number decodes an index, or the main part of a revision. It is zero for a missing value.
func number(value []byte) int64 {
	if len(value) < 8 {
		return 0
	}
	return int64(binary.BigEndian.Uint64(value))
}
