package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"hash"
)

const trailerSize = sha256.Size

// digest is written a snapshot of unknown length. It hashes all but the last 32 bytes, which it keeps.
type digest struct {
	hash hash.Hash
	tail []byte
	size int64
}

func newDigest() *digest { return &digest{hash: sha256.New()} }

func (d *digest) Write(p []byte) (int, error) {
	d.size += int64(len(p))
	excess := max(len(d.tail)+len(p)-trailerSize, 0)
	fromTail := min(excess, len(d.tail))
	d.hash.Write(d.tail[:fromTail])
	d.hash.Write(p[:excess-fromTail])
	d.tail = append(append(d.tail[:0], d.tail[fromTail:]...), p[excess-fromTail:]...)
	return len(p), nil
}

func (d *digest) matches() bool { return d.size > trailerSize && bytes.Equal(d.hash.Sum(nil), d.tail) }

func (d *digest) trailer() string { return hex.EncodeToString(d.tail) }
