package snapshot

import (
	"context"
	"slices"
	"time"
)

// Retention says which snapshots to keep. A zero field sets no limit.
type Retention struct {
	Count  int
	MaxAge time.Duration
}

// Prune applies retention after newest has been stored, and deletes what interrupted writes have left.
//
// It touches only what is older than newest and came from the same etcd cluster ID. So an empty cluster that
// has taken the name of a lost one, or a restore to the wrong moment, never evicts the snapshots that could undo it.
func (a *Archive) Prune(ctx context.Context, newest Description, keep Retention) error {
	files, err := a.files(ctx)
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(f file) bool {
		return f.of.ClusterID != newest.ClusterID || !f.of.TakenAt.Before(newest.TakenAt)
	})
	kept := map[string]bool{newest.ID(): true}
	var descriptions, data []string
	for _, f := range files {
		switch {
		case !f.describes:
		case keep.Count > 0 && len(kept) >= keep.Count, keep.MaxAge > 0 && newest.TakenAt.Sub(f.of.TakenAt) > keep.MaxAge:
			descriptions = append(descriptions, f.key)
		default:
			kept[f.of.ID()] = true
		}
	}
	for _, f := range files {
		if f.describes || kept[f.of.ID()] {
			continue
		}
		// A listing that lags may show data without the description that it has.
		if key := f.of.ID() + descriptionSuffix; !slices.Contains(descriptions, key) {
			d, err := a.readDescription(ctx, file{key: key, of: f.of})
			if err != nil {
				return err
			}
			if d.Name != "" {
				continue
			}
		}
		data = append(data, f.key)
	}
	return a.remove(ctx, append(descriptions, data...)...)
}

// remove stops at the first failure, so that data never goes before the description that was named ahead of it.
func (a *Archive) remove(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		ctx, cancel := context.WithTimeout(ctx, stallTimeout)
		err := a.bucket.Delete(ctx, key)
		cancel()
		if err != nil && !a.store.missing(err) {
			return a.fault("deleting", key, err)
		}
	}
	return nil
}
