package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	"gocloud.dev/blob"
)

// maxSegments bounds the segments of one day and those of one chain, and so the memory that a store can take.
const maxSegments = 200_000

// folders returns the names of those directly under a prefix, sorted, each with its slash.
func (a *Archive) folders(ctx context.Context, prefix string) (names []string, err error) {
	err = a.list(ctx, prefix, a.capacity, func(object *blob.ListObject) {
		if name := strings.TrimPrefix(object.Key, prefix); object.IsDir && len(name) < 64 {
			names = append(names, strings.Clone(name))
		}
	})
	slices.Sort(names)
	return slices.Compact(names), err
}

// streams are sorted oldest first.
func (a *Archive) streams(ctx context.Context) (streams []Stream, err error) {
	names, err := a.folders(ctx, changesFolder)
	for _, name := range names {
		if stream, ours := parseStream(name); ours {
			streams = append(streams, stream)
		}
	}
	return streams, err
}

func (a *Archive) days(ctx context.Context, stream Stream) ([]string, error) {
	names, err := a.folders(ctx, stream.folder())
	return slices.DeleteFunc(names, func(name string) bool { return !dayPattern.MatchString(name) }), err
}

// listed is a segment or, with a suffix, an object that belongs to one.
type listed struct {
	Segment
	suffix string
	size   int64
}

// day is sorted by time. A segment comes directly before its mark as a suspect.
func (a *Archive) day(ctx context.Context, stream Stream, name string) (objects []listed, err error) {
	folder := stream.folder() + name
	err = a.list(ctx, folder, maxSegments, func(object *blob.ListObject) {
		if s, suffix, ours := parseSegment(stream, folder, strings.TrimPrefix(object.Key, folder)); ours && len(suffix) < 64 {
			objects = append(objects, listed{s, strings.Clone(suffix), object.Size})
		}
	})
	rank := map[string]int{"": -2, suspectSuffix: -1}
	slices.SortFunc(objects, func(a, b listed) int {
		return cmp.Or(a.Until.Compare(b.Until), cmp.Compare(a.Last, b.Last), cmp.Compare(a.StoredSize, b.StoredSize), rank[a.suffix]-rank[b.suffix])
	})
	return slices.Compact(objects), err
}

// segments shows those of a stream in order, from the day of since on, until visit returns false. The fault is set
// for one that is known to be unusable.
func (a *Archive) segments(ctx context.Context, stream Stream, since time.Time, caution Caution, visit func(s Segment, fault error) bool) error {
	days, err := a.days(ctx, stream)
	if err != nil {
		return err
	}
	for _, name := range days {
		if name < since.UTC().Format(dayLayout) {
			continue
		}
		objects, err := a.day(ctx, stream, name)
		if err != nil {
			return err
		}
		for i, object := range objects {
			var fault error
			switch {
			case object.suffix != "":
				continue
			case object.size != object.StoredSize:
				fault = a.wrongSize(object.Segment, object.size)
			case i+1 < len(objects) && objects[i+1].Segment == object.Segment && objects[i+1].suffix == suspectSuffix:
				if _, _, fault = a.readSegment(ctx, object.Segment, caution); fault != nil && !errors.As(fault, new(SegmentError)) {
					return fault
				}
			}
			if !visit(object.Segment, fault) {
				return nil
			}
		}
	}
	return nil
}

// run is segments of one stream between which no revision is missing. They may overlap, as when a manager has not
// learnt that its last upload had worked.
type run struct {
	after, last int64
	until       time.Time
	// fault is set while something has followed that does not continue it.
	fault error
}

func runOf(s Segment) run { return run{after: s.After, last: s.Last, until: s.Until} }

// extend is true if the segment continues the run.
func (a *Archive) extend(r *run, s Segment, fault error) bool {
	switch {
	case s.Last < r.last:
	case s.After > r.last:
		r.fault = cmp.Or(r.fault, a.missingBefore(s, r.last))
	case fault != nil:
		r.fault = cmp.Or(r.fault, fault)
	default:
		r.last, r.until, r.fault = s.Last, s.Until, nil
		return true
	}
	return false
}

func (a *Archive) missingBefore(s Segment, last int64) error {
	return unusableError(fmt.Sprintf("the changes end at revision %d, because the segment with revisions %d to %d is missing before %s", last, last+1, s.After, a.url+s.key()))
}

// Tip is the end of a stream.
type Tip struct {
	Segment
	// CompleteAt is a time before which every acknowledged write has a revision of at most Last.
	CompleteAt time.Time
	// Gap, if set, is why the stream must not be continued.
	Gap string
}

// Tip returns where the newest stream ends, or the zero Tip if there is none that can be trusted. It decrypts nothing.
func (a *Archive) Tip(ctx context.Context) (Tip, error) {
	if _, err := a.keyring(ctx); err != nil {
		return Tip{}, err
	}
	streams, err := a.streams(ctx)
	if err != nil || len(streams) == 0 {
		return Tip{}, err
	}
	stream := streams[len(streams)-1]
	days, err := a.days(ctx, stream)
	if err != nil || len(days) == 0 {
		return Tip{}, err
	}
	objects, err := a.day(ctx, stream, days[len(days)-1])
	if objects = slices.DeleteFunc(objects, func(o listed) bool { return o.suffix != "" }); err != nil || len(objects) == 0 {
		return Tip{}, err
	}
	last := objects[len(objects)-1].Segment
	header, _, err := a.readSegment(ctx, last, OnlyAuthentic)
	if errors.As(err, new(SegmentError)) {
		return Tip{}, nil
	}
	return Tip{last, header.CompleteAt, header.Gap}, err
}
