package snapshot

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
)

// recording is a cluster that makes one revision a second, from revision 100.
type recording struct {
	testArchive
	stream Stream
	now    time.Time
	last   int64
}

func newRecording(s testArchive, clusterID string, began time.Time) *recording {
	r := &recording{testArchive: s, stream: Stream{Began: began, ClusterID: clusterID}, now: began, last: 100}
	r.segment(0)
	return r
}

func (r *recording) draft(revisions int) Draft {
	s, records := Segment{Stream: r.stream, After: r.last}, []byte(nil)
	for range revisions {
		r.now, r.last = r.now.Add(time.Second), r.last+1
		row, err := (&mvccpb.KeyValue{Key: fmt.Append(nil, r.last), Value: []byte("the value"), CreateRevision: r.last, ModRevision: r.last, Version: 1}).Marshal()
		r.Expect(err).NotTo(HaveOccurred())
		records = changes.Append(changes.AppendStamp(records, r.now), changes.Put, row)
		records = changes.AppendMark(records, changes.Mark{Revision: r.last, Time: r.now.Add(time.Second / 4)})
	}
	r.now = r.now.Add(time.Second)
	s.Last, s.Until = r.last, r.now
	return NewDraft(Tip{Segment: s, CompleteAt: r.now}, changes.AppendMark(records, changes.Mark{Revision: r.last, Time: r.now}))
}

// segment returns the key.
func (r *recording) segment(revisions int) (key string) {
	d := r.draft(revisions)
	r.Expect(r.Append(r.ctx, d)).To(Succeed())
	r.Expect(r.segments(r.ctx, r.stream, d.Until, OnlyAuthentic, func(s Segment, _ error) bool {
		key = s.key()
		return s.id() != d.id()
	})).To(Succeed())
	return key
}

func (r *recording) snapshot(name string, purpose Purpose) Description {
	r.now = r.now.Add(time.Second)
	d := named(name, r.now)
	d.ClusterID, d.Revision, d.Purpose, d.Findings = r.stream.ClusterID, r.last, purpose, Findings{LastRevision: r.last, CopiedAt: r.now}
	return r.save(d, database(4096))
}

// revisions returns those that a restore to the target would replay. After a failure the bundle is never whole.
func (s testArchive) revisions(target Target) (revisions []int64, err error) {
	chain, err := s.Find(s.ctx, target, AuthenticOrOlder)
	if err != nil {
		return nil, err
	}
	reader, err := s.ReadChain(s.ctx, chain)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()
	bundle, err := io.ReadAll(reader)
	if err != nil {
		s.Expect(len(bundle)).To(BeNumerically("<", chain.Bytes()))
		return nil, err
	}
	s.Expect(bundle).To(HaveLen(int(chain.Bytes())))
	_, err = changes.Read(bytes.NewReader(bundle[chain.Size:][:chain.ChangeBytes()]), chain.Revision, chain.Last, changes.Visitor{Change: func(c changes.Change) error {
		revisions = append(revisions, c.Revision)
		return nil
	}})
	return revisions, err
}

// spans are the windows' first and last revisions.
func (s testArchive) spans() (spans [][2]int64) {
	windows, err := s.Windows(s.ctx, OnlyAuthentic)
	s.Expect(err).NotTo(HaveOccurred())
	for _, w := range windows {
		spans = append(spans, [2]int64{w.FromRevision, w.ToRevision})
	}
	return spans
}

func upTo(from, to int64) (revisions []int64) {
	for ; from <= to; from++ {
		revisions = append(revisions, from)
	}
	return revisions
}

func TestChangesAreReadBack(t *testing.T) {
	t.Parallel()
	inEachStore(t, newKeyring(t), func(s testArchive) {
		// It runs past midnight, into another folder.
		r := newRecording(s, "c1", noon.Add(12*time.Hour-6*time.Second))
		s.Expect(s.spans()).To(BeEmpty())
		base := r.snapshot("first", Continuous)
		key := r.segment(3)
		r.segment(0)
		r.segment(3)
		r.snapshot("second", Manual)
		r.segment(2)

		s.Expect(s.stored(key)).NotTo(ContainSubstring("the value"))
		s.Expect(s.spans()).To(Equal([][2]int64{{100, 108}}))
		s.Expect(s.revisions(Target{Revision: 100})).To(BeEmpty())
		s.Expect(s.revisions(Target{Revision: 105})).To(Equal(upTo(101, 105)))
		s.Expect(s.revisions(Target{})).To(Equal(upTo(107, 108)))
		s.Expect(s.Tip(s.ctx)).To(And(HaveField("Last", int64(108)), HaveField("CompleteAt", r.now)))

		made := base.TakenAt.Add(2 * time.Second)
		for _, c := range []struct {
			after, complete time.Duration
			revision        int64
		}{{-time.Millisecond, -750 * time.Millisecond, 101}, {0, 0, 102}, {900 * time.Millisecond, 250 * time.Millisecond, 102}, {2500 * time.Millisecond, 2500 * time.Millisecond, 103}} {
			s.Expect(s.Find(s.ctx, Target{Time: made.Add(c.after)}, OnlyAuthentic)).To(And(HaveField("Last", c.revision), HaveField("CompleteAt", made.Add(c.complete))), "%v", c)
		}
	})
}

func TestATargetOutsideEveryWindowIsRefusedWithTheNearest(t *testing.T) {
	s := inFolder(t, keyring{})
	_, err := s.revisions(Target{Revision: 5})
	s.Expect(err).To(unusable("holds no changes"))
	old := newRecording(s, "c1", noon)
	old.snapshot("old", Continuous)
	old.segment(3)
	restored := &recording{testArchive: s, stream: Stream{Began: noon.Add(time.Hour), ClusterID: "c2"}, now: noon.Add(time.Hour), last: 1000}
	restored.snapshot("restored", Continuous)
	restored.segment(3)

	const first, second = "2026-03-01T12:00:02Z to 2026-03-01T12:00:06Z (revisions 100 to 103)", "2026-03-01T13:00:01Z to 2026-03-01T13:00:05Z (revisions 1000 to 1003)"
	for target, words := range map[Target]string{
		{Time: noon}:                  "restored. The one after it is " + first,
		{Time: noon.Add(time.Minute)}: "The one before it is " + first + ". The one after it is " + second,
		{Revision: 104}:               "The one before it is " + first + ". The one after it is " + second,
	} {
		_, err := s.revisions(target)
		s.Expect(err).To(And(unusable(words), Not(MatchError(ErrNotStoredYet))))
	}
	_, err = s.revisions(Target{Revision: 1004})
	s.Expect(err).To(And(unusable("The one before it is "+second), MatchError(ErrNotStoredYet)))
	s.Expect(s.revisions(Target{Time: noon.Add(5 * time.Second)})).To(Equal(upTo(101, 103)), "the timeline from before the restore")
	s.Expect(s.Find(s.ctx, Target{Revision: 102}, OnlyAuthentic)).To(HaveField("Highest", int64(1000)))
}

func TestABrokenWindowIsNotMadeUpForByAnEarlierClusterOfTheSameName(t *testing.T) {
	s := inFolder(t, keyring{})
	threeSegments(s, "c0")
	r := newRecording(s, "c1", noon.Add(time.Hour))
	r.snapshot("namesake", Continuous)
	r.segment(3)
	s.Expect(s.revisions(Target{Revision: 105})).To(Equal(upTo(101, 105)), "only the earlier cluster has come so far")
	s.Expect(s.bucket.Delete(s.ctx, r.segment(3))).To(Succeed())
	r.segment(3)
	s.Expect(s.revisions(Target{Revision: 105})).Error().To(unusable("is missing"))
}

func TestWhichSnapshotChangesAreReplayedOn(t *testing.T) {
	s := inFolder(t, keyring{})
	r := newRecording(s, "c1", noon)
	first := r.snapshot("first", Continuous)
	r.segment(3)
	second := r.snapshot("second", Continuous)
	r.segment(0)
	r.snapshot("beyond-the-stream", Continuous)
	s.Expect(s.Find(s.ctx, Target{Revision: 103}, OnlyAuthentic)).To(HaveField("Name", "second"))
	s.Expect(s.Find(s.ctx, Target{Revision: 103, Base: first.ID()}, OnlyAuthentic)).To(HaveField("Name", "first"))
	s.Expect(s.bucket.Delete(s.ctx, second.dataKey())).To(Succeed())
	s.Expect(s.Find(s.ctx, Target{Revision: 103}, OnlyAuthentic)).To(HaveField("Name", "first"))

	s.Expect(s.Superseded(s.ctx, r.stream)).To(BeFalse())
	newRecording(s, "c1", r.now)
	s.Expect(s.Superseded(s.ctx, r.stream)).To(BeTrue())
}

func TestRetentionKeepsTheChangesOfASnapshotThatCannotBeUsedNow(t *testing.T) {
	s := inFolder(t, keyring{})
	r, _ := threeSegments(s, "c1")
	key := must(s.Named(s.ctx, "base"))(t)[0].ID() + descriptionSuffix
	whole := s.stored(key)
	s.plant(key, whole[1:])
	s.Expect(s.Prune(s.ctx, r.snapshot("later", Continuous), Retention{MaxAge: time.Hour})).To(Succeed())
	s.plant(key, whole)
	s.Expect(s.revisions(Target{Revision: 105})).To(Equal(upTo(101, 105)))
}

// foreignKeys are those of another cluster.
type foreignKeys struct {
	keyring
	cluster string
	key     []byte
}

func (k foreignKeys) Keyring(context.Context) (Keyring, error) {
	return Keyring{Cluster: k.cluster, Sign: [][]byte{k.key}, Verify: [][]byte{k.key}, Places: "the other test"}, nil
}

// threeSegments have the revisions 101 to 103, 104 to 106, and 107 to 109.
func threeSegments(s testArchive, clusterID string) (*recording, []string) {
	r := newRecording(s, clusterID, noon)
	r.snapshot("base", Continuous)
	return r, []string{r.segment(3), r.segment(3), r.segment(3)}
}

func TestABadSegmentEndsTheWindowBeforeItAndIsNamed(t *testing.T) {
	t.Parallel()
	keys := newKeyring(t)
	from := func(k Keys, clusterID string) func(testArchive, []string) {
		return func(s testArchive, at []string) {
			other := inFolder(t, k)
			_, theirs := threeSegments(other, clusterID)
			s.plant(at[1], other.stored(theirs[1]))
		}
	}
	edit := func(change func([]byte) []byte) func(testArchive, []string) {
		return func(s testArchive, at []string) { s.rewrite(at[1], change) }
	}
	for name, c := range map[string]struct {
		damage func(testArchive, []string)
		words  string
	}{
		"missing": {func(s testArchive, at []string) { s.Expect(s.bucket.Delete(s.ctx, at[1])).To(Succeed()) }, "revisions 104 to 106 is missing"},
		"cut":     {edit(func(b []byte) []byte { return b[:len(b)-1] }), "were stored"},
		"reordered": {func(s testArchive, at []string) {
			second, third := s.stored(at[1]), s.stored(at[2])
			s.plant(at[1], third)
			s.plant(at[2], second)
		}, "holds another segment|were stored"},
		"repeated":           {func(s testArchive, at []string) { s.plant(at[1], s.stored(at[0])) }, "holds another segment|were stored"},
		"of another etcd":    {from(keys, "c2"), "holds another segment"},
		"of another cluster": {from(foreignKeys{keys, "ns/else", testKey}, "c1"), "is of another cluster"},
		"under another key":  {from(foreignKeys{keys, "ns/etcd", []byte("another key")}, "c1"), "is signed by no key in the test"},
		"a bit of the data":  {edit(func(b []byte) []byte { b[len(b)-20] ^= 1; return b }), "does not match its SHA-256"},
		"another time":       {edit(func(b []byte) []byte { return bytes.Replace(b, []byte(`At":"2026`), []byte(`At":"2027`), 1) }), "does not match its signature"},
		"no header":          {edit(func(b []byte) []byte { return make([]byte, len(b)) }), "has a damaged header"},
	} {
		t.Run(name, func(t *testing.T) {
			s := inFolder(t, keys)
			r, at := threeSegments(s, "c1")
			original := [][]byte{s.stored(at[1]), s.stored(at[2])}
			c.damage(s, at)
			culprit := at[1]
			if name == "missing" {
				culprit = at[2]
			}
			refusal := And(unusable("end at revision 103"), unusable(culprit), MatchError(MatchRegexp(c.words)))
			_, err := s.revisions(Target{Revision: 105})
			s.Expect(err).To(refusal)
			if bad, read := err.(SegmentError); read { //nolint:errorlint // It is passed on as it is.
				s.Expect(s.Suspect(s.ctx, bad.Segment)).To(Succeed())
			}
			for _, target := range []Target{{}, {Revision: 109}, {Time: r.now}} {
				_, err := s.revisions(target)
				s.Expect(err).To(refusal, "%v", target)
			}
			s.Expect(s.spans()).To(Equal([][2]int64{{100, 103}}))
			s.Expect(s.revisions(Target{Revision: 103})).To(Equal(upTo(101, 103)))

			r.snapshot("later", Continuous)
			r.segment(1)
			s.Expect(s.spans()).To(Equal([][2]int64{{100, 103}, {109, 110}}))
			s.Expect(s.revisions(Target{})).To(Equal([]int64{110}))

			s.plant(at[1], original[0])
			s.plant(at[2], original[1])
			s.Expect(s.spans()).To(Equal([][2]int64{{100, 110}}), "once it is put back")
		})
	}
}

func TestNoFlippedBitOfASegmentGoesUnnoticed(t *testing.T) {
	t.Parallel()
	s := inFolder(t, keyring{})
	_, at := threeSegments(s, "c1")
	whole := s.stored(at[1])
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 1 << (i % 8)
		s.Expect(s.bucket.WriteAll(s.ctx, at[1], flipped, nil)).To(Succeed())
		// JSON's names in the list of signatures may change their case.
		if revisions, err := s.revisions(Target{}); err == nil {
			s.Expect(i).To(BeNumerically(">", bytes.Index(whole, []byte(signaturesField))))
			s.Expect(i).To(BeNumerically("<", bytes.IndexByte(whole, '\n')))
			s.Expect(revisions).To(Equal(upTo(101, 109)))
		} else {
			s.Expect(err).To(unusable(at[1]), "byte %d", i)
		}
	}
}

func TestAWrongKeyForChangesSaysSo(t *testing.T) {
	keys := newKeyring(t)
	s := inFolder(t, keys)
	r, _ := threeSegments(s, "c1")
	with := func(k Keys) testArchive {
		other, archive := s, *s.Archive
		archive.keys, archive.loaded, other.Archive = k, nil, &archive
		return other
	}
	for _, target := range []Target{{}, {Revision: 105}, {Time: r.now}} {
		_, err := with(newKeyring(t)).revisions(target)
		s.Expect(err).To(unusable("no key in encryption.identitySecretName decrypts"))
		unsigned := with(foreignKeys{keys, "ns/etcd", []byte("another key")})
		_, err = unsigned.revisions(target)
		s.Expect(err).To(unusable("no key in the other test has signed it"))
		s.Expect(unsigned.Find(s.ctx, target, AllowUnauthenticated)).To(HaveField("Trust", Unverified))
	}
}

func TestSegmentsThatOverlapGiveEachRevisionOnce(t *testing.T) {
	s := inFolder(t, keyring{})
	r := newRecording(s, "c1", noon)
	r.snapshot("base", Continuous)
	r.segment(3)
	r.last--
	r.segment(3)
	r.last -= 3
	r.segment(1)
	r.last += 2
	r.segment(1)
	s.Expect(s.spans()).To(Equal([][2]int64{{100, 106}}))
	s.Expect(s.revisions(Target{})).To(Equal(upTo(101, 106)))
}

func TestRetentionKeepsEachWindowWhole(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		keep  Retention
		left  []string
		spans [][2]int64
	}{
		"none":                         {Retention{}, []string{"c0", "m0", "s1", "c1", "s2", "c2", "s3"}, [][2]int64{{100, 104}, {108, 118}}},
		"no limit is reached":          {Retention{Count: 4}, []string{"c0", "m0", "s1", "c1", "s2", "c2", "s3"}, [][2]int64{{100, 104}, {108, 118}}},
		"back to the oldest scheduled": {Retention{Count: 3, Pace: Scheduled}, []string{"m0", "s1", "c1", "s2", "c2", "s3"}, [][2]int64{{108, 118}}},
		"fewer scheduled":              {Retention{Count: 2, Pace: Scheduled}, []string{"m0", "s2", "c2", "s3"}, [][2]int64{{112, 118}}},
		"without a schedule":           {Retention{Count: 2}, []string{"m0", "c1", "s2", "c2", "s3"}, [][2]int64{{110, 118}}},
		"by age":                       {Retention{MaxAge: 36 * time.Hour}, []string{"c2", "s3"}, [][2]int64{{114, 118}}},
	} {
		t.Run(name, func(t *testing.T) {
			s := inFolder(t, keyring{})
			earlier := newRecording(s, "c0", noon.Add(-time.Hour))
			earlier.snapshot("earlier", Continuous)
			earlier.segment(1)

			r, newest := newRecording(s, "c1", noon), Description{}
			for _, name := range []string{"c0", "m0", "s1", "c1", "s2", "c2", "s3"} {
				if r.now = r.now.Add(24 * time.Hour); name == "s1" {
					r.stream.Began, r.last = r.now, r.last+4 // a gap
				}
				newest = r.snapshot(name, map[byte]Purpose{'c': Continuous, 'm': Manual, 's': Scheduled}[name[0]])
				r.segment(2)
			}
			s.Expect(s.Prune(s.ctx, newest, c.keep)).To(Succeed())
			s.Expect(s.names()).To(ConsistOf(append(c.left, "earlier")))
			s.Expect(s.spans()).To(Equal(slices.Concat([][2]int64{{100, 101}}, c.spans)))
			for _, span := range c.spans {
				for _, revision := range upTo(span[0], span[1]) {
					s.Expect(s.revisions(Target{Revision: revision})).Error().NotTo(HaveOccurred())
				}
			}
			s.Expect(s.segments(s.ctx, r.stream, time.Time{}, OnlyAuthentic, func(first Segment, _ error) bool {
				s.Expect(first.After).To(Equal(c.spans[len(c.spans)-1][0]), "no segment is left before the window")
				return false
			})).To(Succeed())
		})
	}
}
