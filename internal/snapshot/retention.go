package snapshot

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
)

// Retention says which snapshots to keep. A zero field sets no limit.
type Retention struct {
	// Count is for each class.
	Count  int
	MaxAge time.Duration
	// Pace is the purpose of the snapshots whose count says how far back changes, and the continuous snapshots among
	// them, are kept. It is Scheduled, or by default Continuous.
	Pace Purpose
}

func (r Retention) pace() class { return class{purpose: cmp.Or(r.Pace, Continuous)} }

// class is the snapshots that are counted together, and so can evict each other.
type class struct {
	purpose  Purpose
	disputed bool
	// minor sets apart the pre-upgrade snapshots of each etcd version, since anyone can ask for one by a label.
	minor string
}

func (d Description) class() class {
	c := class{purpose: d.Purpose, disputed: d.Disputed}
	if d.Purpose == PreUpgrade {
		c.minor = d.Version[:max(strings.LastIndex(d.Version, "."), 0)]
	}
	return c
}

// Prune applies retention after newest has been stored and read back, and deletes what interrupted writes have left.
//
// It touches only what is older than newest and came from the same etcd cluster ID. So an empty cluster that
// has taken the name of a lost one, or a restore to the wrong moment, never evicts the snapshots that could undo it.
func (a *Archive) Prune(ctx context.Context, newest Description, keep Retention) error {
	if err := a.pruneSnapshots(ctx, newest, keep); err != nil {
		return err
	}
	return a.pruneChanges(ctx, newest, keep)
}

func (a *Archive) pruneSnapshots(ctx context.Context, newest Description, keep Retention) error {
	kept := map[class]int{newest.class(): 1}
	for before := newest.TakenAt; ; {
		older := window{size: a.capacity, order: newestFirst}
		err := a.walk(ctx, "", 0, func(f file) {
			if d := f.named(); d.ClusterID == newest.ClusterID && d.TakenAt.Before(before) {
				older.add(f)
			}
		})
		if err != nil {
			return err
		}
		files, limits := older.sorted(), keep
		if older.cut {
			files = wholeSnapshots(files)
		} else if before.Equal(newest.TakenAt) && countDescriptions(files) < keep.Count {
			limits.Count = 0 // so that none is read
		}
		evicted, err := a.evicted(ctx, files, newest, limits, kept)
		if err == nil {
			err = a.sweep(ctx, files, evicted)
		}
		if err != nil || !older.cut {
			return err
		}
		before = files[len(files)-1].named().TakenAt
	}
}

// wholeSnapshots leaves out the files of the oldest moment, of which a window may hold only some, unless it holds no others.
func wholeSnapshots(files []file) []file {
	oldest := files[len(files)-1].named().TakenAt
	if i := slices.IndexFunc(files, func(f file) bool { return f.named().TakenAt.Equal(oldest) }); i > 0 {
		return files[:i]
	}
	return files
}

func countDescriptions(files []file) (n int) {
	for _, f := range files {
		if f.describes() {
			n++
		}
	}
	return n
}

// sweep deletes the evicted snapshots, and data that has no description.
func (a *Archive) sweep(ctx context.Context, files []file, evicted map[string]bool) error {
	described := map[string]bool{}
	var descriptions, data []string
	for _, f := range files {
		if !f.describes() {
			continue
		}
		if described[f.id()] = true; evicted[f.id()] {
			descriptions = append(descriptions, f.key)
		}
	}
	for _, f := range files {
		if f.describes() || described[f.id()] && !evicted[f.id()] {
			continue
		}
		// A listing that lags may show data without the description that it has.
		if !described[f.id()] {
			if there, err := a.exists(ctx, f.id()+descriptionSuffix); err != nil {
				return err
			} else if there {
				continue
			}
		}
		data = append(data, f.key)
	}
	return a.remove(ctx, append(descriptions, data...)...)
}

// evicted returns IDs. Only an authentic snapshot whose data is there takes up one of the places that are kept,
// so nothing that is planted in the storage evicts another. It adds those that it keeps to kept.
func (a *Archive) evicted(ctx context.Context, older []file, newest Description, keep Retention, kept map[class]int) (map[string]bool, error) {
	evicted, sizes := map[string]bool{}, map[string]int64{}
	for _, f := range older {
		sizes[f.key] = f.size
		if keep.MaxAge > 0 && newest.TakenAt.Sub(f.named().TakenAt) > keep.MaxAge {
			evicted[f.id()] = true
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(older), func(f file) bool { return !f.describes() || evicted[f.id()] })
	if keep.Count == 0 {
		return evicted, nil
	}
	descriptions, err := a.readDescriptions(ctx, candidates)
	if err != nil {
		return nil, err
	}
	for _, d := range descriptions {
		counted := d.class()
		if d.Purpose == Continuous {
			counted = keep.pace()
		}
		switch {
		case kept[counted] >= keep.Count:
			evicted[d.ID()] = true
		case d.Trust == Authentic && sizes[d.dataKey()] == d.StoredSize:
			kept[d.class()]++
		}
	}
	return evicted, nil
}

// remove never deletes data before the description that was named ahead of it. What the store has locked is left for later.
func (a *Archive) remove(ctx context.Context, keys ...string) error {
	locked := map[string]bool{}
	for _, key := range keys {
		f, _ := parseKey(key)
		if locked[f.id()] {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, a.timeouts.stall)
		err := a.bucket.Delete(ctx, key)
		cancel()
		switch {
		case err == nil, a.store.missing(err):
		case a.store.locked(err):
			locked[f.id()] = true
		default:
			return a.fault("deleting", key, err)
		}
	}
	return nil
}
