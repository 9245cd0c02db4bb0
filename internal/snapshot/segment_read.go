package snapshot

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"github.com/pkg/errors"
)

// segmentTries keeps one lost request among thousands from failing a restore.
const segmentTries = 3

// readSegment returns the verified header and payload. It decrypts nothing. The keyring must be loaded, and then it
// may be called concurrently.
func (a *Archive) readSegment(ctx context.Context, s Segment, caution Caution) (header segmentHeader, payload []byte, err error) {
	for range segmentTries {
		if header, payload, err = a.downloadSegment(ctx, s, caution); err == nil || errors.Is(err, ErrUnusable) {
			break
		}
	}
	return header, payload, err
}

func (a *Archive) downloadSegment(ctx context.Context, s Segment, caution Caution) (header segmentHeader, payload []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeouts.segment(s.StoredSize))
	defer cancel()
	object, err := a.bucket.NewReader(ctx, s.key(), nil)
	if a.store.missing(err) {
		return header, nil, a.badSegment(s, "is missing")
	} else if err != nil {
		return header, nil, a.fault("reading from", changesFolder, err)
	}
	defer func() { _ = object.Close() }()
	if object.Size() != s.StoredSize {
		return header, nil, a.wrongSize(s, object.Size())
	}

	in := bufio.NewReaderSize(object, maxDescriptionBytes)
	line, err := in.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return header, nil, a.fault("reading from", changesFolder, err)
	}
	header, fault := a.loaded.judgeHeader(line, s, caution)
	if fault != "" {
		return header, nil, a.badSegment(s, fault)
	}
	payload = make([]byte, max(s.StoredSize-int64(len(line)), 0))
	if _, err := io.ReadFull(in, payload); err != nil {
		return header, nil, a.fault("reading from", changesFolder, err)
	}
	if sum := sha256.Sum256(payload); hex.EncodeToString(sum[:]) != header.SHA256 {
		return header, nil, a.badSegment(s, "does not match its SHA-256")
	}
	return header, payload, nil
}

func (a *Archive) wrongSize(s Segment, size int64) SegmentError {
	return a.badSegment(s, fmt.Sprintf("has %d bytes, and %d were stored", size, s.StoredSize))
}

// judgeHeader returns a fault that completes a sentence about the segment, or none.
func (k Keyring) judgeHeader(line []byte, s Segment, caution Caution) (header segmentHeader, fault string) {
	message, signatures, err := split(line)
	if err != nil || json.Unmarshal(message, &header) != nil {
		return header, "has a damaged header"
	}
	trust, forged := k.verify(message, signatures)
	switch {
	case forged:
		fault = "does not match its signature"
	case header.Format != segmentFormat:
		fault = fmt.Sprintf("has format %d, and this release reads %d", header.Format, segmentFormat)
	case header.Segment != s.id():
		fault = "holds another segment"
	case caution == AllowUnauthenticated:
	case !k.isFor(header.Cluster):
		fault = "is of another cluster"
	case trust != Authentic:
		fault = "is signed by no key in " + k.Places
	}
	return header, fault
}

var segmentDecoder = sync.OnceValue(func() *zstd.Decoder {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(2), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxWindow(maxWindow)) // The options are valid.
	return decoder
})

// segmentReader turns segments into their records. It may be used concurrently.
type segmentReader struct {
	archive    *Archive
	caution    Caution
	identities func() ([]age.Identity, error)
}

func (a *Archive) segmentReader(ctx context.Context, caution Caution) (segmentReader, error) {
	_, err := a.keyring(ctx)
	return segmentReader{a, caution, sync.OnceValues(func() ([]age.Identity, error) { return a.keys.Identities(ctx) })}, err
}

func (r segmentReader) records(ctx context.Context, s Segment) ([]byte, error) {
	a := r.archive
	header, payload, err := a.readSegment(ctx, s, r.caution)
	if err != nil {
		return nil, err
	}
	if header.Encrypted {
		if payload, err = r.decrypt(s, payload); err != nil {
			return nil, err
		}
	}
	const slack = 64 // With it, the decoder copies whole words.
	records, err := segmentDecoder().DecodeAll(payload, make([]byte, 0, s.Size+slack))
	if err != nil || int64(len(records)) != s.Size {
		return nil, a.badSegment(s, "cannot be decompressed")
	}
	return records, nil
}

func (r segmentReader) decrypt(s Segment, payload []byte) ([]byte, error) {
	identities, err := r.identities()
	if err != nil {
		return nil, err
	}
	plain, err := r.archive.openEncrypted(bytes.NewReader(payload), s.key(), identities)
	if errors.Is(err, ErrUnusable) {
		return nil, err
	}
	compressed := bytes.NewBuffer(make([]byte, 0, len(payload)+bytes.MinRead))
	if err == nil {
		_, err = compressed.ReadFrom(plain)
	}
	if err != nil {
		return nil, r.archive.badSegment(s, "cannot be decrypted")
	}
	return compressed.Bytes(), nil
}
