// Package trailer checks the SHA-256 that etcd appends to a snapshot. It stands alone, so that the agent can use it.
package trailer

import (
	"bytes"
	"crypto/sha256"
	"hash"
)

// Size is the length of the trailer.
const Size = sha256.Size

// Hasher is written a snapshot of unknown length. It hashes all but the last 32 bytes, which it keeps.
type Hasher struct {
	body    hash.Hash
	tail    []byte
	written int64
}

// NewHasher returns a Hasher that has been written nothing.
func NewHasher() *Hasher { return &Hasher{body: sha256.New()} }

// Write never fails.
func (h *Hasher) Write(p []byte) (int, error) {
	h.written += int64(len(p))
	excess := max(len(h.tail)+len(p)-Size, 0)
	fromTail := min(excess, len(h.tail))
	h.body.Write(h.tail[:fromTail])
	h.body.Write(p[:excess-fromTail])
	h.tail = append(append(h.tail[:0], h.tail[fromTail:]...), p[excess-fromTail:]...)
	return len(p), nil
}

// Written counts the bytes so far.
func (h *Hasher) Written() int64 { return h.written }

// Trailer is the last 32 bytes so far.
func (h *Hasher) Trailer() []byte { return bytes.Clone(h.tail) }

// Matches tells whether the bytes so far are a whole snapshot: a body, and then its SHA-256.
func (h *Hasher) Matches() bool { return h.written > Size && bytes.Equal(h.body.Sum(nil), h.tail) }

// Sum is the SHA-256 of all the bytes so far, by which a transfer is resumed.
func (h *Hasher) Sum() []byte {
	all, _ := h.body.(hash.Cloner).Clone() // The standard library's hashes can all be cloned.
	all.Write(h.tail)
	return all.Sum(nil)
}
