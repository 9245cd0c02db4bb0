package changes

import (
	"bufio"
	"encoding/binary"
	"io"
	"slices"
	"time"

	"github.com/pkg/errors"
	"google.golang.org/protobuf/encoding/protowire"
)

// Change is a row, and its place in the history.
type Change struct {
	Row
	// Position counts the rows of its revision that came before it.
	Position int64
	// By is a time by which it had been made. It is zero for a row of a snapshot.
	By time.Time
}

// Visitor is shown records. A function that is nil is not called.
type Visitor struct {
	Change func(Change) error
	Lease  func(Lease)
	Mark   func(Mark)
}

// Read shows each revision above after and up to until once, though segments may overlap. It returns the last that
// it has shown, or after. It fails where a revision is missing.
func Read(from io.Reader, after, until int64, visit Visitor) (last int64, err error) {
	in, s := bufio.NewReaderSize(from, 256<<10), sequence{visit: visit, last: after, until: until}
	for content := []byte(nil); ; {
		tag, err := binary.ReadUvarint(in)
		if errors.Is(err, io.EOF) {
			return s.last, nil
		} else if err != nil {
			return s.last, err
		}
		size, err := binary.ReadUvarint(in)
		kind, wire := protowire.DecodeTag(tag)
		if err == nil && (wire != protowire.BytesType || size > MaxRevisionBytes) {
			err = ErrDamaged
		}
		if err == nil {
			content = slices.Grow(content[:0], int(size))[:size]
			_, err = io.ReadFull(in, content)
		}
		if err == nil {
			err = s.take(Kind(kind), content)
		}
		if errors.Is(err, errEnough) {
			return s.last, nil
		} else if err != nil {
			return s.last, err
		}
	}
}

var errEnough = errors.New("the last revision that is wanted has ended")

// sequence puts records into revisions.
type sequence struct {
	visit       Visitor
	last, until int64
	// rows is how many of the last revision were shown, and zero once that has ended.
	rows int64
	by   time.Time
}

func (s *sequence) take(kind Kind, content []byte) error {
	if kind == Put || kind == Deletion {
		return s.takeRow(kind, content)
	}
	f, err := parseFields(content)
	switch {
	case err != nil:
		return err
	case kind == Stamp:
		s.by, s.rows = time.UnixMilli(f.number[2]).UTC(), 0
	case kind == Grant && s.visit.Lease != nil:
		s.visit.Lease(Lease{ID: f.number[1], TTL: f.number[2]})
	case kind == Checkpoint && s.visit.Mark != nil:
		s.visit.Mark(Mark{Revision: f.number[1], Time: time.UnixMilli(f.number[2]).UTC()})
	}
	return nil
}

func (s *sequence) takeRow(kind Kind, content []byte) error {
	row, err := ParseRow(content)
	switch row.Deleted = kind == Deletion; {
	case err != nil:
		return ErrDamaged
	case row.Revision == s.last && s.rows > 0:
	case row.Revision <= s.last:
		return nil
	case s.last >= s.until:
		return errEnough
	case row.Revision > s.last+1:
		return errors.WithMessagef(ErrDamaged, "revision %d is missing", s.last+1)
	default:
		s.last, s.rows = row.Revision, 0
	}
	if s.rows++; s.visit.Change == nil {
		return nil
	}
	return s.visit.Change(Change{Row: row, Position: s.rows - 1, By: s.by})
}
