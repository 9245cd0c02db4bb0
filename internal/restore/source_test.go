package restore

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// slowReader makes a search slow, because that reads the signing key.
type slowReader struct{ client.Reader }

func (r slowReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	time.Sleep(2 * storingTime)
	return r.Reader.Get(ctx, key, object, options...)
}

// record stores a stream with a snapshot at one revision and a segment up to another. The segment lists no changes.
func (f fixture) record(clusterID string, at time.Time, from, to int64) snapshot.Stream {
	archive := f.openArchive()
	defer archive.Close()
	segment := snapshot.Segment{Stream: snapshot.Stream{Began: at, ClusterID: clusterID}, After: from, Last: to, Until: at}
	f.Expect(archive.Append(f.ctx, snapshot.NewDraft(snapshot.Tip{Segment: segment, CompleteAt: at}, nil))).To(Succeed())
	base := snapshot.Description{Name: "base", TakenAt: at, ClusterID: clusterID, Version: "3.6.14", Revision: from, Findings: snapshot.Findings{LastRevision: from, CopiedAt: at}}
	f.Expect(archive.Save(f.ctx, base, emptyDatabase)).Error().NotTo(HaveOccurred())
	return segment.Stream
}

var awaitingChanges = And(MatchError(ContainSubstring("not stored yet")), Not(MatchError(snapshot.ErrUnusable)))

var noon = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

func TestASlowSearchDoesNotEndTheWaitForTheChanges(t *testing.T) {
	f := newFixture(t)
	f.createSigningKey()
	f.record("c1", noon, 7, 7)
	synctest.Test(t, func(t *testing.T) {
		g, source := NewWithT(t), f.source()
		source.stores.Reader, source.target, source.storedBy = slowReader{f.api}, snapshot.Target{Revision: 8}, time.Now().Add(storingTime)
		_, _, err := source.open(t.Context())
		g.Expect(time.Now()).To(BeTemporally(">", source.storedBy))
		g.Expect(err).To(awaitingChanges)
		_, _, err = source.open(t.Context())
		g.Expect(err).To(MatchError(snapshot.ErrUnusable))
	})
}

func TestAnEarlierClustersRevisionIsUsedOnlyAfterTheWaitForTheChanges(t *testing.T) {
	f := newFixture(t)
	f.createSigningKey()
	earlier := f.record("c0", noon, 5, 8)
	f.record("c1", noon.Add(time.Hour), 7, 7)
	source := f.source()
	source.target, source.storedBy = snapshot.Target{Revision: 8}, time.Now().Add(time.Hour)
	_, _, err := source.open(f.ctx)
	f.Expect(err).To(awaitingChanges)

	source.storedBy = time.Now()
	archive, found, err := source.open(f.ctx)
	f.Expect(err).NotTo(HaveOccurred())
	defer archive.Close()
	f.Expect(found.Stream.String()).To(Equal(earlier.String()))
}
