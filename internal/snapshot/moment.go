package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pkg/errors"
)

// ErrNotStoredYet matches the refusal of a target that lies beyond the newest window.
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

func (a *Archive) searchStreams(ctx context.Context, target Target, caution Caution) (Chain, error) {
	c, err := a.catalog(ctx, caution)
	if err != nil {
		return Chain{}, err
	}
	early, reaches := func(d Description) bool { return !d.CopiedAt.After(target.Time) }, func(s Segment) bool { return !s.Until.Before(target.Time) }
	if target.Revision != 0 {
		early, reaches = func(d Description) bool { return d.LastRevision <= target.Revision }, func(s Segment) bool { return s.Last >= target.Revision }
	}
	for _, stream := range slices.Backward(c.streams) {
		if target.Stream != "" && target.Stream != stream.String() {
			continue
		}
		switch p, err := a.followNewest(ctx, c, stream, func(d Description) bool { return early(d) && cmp.Or(target.Base, d.ID()) == d.ID() }, reaches); {
		case err != nil:
			return Chain{}, err
		case p.whole() && reaches(p.segments[len(p.segments)-1]):
			return a.chainOf(ctx, c, p, target)
		// It had the target. An earlier cluster of the same name may have the same revision, with other data.
		case p.fault != nil && reaches(p.furthest):
			c.streams = slices.DeleteFunc(c.streams, func(s Stream) bool { return s.ClusterID != stream.ClusterID })
			return Chain{}, a.refuse(ctx, c, target)
		}
	}
	return Chain{}, a.refuse(ctx, c, target)
}

// refuse names the windows on both sides of a target that lies in none.
func (a *Archive) refuse(ctx context.Context, c catalog, target Target) error {
	windows, err := a.windows(ctx, c)
	if err != nil {
		return err
	}
	if len(windows) == 0 {
		return c.refuseWithoutWindows(target)
	}
	var earlier, holding, following *Window
	for i := range windows {
		switch w := &windows[i]; {
		case target.Revision > w.ToRevision || target.Time.After(w.To):
			// An older stream with the same revision does not make up for this one's fault.
			if earlier = w; w.Fault != nil {
				holding = nil
			}
		case target.Revision != 0 && target.Revision >= w.FromRevision || !target.Time.Before(w.From):
			holding = w
		case following == nil:
			following = w
		}
	}
	if holding != nil {
		return windowChanged(*holding)
	}
	text := fmt.Sprintf("%s is in no window that can be restored", target)
	if earlier != nil {
		if text += ". The one before it is " + earlier.String(); earlier.Fault != nil {
			text += ", where " + earlier.Fault.Error()
		}
	}
	if following != nil {
		return unusableError(text + ". The one after it is " + following.String())
	} else if earlier.Fault != nil {
		return unusableError(text)
	}
	return notStoredError{unusableError(text)}
}

func (c catalog) refuseWithoutWindows(target Target) error {
	for _, d := range c.snapshots {
		if objection := c.judge.objection(d); d.isBase() && objection != "" {
			return Unusable("the snapshot %s cannot be used: %s", d.Name, objection)
		}
	}
	refusal := unusableError(fmt.Sprintf("%s cannot be restored, because the storage holds no changes that follow a snapshot: restore a snapshot. spec.backup.continuous records changes", target))
	// The first window opens with the next segment.
	if len(c.bases) > 0 {
		return notStoredError{refusal}
	}
	return refusal
}
