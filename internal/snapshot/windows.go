package snapshot

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// clockSlack is how far the clocks of two managers may differ, without a segment being looked for on the wrong day.
const clockSlack = time.Hour

// Window is a span in which every revision can be restored.
type Window struct {
	Stream                   Stream
	From, To                 time.Time
	FromRevision, ToRevision int64
	// Fault names the segment at which it ends early, if any.
	Fault error
	// First and Last are its oldest snapshot and its newest. Backlog is what a restore replays on the newest.
	First, Last Description
	Backlog     Backlog
}

// Backlog measures changes.
type Backlog struct{ Bytes, Segments int64 }

// Plus adds two up.
func (b Backlog) Plus(other Backlog) Backlog {
	return Backlog{b.Bytes + other.Bytes, b.Segments + other.Segments}
}

// Seconds are the first and the last whole second of it. They are the same if it has none.
func (w Window) Seconds() (from, to time.Time) {
	from, to = w.From.Add(time.Second-1).Truncate(time.Second).UTC(), w.To.Truncate(time.Second).UTC()
	if to.Before(from) {
		to = from
	}
	return from, to
}

func (w Window) String() string {
	from, to := w.Seconds()
	return fmt.Sprintf("%s to %s (revisions %d to %d)", from.Format(time.RFC3339), to.Format(time.RFC3339), w.FromRevision, w.ToRevision)
}

// catalog is the streams, and the snapshots that they can be replayed on.
type catalog struct {
	// streams, and the bases of each, are sorted oldest first.
	streams []Stream
	bases   map[Stream][]Description
	// snapshots are all since the first stream began, newest first.
	snapshots []Description
	// stored is true for the ID of each whose data is there.
	stored map[string]bool
	judge  judge
}

func (a *Archive) catalog(ctx context.Context, caution Caution) (c catalog, err error) {
	c.bases, c.stored, c.judge.caution = map[Stream][]Description{}, map[string]bool{}, caution
	if c.streams, err = a.streams(ctx); err != nil || len(c.streams) == 0 {
		return c, err
	}
	if c.judge.keyring, err = a.keyring(ctx); err != nil {
		return c, err
	}
	if c.snapshots, err = a.Since(ctx, c.streams[0].Began); err != nil {
		return c, err
	}
	sizes := map[string]int64{}
	for _, d := range c.snapshots {
		sizes[d.dataKey()] = d.StoredSize
	}
	err = a.walk(ctx, "", 0, func(f file) {
		if size, described := sizes[f.key]; described && size == f.size {
			c.stored[f.id()] = true
		}
	})
	for _, d := range slices.Backward(c.snapshots) {
		if stream := c.streamOf(d); d.isBase() && c.stored[d.ID()] && stream.ClusterID != "" {
			c.bases[stream] = append(c.bases[stream], d)
		}
	}
	return c, err
}

// streamOf is the last one of the same etcd that began before the snapshot, or the zero Stream.
func (c catalog) streamOf(d Description) Stream {
	for _, stream := range slices.Backward(c.streams) {
		if stream.ClusterID == d.ClusterID && !stream.Began.After(d.TakenAt) {
			return stream
		}
	}
	return Stream{}
}

func (c catalog) trusted(d Description) bool { return c.judge.objection(d) == "" }

// covers is true if the run has all that may follow the snapshot, and went on after it. The second keeps it from a
// snapshot of an etcd that was taken back by hand, and has the same ID and revisions.
func (r run) covers(d Description) bool {
	return r.after <= d.Revision && r.last >= d.LastRevision && !r.until.Before(d.CopiedAt)
}

// Superseded is true if a later stream of the same etcd has begun. New snapshots are then taken to be that one's.
func (a *Archive) Superseded(ctx context.Context, stream Stream) (bool, error) {
	streams, err := a.streams(ctx)
	newest := catalog{streams: streams}.streamOf(Description{ClusterID: stream.ClusterID, TakenAt: time.Now()})
	return newest.Began.After(stream.Began), err
}

// Windows returns them oldest first. It goes by listings, and reads only segments that are suspected.
func (a *Archive) Windows(ctx context.Context, caution Caution) ([]Window, error) {
	c, err := a.catalog(ctx, caution)
	if err != nil {
		return nil, err
	}
	return a.windows(ctx, c)
}

func (a *Archive) windows(ctx context.Context, c catalog) (all []Window, err error) {
	for _, stream := range c.streams {
		bases := slices.DeleteFunc(slices.Clone(c.bases[stream]), func(d Description) bool { return !c.trusted(d) })
		if len(bases) == 0 {
			continue
		}
		windows, err := a.windowsOf(ctx, stream, bases, c.judge.caution)
		if err != nil {
			return nil, err
		}
		all = append(all, windows...)
	}
	return all, nil
}

func (a *Archive) windowsOf(ctx context.Context, stream Stream, bases []Description, caution Caution) (windows []Window, err error) {
	var (
		current run
		backlog Backlog
		passed  int
	)
	end := func() {
		covered := slices.DeleteFunc(slices.Clone(bases), func(d Description) bool { return !current.covers(d) })
		if len(covered) > 0 {
			first := covered[0]
			windows = append(windows, Window{
				Stream: stream, From: first.CopiedAt, FromRevision: first.LastRevision, To: current.until, ToRevision: current.last,
				Fault: current.fault, First: first, Last: covered[len(covered)-1], Backlog: backlog,
			})
		}
	}
	err = a.segments(ctx, stream, bases[0].TakenAt.Add(-clockSlack), caution, func(s Segment, fault error) bool {
		if current.until.IsZero() || !a.extend(&current, s, fault) {
			if fault != nil || s.After <= current.last {
				return true
			}
			end()
			current, backlog = runOf(s), Backlog{}
		}
		for ; passed < len(bases) && !s.Until.Before(bases[passed].CopiedAt); passed++ {
			backlog = Backlog{}
		}
		backlog = backlog.Plus(Backlog{s.Size, 1})
		return true
	})
	end()
	return windows, err
}
