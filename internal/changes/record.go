// Package changes is the plain form of a continuous backup: a protobuf message whose fields are records, in the order
// in which they were made. Two such messages can be joined. docs/continuous-backup.md lists the fields.
package changes

import (
	"time"

	"github.com/pkg/errors"
	"google.golang.org/protobuf/encoding/protowire"
)

// MaxRevisionBytes bounds the records of one revision, which are always stored together.
const MaxRevisionBytes = 32 << 20

// Kind is the number of a record's field.
type Kind protowire.Number

// The kinds of record.
const (
	// Put and Deletion hold a KeyValue of etcd's API.
	Put Kind = iota + 1
	Deletion
	// Grant holds a Lease.
	Grant
	// Stamp holds a time by which the revisions up to the next Stamp had been made. It stands only between
	// revisions, and before the first of a segment.
	Stamp
	// Checkpoint holds a Mark.
	Checkpoint
)

// ErrDamaged matches a fault of the data, which any reader would meet.
var ErrDamaged = errors.New("the data is damaged")

// Row is one version of a key.
type Row struct {
	Key, Value []byte
	// Created and Version are zero for a deletion.
	Created, Revision, Version, Lease int64
	Deleted                           bool
	// Encoded is the KeyValue. All three slices are valid only until the next row is read.
	Encoded []byte
}

// ParseRow copies nothing. It leaves Deleted false, because a KeyValue does not tell.
func ParseRow(encoded []byte) (Row, error) {
	f, err := parseFields(encoded)
	return Row{
		Key: f.bytes[1], Created: f.number[2], Revision: f.number[3], Version: f.number[4], Value: f.bytes[5], Lease: f.number[6], Encoded: encoded,
	}, err
}

// Tombstone is what etcd's database holds for a deletion.
func Tombstone(key []byte) []byte { return Append(nil, 1, key) }

// Lease has the seconds that it was granted for, or zero if it had ended before they could be asked for.
type Lease struct{ ID, TTL int64 }

// Encode gives what etcd's database holds for a lease.
func (l Lease) Encode() []byte { return pair(l.ID, l.TTL) }

// Mark says that every write which was acknowledged before Time has a revision of at most Revision.
type Mark struct {
	Revision int64
	Time     time.Time
}

// Append adds a record to a message.
func Append(message []byte, kind Kind, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, protowire.Number(kind), protowire.BytesType), content)
}

// AppendStamp takes a time in whole milliseconds.
func AppendStamp(message []byte, by time.Time) []byte {
	return Append(message, Stamp, pair(0, by.UnixMilli()))
}

// AppendMark rounds the time down, so that the mark stays true.
func AppendMark(message []byte, m Mark) []byte {
	return Append(message, Checkpoint, pair(m.Revision, m.Time.UnixMilli()))
}

func pair(first, second int64) (message []byte) {
	for i, value := range []int64{first, second} {
		if value != 0 {
			message = protowire.AppendVarint(protowire.AppendTag(message, protowire.Number(i+1), protowire.VarintType), uint64(value))
		}
	}
	return message
}

// fields are those of a flat message, by number. Generated code would copy every value, and double the agent's size.
type fields struct {
	number [7]int64
	bytes  [7][]byte
}

func parseFields(message []byte) (f fields, err error) {
	for len(message) > 0 {
		field, wire, n := protowire.ConsumeTag(message)
		if n < 0 {
			return f, ErrDamaged
		}
		switch message = message[n:]; {
		case int(field) >= len(f.number):
			n = protowire.ConsumeFieldValue(field, wire, message)
		case wire == protowire.BytesType:
			f.bytes[field], n = protowire.ConsumeBytes(message)
		case wire == protowire.VarintType:
			var value uint64
			value, n = protowire.ConsumeVarint(message)
			f.number[field] = int64(value)
		default:
			n = -1
		}
		if n < 0 {
			return f, ErrDamaged
		}
		message = message[n:]
	}
	return f, nil
}
