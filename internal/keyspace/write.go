package keyspace

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"maps"
	"os"
	"slices"

	"go.etcd.io/bbolt" //nolint:depguard // This is etcd's file format, not its client.

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
)

// batchBytes is how much is held in memory between two commits.
const batchBytes = 8 << 20

// WriteDatabase makes the database that etcd had at cut.Revision, if it was compacted to cut.Compacted. Users, roles
// and alarms are the snapshot's. The path must not exist. The file is not flushed, and after a failure there is none.
func (f *File) WriteDatabase(ctx context.Context, path string, cut Cut) error {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		NoSync: true, NoGrowSync: true, NoFreelistSync: true, PageSize: f.db.Info().PageSize,
		OpenFile: func(path string, flags int, mode os.FileMode) (*os.File, error) {
			return os.OpenFile(path, flags|os.O_EXCL, mode)
		},
	})
	if err != nil {
		return err
	}
	rows := rowWriter{db: db}
	leases, err := f.compact(ctx, cut, rows.add)
	if err == nil {
		err = rows.flush()
	}
	if err == nil {
		err = guarded(func() error {
			return f.db.View(func(from *bbolt.Tx) error {
				return db.Update(func(to *bbolt.Tx) error {
					return cmp.Or(copyOtherBuckets(to, from), addLeases(to, leases), markCompacted(to, cut.Compacted))
				})
			})
		})
	}
	if err = cmp.Or(err, db.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}

// WriteSnapshot makes the file that etcdctl would have saved at a revision, just after a compaction.
func (f *File) WriteSnapshot(ctx context.Context, path string, revision int64) error {
	if err := f.WriteDatabase(ctx, path, Cut{Revision: revision, Compacted: revision}); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err == nil {
		sum := sha256.New()
		if _, err = io.Copy(sum, file); err == nil {
			_, err = file.Write(sum.Sum(nil))
		}
		err = cmp.Or(err, file.Sync(), file.Close())
	}
	if err != nil {
		_ = os.Remove(path)
	}
	return err
}

// rowWriter takes rows in the order of their keys.
type rowWriter struct {
	db           *bbolt.DB
	keys, values [][]byte
	bytes        int
}

func (w *rowWriter) add(c changes.Change) error {
	key, value := rowKey(c.Revision, c.Position), bytes.Clone(c.Encoded)
	if c.Deleted {
		key, value = append(key, 't'), changes.Tombstone(c.Key)
	}
	w.keys, w.values, w.bytes = append(w.keys, key), append(w.values, value), w.bytes+len(key)+len(value)
	if w.bytes < batchBytes {
		return nil
	}
	return w.flush()
}

func (w *rowWriter) flush() error {
	defer func() { w.keys, w.values, w.bytes = nil, nil, 0 }()
	return w.db.Update(func(tx *bbolt.Tx) error {
		rows, err := tx.CreateBucketIfNotExists(keyBucket)
		if err != nil {
			return err
		}
		rows.FillPercent = 1
		for i := 0; i < len(w.keys) && err == nil; i++ {
			err = rows.Put(w.keys[i], w.values[i])
		}
		return err
	})
}

func copyOtherBuckets(to, from *bbolt.Tx) error {
	return from.ForEach(func(name []byte, source *bbolt.Bucket) error {
		if bytes.Equal(name, keyBucket) {
			return nil
		}
		bucket, err := to.CreateBucket(name)
		if err != nil {
			return err
		}
		return source.ForEach(bucket.Put)
	})
}

// addLeases gives every lease a row, because a key whose lease has none never expires. etcd raises a TTL of zero to its least.
func addLeases(tx *bbolt.Tx, ttls map[int64]int64) error {
	leases, err := tx.CreateBucketIfNotExists(leaseBucket)
	for _, id := range slices.Sorted(maps.Keys(ttls)) {
		if key := binary.BigEndian.AppendUint64(nil, uint64(id)); err == nil && (ttls[id] > 0 || leases.Get(key) == nil) {
			err = leases.Put(key, changes.Lease{ID: id, TTL: ttls[id]}.Encode())
		}
	}
	return err
}

func markCompacted(tx *bbolt.Tx, revision int64) error {
	meta, err := tx.CreateBucketIfNotExists(metaBucket)
	for _, key := range compactionKeys {
		if err == nil && revision > 0 {
			err = meta.Put(key, rowKey(revision, 0))
		}
	}
	return err
}
