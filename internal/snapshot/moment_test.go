package snapshot

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestASegmentThatArrivesDuringTheSearchCausesNoFinalRefusal(t *testing.T) {
	t.Parallel()
	for name, targetIn := range map[string]func(Draft) Target{
		"a time":     func(d Draft) Target { return Target{Time: d.Until} },
		"a revision": func(d Draft) Target { return Target{Revision: d.Last} },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBucket(t)
			r, _ := threeSegments(b.open(t, keyring{}), "c1")
			var (
				next         atomic.Pointer[Draft]
				requestsLeft atomic.Int64
			)
			s := b.through(t, func(w http.ResponseWriter, request *http.Request, server http.Handler) {
				if requestsLeft.Add(-1) == 0 {
					if err := r.Append(r.ctx, *next.Load()); err != nil {
						t.Error(err)
					}
				}
				server.ServeHTTP(w, request)
			}).open(t, keyring{})

			// The segment arrives before each request in turn, until the search ends without it.
			for before := int64(1); ; before++ {
				d := r.draft(1)
				next.Store(&d)
				requestsLeft.Store(before)
				chain, err := s.Find(s.ctx, targetIn(d), OnlyAuthentic)
				if requestsLeft.Load() > 0 {
					s.Expect(err).To(MatchError(ErrNotStoredYet))
					s.Expect(before).To(BeNumerically(">", 1))
					return
				}
				s.Expect(err).NotTo(HaveOccurred(), "stored before request %d", before)
				s.Expect(chain.Last).To(Equal(d.Last))
			}
		})
	}
}

func TestATargetAfterTheFirstSnapshotIsNotStoredYet(t *testing.T) {
	s := inFolder(t, keyring{})
	r, target := newRecording(s, "c1", noon), Target{Revision: 101}
	s.Expect(s.revisions(target)).Error().To(And(unusable("holds no changes"), Not(MatchError(ErrNotStoredYet))))
	r.snapshot("base", Continuous)
	s.Expect(s.revisions(target)).Error().To(And(unusable("holds no changes"), MatchError(ErrNotStoredYet)))
	s.Expect(s.revisions(Target{Revision: 99})).Error().To(And(unusable("holds no changes"), Not(MatchError(ErrNotStoredYet))))
	r.segment(1)
	s.Expect(s.revisions(target)).To(Equal([]int64{101}))
}

func TestAWindowThatHoldsTheTargetIsNotCalledTheOneAfterIt(t *testing.T) {
	s := inFolder(t, keyring{})
	r, _ := threeSegments(s, "c1")
	chosen := r.snapshot("chosen", Continuous)
	r.segment(3)
	s.Expect(s.bucket.Delete(s.ctx, chosen.dataKey())).To(Succeed())
	_, err := s.revisions(Target{Stream: r.stream.String(), Base: chosen.ID(), Revision: 111})
	s.Expect(err).To(And(unusable("(revisions 100 to 112) has changed meanwhile"), Not(MatchError(ErrNotStoredYet))))
}

func TestAnOlderStreamWithTheSameRevisionDoesNotHideAFault(t *testing.T) {
	for missing := range 2 {
		s := inFolder(t, keyring{})
		threeSegments(s, "c1")
		r := newRecording(s, "c1", noon.Add(time.Hour))
		r.snapshot("taken-back", Continuous)
		keys := []string{r.segment(3), r.segment(3), r.segment(3)}
		s.Expect(s.bucket.Delete(s.ctx, keys[missing])).To(Succeed())
		s.Expect(s.revisions(Target{Revision: 105})).Error().To(And(unusable("is missing"), Not(unusable("The one after it")), Not(MatchError(ErrNotStoredYet))))
	}
}

func TestATargetAfterTheSnapshotThatEndsAGapIsNotStoredYet(t *testing.T) {
	s := inFolder(t, keyring{})
	r, keys := threeSegments(s, "c1")
	s.Expect(s.bucket.Delete(s.ctx, keys[1])).To(Succeed())
	target := Target{Revision: 110}
	s.Expect(s.revisions(target)).Error().To(And(unusable("is missing"), Not(MatchError(ErrNotStoredYet))))
	r.snapshot("after-the-gap", Continuous)
	s.Expect(s.revisions(target)).Error().To(MatchError(ErrNotStoredYet))
	s.Expect(s.revisions(Target{Revision: 105})).Error().To(And(unusable("is missing"), Not(MatchError(ErrNotStoredYet))))
	r.segment(1)
	s.Expect(s.revisions(target)).To(Equal([]int64{110}))
}

func TestTheNextRevisionOfANewClusterIsNotSettledByAnEarlierOne(t *testing.T) {
	s := inFolder(t, keyring{})
	earlier, _ := threeSegments(s, "c0")
	r := &recording{testArchive: s, stream: Stream{Began: noon.Add(time.Hour), ClusterID: "c1"}, now: noon.Add(time.Hour), last: 97}
	r.snapshot("namesake", Continuous)
	r.segment(1)
	s.Expect(s.revisions(Target{Revision: 99})).Error().To(MatchError(ErrNotStoredYet), "the earlier cluster's window begins after it")
	from := func(stream Stream, provisional bool) OmegaMatcher {
		return And(HaveField("Stream", stream), HaveField("Provisional", provisional))
	}
	s.Expect(s.Find(s.ctx, Target{Revision: 101}, OnlyAuthentic)).To(from(earlier.stream, true))
	s.Expect(s.Find(s.ctx, Target{Revision: 101, Stream: earlier.stream.String()}, OnlyAuthentic)).To(from(earlier.stream, false))
	s.Expect(s.Find(s.ctx, Target{Time: earlier.now}, OnlyAuthentic)).To(from(earlier.stream, false))
	r.segment(3)
	s.Expect(s.Find(s.ctx, Target{Revision: 101}, OnlyAuthentic)).To(from(r.stream, false))
}
