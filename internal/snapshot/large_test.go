package snapshot

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// fillReleased writes count snapshots as the first release described them, a minute apart and all before noon.
func (s testArchive) fillReleased(count int) {
	s.Expect(os.MkdirAll(s.dir, 0o700)).To(Succeed())
	for i := range count {
		d := named(fmt.Sprint("old-", i), noon.Add(time.Duration(i-count)*time.Minute))
		d.Format, d.UID, d.Trailer, d.Size, d.StoredSize = descriptionFormat, strings.Repeat("u", 36), strings.Repeat("0", 64), 4096, 1
		text, err := json.MarshalIndent(d, "", "  ")
		if err == nil {
			err = os.WriteFile(filepath.Join(s.dir, d.ID()+descriptionSuffix), text, 0o600)
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(s.dir, d.dataKey()), nil, 0o600)
		}
		s.Expect(err).NotTo(HaveOccurred())
	}
}

func TestChoosingReadsFewDescriptions(t *testing.T) {
	t.Parallel()
	var reads atomic.Int32
	b := newBucket(t)
	direct := b.open(t, keyring{})
	s := b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, descriptionSuffix) {
			reads.Add(1)
		}
		server.ServeHTTP(w, r)
	}).open(t, keyring{})
	direct.fillReleased(300)
	earlierLife := named("earlier-life", hour(-100))
	earlierLife.ClusterID, earlierLife.Revision = "c0", 900
	direct.unsigned().save(earlierLife, database(4096))
	s.Expect(s.Choose(s.ctx, "", AuthenticOrOlder)).To(And(chosen("old-299", Unsigned), HaveField("Highest", earlierLife.Revision)))
	s.Expect(reads.Swap(0)).To(BeNumerically("<", 50))
	s.Expect(s.Choose(s.ctx, "old-100", AuthenticOrOlder)).To(chosen("old-100", Unsigned))
	s.Expect(reads.Swap(0)).To(BeNumerically("<", 50))

	signed := direct.save(named("signed", hour(-50)), database(4096))
	s.Expect(s.refusal("", AuthenticOrOlder)).To(And(unusable("may have been planted"), unusable(signed.ID())), "no number of unsigned ones hides it")
}

func TestNoSignedDescriptionIsTakenForUnsignedByItsSize(t *testing.T) {
	s := inFolder(t, keyring{})
	d := s.signedBy(testKey, "a/b").save(Description{Name: "a", TakenAt: noon, ClusterID: "1"}, database(8))
	text, err := os.ReadFile(filepath.Join(s.dir, d.ID()+descriptionSuffix))
	s.Expect(err).NotTo(HaveOccurred())
	var least bytes.Buffer
	s.Expect(json.Compact(&least, text)).To(Succeed())
	f, _ := parseKey(d.ID() + descriptionSuffix)
	f.size = int64(least.Len())
	s.Expect(f.mayBeSigned()).To(BeTrue(), "%d bytes", f.size)
}

func TestAnArchiveTooLargeToListWholeIsSavedToRestoredFromAndPruned(t *testing.T) {
	t.Parallel()
	s := inFolder(t, keyring{})
	s.capacity = 25
	s.fillReleased(100)
	for i := range 30 {
		s.save(named(fmt.Sprint("signed-", i), noon.Add(time.Duration(i-30)*time.Second)), database(4096))
	}
	_, err := s.List(s.ctx)
	s.Expect(err).To(unusable("more than 25 objects"))
	newest := s.save(named("newest", noon), database(4096))
	s.Expect(s.Choose(s.ctx, "", AuthenticOrOlder)).To(chosen("newest", Authentic))
	s.Expect(s.Choose(s.ctx, "old-0", AuthenticOrOlder)).To(chosen("old-0", Unsigned))
	s.Expect(s.Stored(s.ctx, []string{s.Location(newest)}, nil)).To(HaveKeyWithValue(s.Location(newest), true))
	s.Expect(s.Prune(s.ctx, newest, Retention{Count: 20})).To(Succeed())
	s.Expect(s.filesOnDisk()).To(HaveLen(40))
	s.capacity = maxObjects
	s.Expect(s.names()).To(And(HaveLen(20), ContainElements("newest", "signed-11")))
}
