package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pkg/errors"
)

// ErrNotStoredYet matches the refusal of a target that the next segments may reach.
var ErrNotStoredYet = errors.New("not stored yet")

type notStoredError struct{ unusableError }

func (e notStoredError) Is(target error) bool {
	return target == ErrNotStoredYet || target == ErrUnusable
}

// windowChangedError says that two listings of a window disagree.
type windowChangedError struct{ unusableError }

func windowChanged(w Window) error {
	return windowChangedError{unusableError(fmt.Sprintf("the window %s has changed meanwhile: try again", w))}
}

// findMoment searches twice at most: the segment with the target may arrive between a search and its refusal.
func (a *Archive) findMoment(ctx context.Context, target Target, caution Caution) (Chain, error) {
	chain, err := a.searchStreams(ctx, target, caution)
	if errors.As(err, new(windowChangedError)) {
		return a.searchStreams(ctx, target, caution)
	}
	return chain, err
}

// miss is what a search has learnt about a target that it has not found.
type miss struct {
	// pending is true if the next segments of the newest stream may reach it.
	pending bool
	// fault is set if the stream that had it is damaged before it.
	fault error
}

func (a *Archive) searchStreams(ctx context.Context, target Target, caution Caution) (Chain, error) {
	c, err := a.catalog(ctx, caution)
	if err != nil {
		return Chain{}, err
	}
	early, reaches := func(d Description) bool { return !d.CopiedAt.After(target.Time) }, func(s Segment) bool { return !s.Until.Before(target.Time) }
	if target.Revision != 0 {
		early, reaches = func(d Description) bool { return d.LastRevision <= target.Revision }, func(s Segment) bool { return s.Last >= target.Revision }
	}
	suits := func(d Description) bool { return early(d) && cmp.Or(target.Base, d.ID()) == d.ID() }
	var m miss
	for i, stream := range slices.Backward(c.streams) {
		if target.Stream != "" && target.Stream != stream.String() {
			continue
		}
		p, err := a.followNewest(ctx, c, stream, suits, reaches)
		if err != nil {
			return Chain{}, err
		}
		if p.whole() && reaches(p.segments[len(p.segments)-1]) {
			chain, err := a.chainOf(ctx, c, p, target)
			chain.Provisional = m.pending && err == nil
			return chain, err
		}
		// A fault before the newest snapshot does not keep the next segments from continuing that.
		if base, found := c.newestBase(stream, suits); found && i == len(c.streams)-1 {
			m.pending = p.fault == nil || p.base.ID() != base.ID()
		}
		// It had the target. An earlier cluster of the same name may have the same revision, with other data.
		if p.fault != nil && reaches(p.furthest) {
			m.fault, c.streams = p.fault, slices.DeleteFunc(c.streams, func(s Stream) bool { return s.ClusterID != stream.ClusterID })
			break
		}
	}
	return Chain{}, a.refuse(ctx, c, target, m)
}

// refuse names the windows on both sides of a target that lies in none.
func (a *Archive) refuse(ctx context.Context, c catalog, target Target, m miss) error {
	windows, err := a.windows(ctx, c)
	if err != nil {
		return err
	}
	if len(windows) == 0 {
		return m.refusal(c.whyNoWindow(target))
	}
	var earlier, following *Window
	for i := range windows {
		switch w := &windows[i]; {
		case target.Revision > w.ToRevision || target.Time.After(w.To):
			earlier = w
		case target.Revision != 0 && target.Revision >= w.FromRevision || !target.Time.Before(w.From):
			return cmp.Or(m.fault, windowChanged(*w))
		case following == nil:
			following = w
		}
	}
	text := fmt.Sprintf("%s is in no window that can be restored", target)
	if earlier != nil {
		if text += ". The one before it is " + earlier.String(); earlier.Fault != nil {
			text += ", where " + earlier.Fault.Error()
		}
	}
	if following != nil {
		text += ". The one after it is " + following.String()
	} else if earlier.Fault == nil {
		m.pending = true // A new stream's first snapshot may still be on its way.
	}
	return m.refusal(text)
}

func (m miss) refusal(text string) error {
	if m.pending {
		return notStoredError{unusableError(text)}
	}
	return unusableError(text)
}

func (c catalog) whyNoWindow(target Target) string {
	for _, d := range c.snapshots {
		if objection := c.judge.objection(d); d.isBase() && objection != "" {
			return fmt.Sprintf("the snapshot %s cannot be used: %s", d.Name, objection)
		}
	}
	return fmt.Sprintf("%s cannot be restored, because the storage holds no changes that follow a snapshot: restore a snapshot. spec.backup.continuous records changes", target)
}
