package trailer

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOnlyAWholeSnapshotMatchesHoweverItIsSplit(t *testing.T) {
	g := NewWithT(t)
	body := bytes.Repeat([]byte("database"), 12)
	sum := sha256.Sum256(body)
	snapshot := slices.Concat(body, sum[:])
	for size := 1; size <= len(snapshot); size++ {
		h := NewHasher()
		for chunk := range slices.Chunk(snapshot, size) {
			g.Expect(h.Matches()).To(BeFalse())
			g.Expect(h.Write(chunk)).To(Equal(len(chunk)))
			soFar := sha256.Sum256(snapshot[:h.Written()])
			g.Expect(h.Sum()).To(Equal(soFar[:]))
		}
		g.Expect(h.Matches()).To(BeTrue())
		g.Expect(h.Trailer()).To(Equal(sum[:]))
	}
}

func TestATrailerAloneIsNoSnapshot(t *testing.T) {
	h, sum := NewHasher(), sha256.Sum256(nil)
	_, _ = h.Write(sum[:])
	NewWithT(t).Expect(h.Matches()).To(BeFalse())
}
