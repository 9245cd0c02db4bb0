// Package keyspace reads etcd's keys from a snapshot and the changes that follow it, and writes the database of any
// revision between. It works on etcd's file format, and runs no etcd.
package keyspace

import (
	"context"
	"encoding/binary"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/pkg/errors"
	"go.etcd.io/bbolt" //nolint:depguard // This is etcd's file format, not its client.

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot/trailer"
)

// These names are the same in etcd 3.5, 3.6 and 3.7.
var (
	keyBucket, leaseBucket, metaBucket = []byte("key"), []byte("lease"), []byte("meta")
	compactionKeys                     = [][]byte{[]byte("scheduledCompactRev"), []byte("finishedCompactRev")}
)

// A row's key is its revision, "_", its position and, for a deletion, "t".
const revisionBytes = 17

// File is a snapshot, or a bundle: a snapshot, the changes after it, and the SHA-256 of both.
type File struct {
	// Revision is the snapshot's. Compacted is the first that it can be taken back to, or zero.
	Revision, Compacted int64

	db                *bbolt.DB
	file              *os.File
	changesAt, length int64
}

// Open takes a file that has changeBytes of changes. It checks no SHA-256.
func Open(path string, changeBytes int64) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{file: file, length: changeBytes}
	if err := guarded(func() error { return f.open(path) }); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) open(path string) error {
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	f.changesAt = info.Size() - trailer.Size - f.length
	if f.db, err = bbolt.Open(path, 0o400, &bbolt.Options{ReadOnly: true, Timeout: time.Second}); err != nil {
		return errors.WithMessage(err, "it is not etcd's database")
	}
	return f.db.View(func(tx *bbolt.Tx) error {
		keys, meta := tx.Bucket(keyBucket), tx.Bucket(metaBucket)
		switch {
		case tx.Size() > info.Size():
			return errors.WithMessage(changes.ErrDamaged, "the database is cut short")
		case keys == nil || meta == nil:
			return errors.New("the database is not etcd's")
		}
		for _, key := range compactionKeys {
			if value := meta.Get(key); value != nil {
				f.Compacted = max(f.Compacted, int64(binary.BigEndian.Uint64(value)))
			}
		}
		f.Revision = max(1, f.Compacted)
		if newest, _ := keys.Cursor().Last(); newest != nil {
			f.Revision = max(f.Revision, int64(binary.BigEndian.Uint64(newest)))
		}
		return nil
	})
}

// Close leaves the file where it is.
func (f *File) Close() {
	if f.db != nil {
		_ = f.db.Close()
	}
	_ = f.file.Close()
}

// guarded is for calls of bbolt, which trusts the file that it maps.
func guarded(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = changes.ErrDamaged
		}
	}()
	return work()
}

// History shows every row that the file has up to a revision, oldest first. It fails if the file ends before that.
func (f *File) History(ctx context.Context, until int64, visit changes.Visitor) error {
	show := visit.Change
	visit.Change = func(c changes.Change) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return show(c)
	}
	err := guarded(func() error {
		return f.db.View(func(tx *bbolt.Tx) error { return snapshotRows(tx, until, visit.Change) })
	})
	if err != nil {
		return err
	}
	last, err := changes.Read(io.NewSectionReader(f.file, f.changesAt, f.length), f.Revision, until, visit)
	if err == nil && last < until {
		return errors.WithMessagef(changes.ErrDamaged, "it ends at revision %d, before %d", last, until)
	}
	return err
}

func snapshotRows(tx *bbolt.Tx, until int64, visit func(changes.Change) error) error {
	rows := tx.Bucket(keyBucket).Cursor()
	for key, value := rows.First(); key != nil; key, value = rows.Next() {
		row, err := changes.ParseRow(value)
		if err != nil {
			return err
		}
		if row.Revision, row.Deleted = int64(binary.BigEndian.Uint64(key)), len(key) > revisionBytes; row.Revision > until {
			break
		}
		if err := visit(changes.Change{Row: row, Position: int64(binary.BigEndian.Uint64(key[9:revisionBytes]))}); err != nil {
			return err
		}
	}
	return nil
}

// Keys shows the keys that exist at a revision, in the order in which they were last written.
func (f *File) Keys(ctx context.Context, revision int64, visit func(changes.Row) error) error {
	_, err := f.compact(ctx, Cut{Revision: revision, Compacted: revision}, func(c changes.Change) error {
		// etcdutl moves the revision ahead with a row that has no key.
		if c.Deleted || len(c.Key) == 0 {
			return nil
		}
		return visit(c.Row)
	})
	return err
}

func rowKey(revision, position int64) []byte {
	key := binary.BigEndian.AppendUint64(make([]byte, 0, revisionBytes+1), uint64(revision))
	return binary.BigEndian.AppendUint64(append(key, '_'), uint64(position))
}
