package snapshot

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// pruneChanges deletes the segments from before the oldest snapshot that retention wants to reach back to. So a window
// loses only its beginning, and then begins at a snapshot again.
func (a *Archive) pruneChanges(ctx context.Context, newest Description, keep Retention) error {
	if keep.Count == 0 && keep.MaxAge == 0 {
		return nil
	}
	c, err := a.catalog(ctx, OnlyAuthentic)
	if err != nil {
		return err
	}
	first := c.firstKept(newest, keep)
	for _, stream := range c.streams {
		if stream.ClusterID != newest.ClusterID || !stream.Began.Before(first.TakenAt) {
			continue
		}
		needed := first.isBase() && c.streamOf(first) == stream
		err := a.removeSegments(ctx, stream, first.TakenAt, func(s Segment) bool { return !needed || s.Last <= first.Revision })
		if err != nil {
			return err
		}
	}
	return nil
}

// firstKept is the oldest base within the limits or, if there is none, a description with only the time of the limit.
// That time is zero while no limit is reached.
func (c catalog) firstKept(newest Description, keep Retention) (first Description) {
	var limit time.Time
	if keep.MaxAge > 0 {
		limit = newest.TakenAt.Add(-keep.MaxAge)
	}
	paced := 0
	for _, d := range c.snapshots {
		switch {
		case d.ClusterID != newest.ClusterID || d.TakenAt.After(newest.TakenAt) || d.TakenAt.Before(limit):
			continue
		// One that cannot be used now may be again, once its key or its description is back.
		case d.isBase(), d.Fault != "":
			first = d
		}
		if d.class() == keep.pace() && d.Trust == Authentic && c.stored[d.ID()] {
			if paced++; paced == keep.Count {
				limit = d.TakenAt
			}
		}
	}
	if first.Name != "" && !limit.IsZero() {
		return first
	}
	return Description{TakenAt: limit}
}

// removeSegments deletes those that end before a time, and are spare.
func (a *Archive) removeSegments(ctx context.Context, stream Stream, before time.Time, spare func(Segment) bool) error {
	days, err := a.days(ctx, stream)
	for i := 0; i < len(days) && err == nil && days[i] <= before.UTC().Format(dayLayout+"/"); i++ {
		var objects []listed
		if objects, err = a.day(ctx, stream, days[i]); err != nil {
			break
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelRequests)
		for _, object := range objects {
			if object.Until.Before(before) && spare(object.Segment) && ctx.Err() == nil {
				group.Go(func() error { return a.remove(ctx, object.key()+object.suffix) })
			}
		}
		err = group.Wait()
	}
	if err != nil {
		return err
	}
	return ctx.Err()
}
