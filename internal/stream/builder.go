package stream

import (
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// maxReadings bounds those that wait. Beyond it every other one is dropped, which only makes times coarser.
const maxReadings = 1024

// reading is a linearizable read: its revision was the latest at some moment between the two times.
type reading struct {
	revision        int64
	asked, answered time.Time
}

// builder puts the changes of one stream into segments.
type builder struct {
	// open is the segment so far. Its Until is the latest time in it, or else that of the one before.
	open       snapshot.Segment
	records    []byte
	completeAt time.Time
	// sealed is the Until of the one before, and stamped the last stamp in this one.
	sealed, stamped time.Time
	// leases are those whose TTL it has.
	leases map[int64]bool
	// readings wait for the changes up to their revisions. They date the changes that arrive late.
	readings []reading
}

func continueAt(tip snapshot.Tip) *builder {
	return &builder{
		open:       snapshot.Segment{Stream: tip.Stream, Until: tip.Until, After: tip.Last, Last: tip.Last},
		completeAt: tip.CompleteAt, sealed: tip.Until,
	}
}

// beginAt starts a stream that sorts after all that ended by notBefore.
func beginAt(clusterID string, first reading, notBefore time.Time) *builder {
	began := later(snapshot.RoundUp(first.answered), notBefore.Add(time.Millisecond))
	return continueAt(snapshot.Tip{Segment: snapshot.Segment{Stream: snapshot.Stream{Began: began, ClusterID: clusterID}, Until: began, Last: first.revision}})
}

func (b *builder) note(r reading) {
	if b.readings = append(b.readings, r); len(b.readings) > maxReadings {
		kept := b.readings[:0]
		for i := 0; i < len(b.readings); i += 2 {
			kept = append(kept, b.readings[i])
		}
		b.readings = kept
	}
}

// settle writes a mark for each reading whose changes have all arrived.
func (b *builder) settle() {
	for len(b.readings) > 0 && b.readings[0].revision <= b.open.Last {
		r := b.readings[0]
		b.records = changes.AppendMark(b.records, changes.Mark{Revision: r.revision, Time: r.asked})
		b.completeAt, b.open.Until = r.asked.Truncate(time.Millisecond), later(b.open.Until, snapshot.RoundUp(r.answered))
		b.readings = slices.Delete(b.readings, 0, 1)
	}
}

func (b *builder) grant(l changes.Lease) {
	if b.leases == nil {
		b.leases = map[int64]bool{}
	}
	b.leases[l.ID], b.records = true, changes.Append(b.records, changes.Grant, l.Encode())
}

// add stamps each revision with the earliest time by which it is known to have been made.
func (b *builder) add(batch etcd.Batch) {
	start := 0
	for i, end := range batch.Ends {
		b.settle()
		by := batch.Received
		if len(b.readings) > 0 && b.readings[0].answered.Before(by) {
			by = b.readings[0].answered
		}
		if by = later(snapshot.RoundUp(by), b.sealed); by.After(b.stamped) {
			b.records, b.stamped, b.open.Until = changes.AppendStamp(b.records, by), by, later(b.open.Until, by)
		}
		b.records, b.open.Last, start = append(b.records, batch.Records[start:end]...), batch.First+int64(i), end
	}
	b.settle()
}

// seal begins the next segment. A gap marks this one as the last.
func (b *builder) seal(gap string) snapshot.Draft {
	b.open.Until = later(b.open.Until, b.sealed.Add(time.Millisecond))
	if len(b.records) == 0 {
		b.records = changes.AppendStamp(nil, b.open.Until)
	}
	draft, readings := snapshot.NewDraft(snapshot.Tip{Segment: b.open, CompleteAt: b.completeAt, Gap: gap}, b.records), b.readings
	*b = *continueAt(draft.Tip)
	b.readings = readings
	return draft
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
