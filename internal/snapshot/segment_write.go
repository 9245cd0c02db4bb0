package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"github.com/pkg/errors"
)

const segmentFormat = 1

// segmentHeader is the first line of a segment.
type segmentHeader struct {
	Format  int    `json:"format"`
	Cluster string `json:"cluster"`
	Segment string `json:"segment"`
	// CompleteAt is a time before which every acknowledged write is in the stream, up to this segment's end.
	CompleteAt time.Time `json:"completeAt"`
	// Gap is set in a stream's last segment, and says why no other may follow.
	Gap       string `json:"gap,omitempty"`
	Encrypted bool   `json:"encrypted"`
	// SHA256 is that of all after the line, in hex.
	SHA256     string      `json:"sha256"`
	Signatures []signature `json:"signatures,omitempty"`
}

// Draft is a segment that is not stored yet.
type Draft struct {
	Tip
	compressed []byte
}

// segmentEncoder serves all clusters, because an encoder is far larger than most segments.
var segmentEncoder = sync.OnceValue(func() *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(compressionWindow), zstd.WithEncoderConcurrency(2)) // The options are valid.
	return encoder
})

// NewDraft compresses records of package changes, and sets the segment's Size.
func NewDraft(t Tip, records []byte) Draft {
	t.Size, t.CompleteAt = int64(len(records)), t.CompleteAt.UTC()
	return Draft{Tip: t, compressed: bytes.Clone(segmentEncoder().EncodeAll(records, nil))}
}

// Bytes is the memory that it takes.
func (d Draft) Bytes() int64 {
	const overhead = 256
	return int64(len(d.compressed)) + overhead
}

// Append stores a segment, and reads it back. After a failure it may be called again with the same draft.
func (a *Archive) Append(ctx context.Context, d Draft) error {
	object, err := a.encodeSegment(ctx, d)
	if err != nil {
		return err
	}
	d.StoredSize = int64(len(object))
	writing, cancel := context.WithTimeout(ctx, a.timeouts.segment(d.StoredSize))
	defer cancel()
	// A store that allows no overwriting may have it from a try whose reply was lost.
	if err := a.store.put(writing, a.bucket, d.key(), bytes.NewReader(object)); err != nil && !a.store.locked(err) {
		return a.fault("writing to", changesFolder, err)
	}
	_, _, err = a.readSegment(ctx, d.Segment, OnlyAuthentic)
	if errors.As(err, new(SegmentError)) {
		return errors.Errorf("the store does not give back what was written to %s", a.url+changesFolder)
	}
	return err
}

// LoadKeys reads all keys that Append needs, so that it asks for none later.
func (a *Archive) LoadKeys(ctx context.Context) error {
	if a.recipients == nil {
		recipients, err := a.keys.Recipients(ctx)
		if err != nil {
			return err
		}
		a.recipients = &recipients
	}
	keyring, err := a.keyring(ctx)
	if err == nil && len(keyring.Sign) == 0 {
		return Unusable("there is no key to sign with in %s: add one", keyring.Places)
	}
	return err
}

func (a *Archive) encodeSegment(ctx context.Context, d Draft) ([]byte, error) {
	if err := a.LoadKeys(ctx); err != nil {
		return nil, err
	}
	payload, err := encrypt(d.compressed, *a.recipients)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(payload)
	header := segmentHeader{
		Format: segmentFormat, Cluster: a.loaded.Cluster, Segment: d.id(), CompleteAt: d.CompleteAt, Gap: d.Gap,
		Encrypted: len(*a.recipients) > 0, SHA256: hex.EncodeToString(sum[:]),
	}
	if header.Signatures, err = sign(*a.loaded, header); err != nil {
		return nil, err
	}
	line, err := json.Marshal(header)
	return slices.Concat(line, []byte("\n"), payload), err
}

func encrypt(plain []byte, recipients []age.Recipient) ([]byte, error) {
	if len(recipients) == 0 {
		return plain, nil
	}
	encrypted, err := age.EncryptReader(bytes.NewReader(plain), recipients...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(encrypted)
}

// Suspect has every later listing check a segment that a reader has refused. So its window ends there for as long as
// it stays unusable, and no longer.
func (a *Archive) Suspect(ctx context.Context, s Segment) error {
	ctx, cancel := context.WithTimeout(ctx, a.timeouts.segment(0))
	defer cancel()
	key := s.key() + suspectSuffix
	if err := a.store.put(ctx, a.bucket, key, bytes.NewReader([]byte("\n"))); err != nil && !a.store.locked(err) {
		return a.fault("writing", key, err)
	}
	return nil
}
