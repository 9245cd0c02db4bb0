package stream

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/offline"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/keyspace"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/plainetcd"
)

func recordedSite(t *testing.T) *site {
	t.Parallel()
	s := newSite(t, "3.6", 1)
	s.record()
	s.save("first")
	return s
}

func (s *site) keysAt(target snapshot.Target) (names []string) {
	file, chain := s.download(target)
	s.must(file.Keys(s.ctx, chain.Last, func(r changes.Row) error {
		names = append(names, string(r.Key))
		return nil
	}))
	return names
}

// expectGap ends a gap that follows a revision with a snapshot.
func (s *site) expectGap(after int64, cause string) {
	s.Eventually(s.recorder.State).Should(HaveField("Gap", ContainSubstring(cause)))
	s.awaitStored()
	s.Expect(s.windows()).To(ConsistOf(HaveField("ToRevision", after)), "nothing later counts before there is a snapshot")
	s.save("second")
	s.put("after", "")
	s.awaitStored()
	s.Expect(s.windows()).To(HaveLen(2))
	s.Expect(s.keysAt(snapshot.Target{})).To(ContainElement("after"))
}

func TestChangesThatWereCompactedAwayAreAGap(t *testing.T) {
	s := recordedSite(t)
	last := s.put("before", "")
	s.awaitStored()
	s.stop()
	missed := s.put("missed", "")
	_, err := s.Compact(s.ctx, s.put("missed", ""))
	s.must(err)
	s.record()
	s.expectGap(last, "compacted")
	s.Expect(s.archive().Find(s.ctx, snapshot.Target{Revision: missed}, snapshot.OnlyAuthentic)).Error().To(MatchError(ContainSubstring("is in no window")))
}

func TestDoubtAboutTheMemberIsAGap(t *testing.T) {
	s := recordedSite(t)
	last := s.put("before", "")
	s.awaitStored()
	s.recorder.EndStream("the members hold different data")
	s.expectGap(last, "different data")
}

func TestAStreamThatWasEndedIsNotContinuedByTheNextRecorder(t *testing.T) {
	s := recordedSite(t)
	last := s.put("before", "")
	s.awaitStored()
	s.Members[0].Kill()
	s.Eventually(s.recorder.State).Should(HaveField("ReadFault", HaveOccurred()))
	s.recorder.EndStream("the members hold different data")
	s.Eventually(s.recorder.State).Should(HaveField("Tip.Gap", Not(BeEmpty())))
	s.stop()
	s.must(s.Launch(s.Members[0]))
	s.record()
	s.expectGap(last, "different data")
}

func TestARevisionIsNeverCutAndHasALimit(t *testing.T) {
	s := recordedSite(t)
	// A deletion holds only its key, so the keys are large.
	fill := func(mebibytes int) (last int64) {
		for i := range mebibytes {
			last = s.put(fmt.Sprint("large/", i, strings.Repeat("k", 1<<20)), "")
		}
		return last
	}
	deleteAll := func() int64 {
		reply, err := s.Delete(s.ctx, "large/", clientv3.WithPrefix())
		s.must(err)
		return reply.Header.Revision
	}
	fill(5)
	inFragments := deleteAll()
	last := fill(changes.MaxRevisionBytes>>20 + 1)
	s.awaitStored()
	s.Expect(s.keysAt(snapshot.Target{Revision: inFragments - 1})).To(HaveLen(5))
	s.Expect(s.keysAt(snapshot.Target{Revision: inFragments})).To(BeEmpty())
	deleteAll()
	s.expectGap(last, "more than 32 MiB")
}

func TestAStoreThatIsDownTakesBoundedMemoryAndLosesNothing(t *testing.T) {
	s := recordedSite(t)
	mend, value, peak := s.breakStore(), make([]byte, 1<<20), int64(0)
	for i := range 3 * maxQueueBytes >> 20 {
		_, _ = rand.Read(value)
		s.put(fmt.Sprint("key-", i), string(value))
	}
	// The recorder no longer watches, and dates these by its readings.
	s.Eventually(s.budget.used.Load).Should(BeNumerically(">", maxQueueBytes))
	s.put("early", "")
	s.Consistently(func() int64 { peak = max(peak, s.budget.used.Load()); return peak }, 3*readingInterval).Should(BeNumerically("<", maxQueueBytes+2*segmentBytes))
	s.recorder.Flush()
	s.Eventually(s.recorder.flush).Should(BeEmpty())
	s.recorder.Flush()
	s.Eventually(s.recorder.flush).Should(BeEmpty())
	between := time.Now()
	s.put("late", "")
	s.Expect(s.recorder.State().StoreFault).To(HaveOccurred())

	mend()
	s.Expect(s.awaitStored()).To(And(HaveField("Gap", ""), HaveField("StoreFault", BeNil())))
	s.Expect(s.keysAt(snapshot.Target{})).To(HaveLen(3*maxQueueBytes>>20 + 2))
	s.Expect(s.keysAt(snapshot.Target{Time: between})).To(And(ContainElement("early"), Not(ContainElement("late"))))
	s.stop()
	s.Expect(s.budget.used.Load()).To(BeZero())
}

func TestARestoredClusterGetsATimelineOfItsOwn(t *testing.T) {
	s := recordedSite(t)
	kept, undone := s.put("kept", ""), s.put("undone", "")
	s.awaitStored()
	s.stop()
	s.Cluster = s.restore(snapshot.Target{Revision: kept}, "--bump-revision=1000", "--mark-compacted")
	s.record()
	s.save("restored")
	s.put("new", "")
	s.expectSameHash()
	s.Expect(s.recorder.State().Gap).To(BeEmpty())
	s.Expect(s.keysAt(snapshot.Target{})).To(ConsistOf("kept", "new"))
	s.Expect(s.keysAt(snapshot.Target{Revision: undone})).To(ConsistOf("kept", "undone"))
}

func TestChangesOfAnotherHistoryYieldNoDatabase(t *testing.T) {
	s, other := recordedSite(t), newSite(t, "3.6", 1)
	s.put("a", "")
	other.put("b", "")
	other.record()
	other.save("first")
	last := other.put("b", "")
	other.awaitStored()
	s.save("second")

	dir := t.TempDir()
	read := func(from *site, target snapshot.Target) ([]byte, snapshot.Chain) {
		chain, err := plainetcd.Download(s.ctx, from.archive(), target, filepath.Join(dir, "bundle"))
		s.must(err)
		bundle, err := os.ReadFile(filepath.Join(dir, "bundle"))
		s.must(err)
		return bundle, chain
	}
	base, _ := read(s, snapshot.Target{Name: "second"})
	bundle, chain := read(other, snapshot.Target{Revision: last})
	s.must(os.WriteFile(filepath.Join(dir, "mixed"), append(base, bundle[chain.Size:]...), 0o600))
	_, err := offline.ApplyChanges(s.ctx, filepath.Join(dir, "mixed"), chain.ChangeBytes(), keyspace.Cut{Revision: last, Compacted: last}, filepath.Join(dir, "db"))
	s.Expect(err).To(MatchError(ContainSubstring("not of this snapshot's history")))
	s.Expect(filepath.Join(dir, "db")).NotTo(BeAnExistingFile())
}
