package keyspace

import (
	"context"
	"slices"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
)

// Cut is the part of the history that a database holds: the keys as they were at Compacted, and all changes from there to Revision.
type Cut struct{ Revision, Compacted int64 }

// liveKey is the last row of a key that exists.
type liveKey struct {
	// ordinal counts the rows of the history before it.
	ordinal                           int64
	revision, created, version, lease int64
}

// compact shows the rows that etcd would have kept, and returns the TTLs that the changes give for the leases of the
// keys that exist at the end. It reads the history twice, so that its memory grows only with the number of keys.
func (f *File) compact(ctx context.Context, cut Cut, visit func(changes.Change) error) (map[int64]int64, error) {
	if min(cut.Revision, max(cut.Compacted, 0)) < f.Compacted {
		return nil, errors.Errorf("its history is compacted up to revision %d, so it has no earlier one", f.Compacted)
	}
	kept, leases, err := f.survivors(ctx, cut)
	if err != nil {
		return nil, err
	}
	ordinal := int64(-1)
	return leases, f.History(ctx, cut.Revision, changes.Visitor{
		Lease: func(l changes.Lease) {
			if _, used := leases[l.ID]; used && l.TTL > 0 {
				leases[l.ID] = l.TTL
			}
		},
		Change: func(c changes.Change) error {
			switch ordinal++; {
			case len(kept) > 0 && kept[0] == ordinal:
				kept = kept[1:]
			// Like etcd, it keeps the deletions of the compacted revision, which may be all that shows the revision.
			case c.Revision < cut.Compacted, c.Revision == cut.Compacted && !c.Deleted:
				return nil
			}
			return visit(c)
		},
	})
}

// survivors returns the ordinals of the rows that were live at cut.Compacted, sorted, and the leases in use at cut.Revision.
func (f *File) survivors(ctx context.Context, cut Cut) (kept []int64, leases map[int64]int64, err error) {
	live, ordinal := map[string]*liveKey{}, int64(-1)
	err = f.History(ctx, cut.Revision, changes.Visitor{Change: func(c changes.Change) error {
		ordinal++
		before := live[string(c.Key)]
		if c.Revision > f.Revision && !follows(c.Row, before) {
			return errors.WithMessagef(changes.ErrDamaged, "revision %d does not follow from the ones before it, so the changes are not of this snapshot's history", c.Revision)
		}
		if before != nil && before.revision <= cut.Compacted && c.Revision > cut.Compacted {
			kept = append(kept, before.ordinal)
		}
		if c.Deleted {
			delete(live, string(c.Key))
			return nil
		}
		if before == nil {
			before = new(liveKey)
			live[string(c.Key)] = before
		}
		*before = liveKey{ordinal: ordinal, revision: c.Revision, created: c.Created, version: c.Version, lease: c.Lease}
		return nil
	}})
	leases = map[int64]int64{}
	for _, key := range live {
		if key.revision <= cut.Compacted {
			kept = append(kept, key.ordinal)
		}
		if key.lease != 0 {
			leases[key.lease] = 0
		}
	}
	slices.Sort(kept)
	return kept, leases, err
}

// follows is true if etcd could have written the row when the key was as before, or did not exist.
func follows(row changes.Row, before *liveKey) bool {
	if before == nil {
		return !row.Deleted && row.Version == 1 && row.Created == row.Revision
	}
	return row.Deleted || row.Version == before.version+1 && row.Created == before.created
}
