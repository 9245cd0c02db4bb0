package snapshot

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
)

// Target says what to go back to: a snapshot, a time or a revision. The zero Target is the latest that is stored.
type Target struct {
	// Name is that of a snapshot, or its ID.
	Name     string
	Time     time.Time
	Revision int64
	// Stream, if set, is the only one in which the time or the revision is looked for. Base, if set, is the ID of
	// the only snapshot that it is replayed on: another may have other users.
	Stream, Base string
}

func (t Target) String() string {
	if t.Revision != 0 {
		return fmt.Sprintf("revision %d", t.Revision)
	}
	return t.Time.UTC().Format(time.RFC3339Nano)
}

// Chain is a snapshot, and the segments that lead from it to a revision.
type Chain struct {
	Choice
	// Stream is zero for a snapshot alone. Then Last is only a revision that it holds.
	Stream   Stream
	Segments []Segment
	// Last is the revision to stop at. Every write that was acknowledged before CompleteAt is among those up to it.
	Last       int64
	CompleteAt time.Time
	// Provisional is true if it is from an older stream, while the newest may yet reach the same revision with other data.
	Provisional bool

	caution Caution
}

// Find returns the way to a target. It checks the segments only by their listing, but for the last.
func (a *Archive) Find(ctx context.Context, target Target, caution Caution) (Chain, error) {
	if target.Revision != 0 || !target.Time.IsZero() {
		return a.findMoment(ctx, target, caution)
	}
	choice, err := a.Choose(ctx, target.Name, caution)
	alone := Alone(choice)
	if err != nil || target.Name != "" {
		return alone, err
	}
	c, err := a.catalog(ctx, caution)
	if err != nil {
		return Chain{}, err
	}
	stream := c.streamOf(choice.Description)
	base, found := c.newestBase(stream, func(Description) bool { return true })
	if !found {
		return alone, nil
	}
	// As with snapshots, whoever can damage the storage must not choose the moment: a fault is never passed over.
	p, err := a.follow(ctx, stream, base, caution, func(Segment) bool { return false })
	switch {
	case err != nil:
		return Chain{}, err
	case p.fault != nil:
		return Chain{}, errors.WithMessage(p.fault, "the latest cannot be restored, so choose an earlier revision")
	case !p.whole() || p.last <= choice.Revision:
		return alone, nil
	}
	return a.chainOf(ctx, c, p, Target{Revision: p.last})
}

// Whole is the chain through a window, from its last snapshot before since or else its first.
func (a *Archive) Whole(ctx context.Context, w Window, since time.Time, caution Caution) (Chain, error) {
	c, err := a.catalog(ctx, caution)
	if err != nil {
		return Chain{}, err
	}
	early := func(d Description) bool { return !d.CopiedAt.After(later(since, w.From)) }
	p, err := a.followNewest(ctx, c, w.Stream, early, func(s Segment) bool { return !s.Until.Before(w.To) })
	if err == nil && (!p.whole() || p.last < w.ToRevision) {
		err = windowChanged(w)
	}
	if err != nil {
		return Chain{}, err
	}
	return a.chainOf(ctx, c, p, Target{Revision: w.ToRevision})
}

// Alone is the chain of a snapshot without changes.
func Alone(c Choice) Chain { return Chain{Choice: c, Last: c.Revision, CompleteAt: c.TakenAt} }

// newestBase prefers one that is trusted, since all lead to the same data.
func (c catalog) newestBase(stream Stream, early func(Description) bool) (base Description, found bool) {
	for _, d := range slices.Backward(c.bases[stream]) {
		if early(d) && c.trusted(d) {
			return d, true
		} else if early(d) && !found {
			base, found = d, true
		}
	}
	return base, found
}

// path is the segments that continue a snapshot.
type path struct {
	run
	base     Description
	segments []Segment
	// furthest is the last that was seen, though it may not continue them.
	furthest Segment
}

func (p path) whole() bool { return len(p.segments) > 0 && p.covers(p.base) }

// followNewest begins at the newest snapshot that is early enough, and that the stream has gone past. It tries no
// earlier one after a fault, which that would meet too.
func (a *Archive) followNewest(ctx context.Context, c catalog, stream Stream, early func(Description) bool, enough func(Segment) bool) (path, error) {
	for base, found := c.newestBase(stream, early); found; {
		p, err := a.follow(ctx, stream, base, c.judge.caution, enough)
		if err != nil || p.whole() || p.fault != nil {
			return p, err
		}
		base, found = c.newestBase(stream, func(d Description) bool { return early(d) && d.TakenAt.Before(p.base.TakenAt) })
	}
	return path{}, nil
}

// follow stops once the snapshot is covered and a segment is enough, or where no more can follow.
func (a *Archive) follow(ctx context.Context, stream Stream, base Description, caution Caution, enough func(Segment) bool) (path, error) {
	p := path{run: run{after: base.Revision, last: base.Revision}, base: base}
	err := a.segments(ctx, stream, base.TakenAt.Add(-clockSlack), caution, func(s Segment, fault error) bool {
		if p.furthest = s; s.Last <= base.Revision && s.Until.Before(base.TakenAt) || !a.extend(&p.run, s, fault) {
			return true
		}
		p.segments = append(p.segments, s)
		return len(p.segments) <= maxSegments && (!p.covers(base) || !enough(s))
	})
	if len(p.segments) > maxSegments {
		return p, Unusable("more than %d segments follow the snapshot %s: choose an earlier moment", maxSegments, base.Name)
	}
	return p, err
}

// chainOf takes a path that reaches the target.
func (a *Archive) chainOf(ctx context.Context, c catalog, p path, target Target) (Chain, error) {
	if objection := c.judge.objection(p.base); objection != "" {
		return Chain{}, Unusable("the snapshot %s cannot be used: %s", p.base.Name, objection)
	}
	chain := Chain{
		Choice: c.judge.choice(p.base, c.snapshots), Stream: p.segments[0].Stream, Last: p.base.LastRevision, CompleteAt: p.base.TakenAt, caution: c.judge.caution,
	}
	if chain.caution == AllowUnauthenticated {
		chain.Trust = Unverified // because no segment's signature will be asked for
	}
	if err := a.locate(ctx, &chain, p.segments, target); err != nil {
		return Chain{}, err
	}
	chain.Segments = slices.DeleteFunc(p.segments, func(s Segment) bool { return s.Last <= p.base.Revision || s.After >= chain.Last })
	return chain, nil
}

// locate sets Last and CompleteAt, from the last segment that lies before the target and the records of the next.
func (a *Archive) locate(ctx context.Context, chain *Chain, segments []Segment, target Target) error {
	before := func(s Segment) bool { return s.Until.Before(target.Time) }
	if target.Revision != 0 {
		chain.Last, before = target.Revision, func(s Segment) bool { return s.Last <= target.Revision }
	}
	next := slices.IndexFunc(segments, func(s Segment) bool { return !before(s) })
	if next < 0 {
		next = len(segments)
	}
	if next > 0 {
		s := segments[next-1]
		header, _, err := a.readSegment(ctx, s, chain.caution)
		if err != nil {
			return err
		}
		chain.Last, chain.CompleteAt = max(chain.Last, s.Last), later(chain.CompleteAt, header.CompleteAt)
	}
	if next == len(segments) {
		return nil
	}
	return a.locateWithin(ctx, chain, segments[next], target)
}

func (a *Archive) locateWithin(ctx context.Context, chain *Chain, s Segment, target Target) error {
	reader, err := a.segmentReader(ctx, chain.caution)
	if err != nil {
		return err
	}
	records, err := reader.records(ctx, s)
	if err != nil {
		return err
	}
	var marks []changes.Mark
	_, err = changes.Read(bytes.NewReader(records), s.After, math.MaxInt64, changes.Visitor{
		Mark: func(m changes.Mark) { marks = append(marks, m) },
		Change: func(c changes.Change) error {
			if target.Revision == 0 && !c.By.After(target.Time) {
				chain.Last = max(chain.Last, c.Revision)
			}
			return nil
		},
	})
	if err != nil {
		return a.badSegment(s, "cannot be read ("+err.Error()+")")
	}
	for _, m := range marks {
		if m.Revision <= chain.Last {
			chain.CompleteAt = later(chain.CompleteAt, m.Time)
		}
	}
	if target.Revision == 0 && chain.CompleteAt.After(target.Time) {
		chain.CompleteAt = target.Time.UTC()
	}
	return nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
