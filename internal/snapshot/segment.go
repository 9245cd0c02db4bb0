package snapshot

import (
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
)

const (
	changesFolder = "changes/"
	dayLayout     = "20060102"
	segmentSuffix = ".seg"
	// suspectSuffix follows a segment's key in that of an object which has every listing check the segment.
	suspectSuffix = ".suspect"

	// maxSegmentBytes leaves room for the largest revision, and what a segment held before it.
	maxSegmentBytes = changes.MaxRevisionBytes + 16<<20
)

// Stream names changes that were recorded without a gap.
type Stream struct {
	// Began is a time by which its first revision had been made, in whole milliseconds.
	Began     time.Time
	ClusterID string
}

// String is the name of its folder, and empty for the zero Stream.
func (s Stream) String() string {
	if s.ClusterID == "" {
		return ""
	}
	return s.Began.UTC().Format(timeLayout) + "_" + s.ClusterID
}

func (s Stream) folder() string { return changesFolder + s.String() + "/" }

// Segment is a stored part of a stream. Its key tells all of this, so a listing shows how far a stream goes.
type Segment struct {
	Stream Stream
	// Until is a time by which all its revisions had been made, in whole milliseconds. It rises along a stream.
	Until time.Time
	// It holds the revisions above After and up to Last, which may be none.
	After, Last int64
	// Size is that of its plain records.
	Size, StoredSize int64
}

// id is what its header repeats, so that it cannot stand in for another.
func (s Segment) id() string {
	until := s.Until.UTC()
	return fmt.Sprintf("%s%s/%s_%d_%d_%d", s.Stream.folder(), until.Format(dayLayout), until.Format(timeLayout), s.After, s.Last, s.Size)
}

func (s Segment) key() string { return fmt.Sprintf("%s_%d%s", s.id(), s.StoredSize, segmentSuffix) }

var (
	streamPattern  = regexp.MustCompile(`^(\d{8}T\d{6}\.\d{3}Z)_([0-9a-f]{1,16})/$`)
	dayPattern     = regexp.MustCompile(`^\d{8}/$`)
	segmentPattern = regexp.MustCompile(`^(\d{8}T\d{6}\.\d{3}Z)_(\d{1,16})_(\d{1,16})_(\d{1,9})_(\d{1,9})\.seg(\.suspect|(?:\.suspect)?\.[0-9a-f]+\.tmp)?$`)
)

func parseStream(name string) (Stream, bool) {
	match := streamPattern.FindStringSubmatch(name)
	if match == nil {
		return Stream{}, false
	}
	began, err := time.Parse(timeLayout, match[1])
	return Stream{Began: began, ClusterID: match[2]}, err == nil
}

// parseSegment takes the name of an object in the folder of a day, and also returns what follows segmentSuffix.
func parseSegment(stream Stream, folder, name string) (s Segment, suffix string, ours bool) {
	match := segmentPattern.FindStringSubmatch(name)
	if match == nil {
		return s, "", false
	}
	until, err := time.Parse(timeLayout, match[1])
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(match[i], 10, 64) // The pattern allows no other text.
		return n
	}
	s = Segment{Stream: stream, Until: until, After: number(2), Last: number(3), Size: number(4), StoredSize: number(5)}
	plausible := s.After <= s.Last && s.Last <= maxRevision && max(s.Size, s.StoredSize) <= maxSegmentBytes
	return s, match[6], err == nil && plausible && s.key()+match[6] == folder+name
}

// SegmentError says that a segment cannot be used. It matches ErrUnusable.
type SegmentError struct {
	Segment Segment
	text    string
}

func (e SegmentError) Error() string { return e.text }

// Is implements errors.Is.
func (SegmentError) Is(target error) bool { return target == ErrUnusable }

func (a *Archive) badSegment(s Segment, fault string) SegmentError {
	return SegmentError{s, fmt.Sprintf("the changes end at revision %d, because %s %s", s.After, a.url+s.key(), fault)}
}
