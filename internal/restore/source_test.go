package restore

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// slowReader makes a search slow, because that reads the signing key.
type slowReader struct{ client.Reader }

func (r slowReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	time.Sleep(2 * storingTime)
	return r.Reader.Get(ctx, key, object, options...)
}

func TestASlowSearchDoesNotEndTheWaitForTheChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, now := newFixture(t), time.Now()
		key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "prod-snapshot-key"}, Data: map[string][]byte{"key": []byte(strings.Repeat("k", 32))}}
		f.Expect(f.api.Create(f.ctx, key)).To(Succeed())
		source := f.source()
		archive, err := f.Stores.Open(f.ctx, "ns", *source.storage, nil, source.of)
		f.Expect(err).NotTo(HaveOccurred())
		defer archive.Close()
		segment := snapshot.Segment{Stream: snapshot.Stream{Began: now, ClusterID: "c1"}, After: 7, Last: 7, Until: now}
		f.Expect(archive.Append(f.ctx, snapshot.NewDraft(snapshot.Tip{Segment: segment, CompleteAt: now}, nil))).To(Succeed())
		base := snapshot.Description{Name: "base", TakenAt: now, ClusterID: "c1", Version: "3.6.14", Revision: 7, Findings: snapshot.Findings{LastRevision: 7, CopiedAt: now}}
		f.Expect(archive.Save(f.ctx, base, emptyDatabase)).Error().NotTo(HaveOccurred())

		source.stores.Reader, source.target, source.storedBy = slowReader{f.api}, snapshot.Target{Revision: 8}, now.Add(storingTime)
		_, _, err = source.open(f.ctx)
		f.Expect(time.Now()).To(BeTemporally(">", source.storedBy))
		f.Expect(err).To(And(MatchError(ContainSubstring("not stored yet")), Not(MatchError(snapshot.ErrUnusable))))
		_, _, err = source.open(f.ctx)
		f.Expect(err).To(MatchError(snapshot.ErrUnusable))
	})
}
