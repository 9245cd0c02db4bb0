package restore

import (
	"context"
	"crypto/sha256"
	"io"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/backup"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/credentials"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/editor"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// fixture has a folder for its snapshots, and no key to sign them with.
type fixture struct {
	*WithT
	Restorer
	api client.Client
	ctx context.Context
}

func newFixture(t *testing.T) fixture {
	g, api := NewWithT(t), fake.NewClientBuilder().WithScheme(inventory.NewScheme()).Build()
	e := editor.Editor{Client: api, Reader: inventory.Reader{Cache: api, Live: api}, Freshness: &inventory.Freshness{}}
	o := &inventory.Objects{Etcd: &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "prod"}}, ClusterName: "prod", ReadAt: time.Now()}
	o.Etcd.Spec.Backup = &etcdv1.Backup{Storage: etcdv1.Storage{Folder: &etcdv1.FolderStorage{}}}
	keyring := credentials.NewKeyring(e, o, nil, 0)
	g.Expect(keyring.Ensure(t.Context())).To(Succeed())
	stores := backup.Stores{Reader: api, SnapshotDir: t.TempDir()}
	return fixture{g, Restorer{Objects: o, Editor: e, Keyring: keyring, Stores: stores, Transfer: &Transfer{}}, api, t.Context()}
}

func (f fixture) createSigningKey() {
	key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "prod-snapshot-key"}, Data: map[string][]byte{"key": []byte(strings.Repeat("k", 32))}}
	f.Expect(f.api.Create(f.ctx, key)).To(Succeed())
}

func (f fixture) openArchive() *snapshot.Archive {
	archive, err := f.Stores.Open(f.ctx, "ns", f.Objects.Etcd.Spec.Backup.Storage, nil, client.ObjectKeyFromObject(f.Objects.Etcd))
	f.Expect(err).NotTo(HaveOccurred())
	return archive
}

func emptyDatabase(_ context.Context, w io.Writer) error {
	content := make([]byte, 4096)
	sum := sha256.Sum256(content)
	_, err := w.Write(append(content, sum[:]...))
	return err
}

func (f fixture) store(name string, takenAt time.Time) snapshot.Description {
	archive := f.openArchive()
	defer archive.Close()
	d, err := archive.Save(f.ctx, snapshot.Description{Name: name, TakenAt: takenAt, ClusterID: "c1", Version: "3.6.14"}, emptyDatabase)
	f.Expect(err).NotTo(HaveOccurred())
	return d
}

func (f fixture) stored() inventory.Record {
	r, err := inventory.ReadRecord(f.ctx, f.api, f.Objects.Etcd)
	f.Expect(err).NotTo(HaveOccurred())
	return r
}

func TestTheRecordHasTheSizeAndTrustOfARestoresSnapshot(t *testing.T) {
	f := newFixture(t)
	d := f.store("a", time.Now())
	f.Expect(f.FindSnapshot(f.ctx, plan.Record{Restore: plan.Restore{Name: "undo"}})).To(Succeed())
	f.Expect(f.stored().Restore.Source).To(And(HaveField("Size", d.Size), HaveField("Unauthenticated", true)))
}

func TestAnUnauthenticatedInitialSnapshotStaysOnRecord(t *testing.T) {
	f := newFixture(t)
	f.Objects.Etcd.Spec.InitialSnapshot = &etcdv1.InitialSnapshot{}
	pin := func() snapshotSource {
		source := f.source()
		f.Expect(f.pinInitialSnapshot(f.ctx, &source)).To(BeTrue())
		f.Objects.Record = f.stored()
		return source
	}
	unsigned := f.store("unsigned", time.Now().Add(-time.Hour))
	f.Expect(pin().target.Name).To(Equal(unsigned.ID()))
	f.Expect(f.stored().Unauthenticated).To(Equal("unsigned"))

	f.createSigningKey()
	f.store("signed", time.Now())
	f.Expect(pin().caution).To(Equal(snapshot.OnlyAuthentic))
	f.Expect(f.stored().Unauthenticated).To(BeEmpty())
}

func TestAPreRestoreSnapshotIsTakenOnlyWhileItsRestoreWaits(t *testing.T) {
	f := newFixture(t)
	waiting := plan.Restore{Name: "undo", Token: "First-Token", Phase: plan.Verifying}
	f.Expect(f.Keyring.WriteRecord(f.ctx, plan.Record{Restore: waiting})).To(Succeed())
	name := f.Objects.OldDataName()
	f.Expect(CheckPreRestore(f.ctx, f.api, f.Objects.Etcd, name)).To(Succeed())
	again := f.Objects.OldDataAgainName()
	f.Expect(CheckPreRestore(f.ctx, f.api, f.Objects.Etcd, again)).To(Succeed())
	for _, later := range []plan.Restore{
		{Name: "undo", Token: waiting.Token, Phase: plan.Fencing}, {Name: "undo", Token: waiting.Token, Phase: plan.Growing}, {},
		{Name: "again", Token: "Second-Token", Phase: plan.Verifying},
	} {
		f.Expect(f.Keyring.WriteRecord(f.ctx, plan.Record{Restore: later})).To(Succeed())
		f.Expect(CheckPreRestore(f.ctx, f.api, f.Objects.Etcd, name)).To(MatchError(snapshot.ErrUnusable), "%+v", later)
		f.Expect(CheckPreRestore(f.ctx, f.api, f.Objects.Etcd, again)).To(MatchError(snapshot.ErrUnusable), "%+v", later)
		f.Expect(CheckPreRestore(f.ctx, f.api, f.Objects.Etcd, "by-hand")).To(Succeed())
	}
}
