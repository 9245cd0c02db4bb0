package controllers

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
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/backup"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// restoringPass has a folder for its snapshots, and no key to sign them with.
type restoringPass struct {
	*WithT
	*pass
	ctx context.Context
}

func newRestoringPass(t *testing.T) restoringPass {
	p, api := sealingPass(), fake.NewClientBuilder().WithScheme(NewScheme()).Build()
	p.Reconciler = &Reconciler{Client: api, APIReader: api, Stores: backup.Stores{Reader: api, SnapshotDir: t.TempDir()}}
	pair, err := pki.NewAgentCA("prod", time.Now())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	ca, err := pki.ParseCA(pair, time.Now())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	p.memory.links.ca, p.memory.links.agentAuthority = authority{CA: ca}, agentAuthority{CA: ca}
	p.etcd.Namespace, p.etcd.Name = "ns", "prod"
	p.etcd.Spec.Backup = &etcdv1.Backup{Storage: etcdv1.Storage{Folder: &etcdv1.FolderStorage{}}}
	return restoringPass{NewWithT(t), p, t.Context()}
}

func (p restoringPass) store(name string, takenAt time.Time) snapshot.Description {
	archive, err := p.Stores.Open(p.ctx, "ns", p.etcd.Spec.Backup.Storage, nil, client.ObjectKeyFromObject(p.etcd))
	p.Expect(err).NotTo(HaveOccurred())
	defer archive.Close()
	d, err := archive.Save(p.ctx, snapshot.Description{Name: name, TakenAt: takenAt, ClusterID: "c1", Version: "3.6.14"}, func(_ context.Context, w io.Writer) error {
		content := make([]byte, 4096)
		sum := sha256.Sum256(content)
		_, err := w.Write(append(content, sum[:]...))
		return err
	})
	p.Expect(err).NotTo(HaveOccurred())
	return d
}

func (p restoringPass) stored() record {
	r, err := readRecord(p.ctx, p.APIReader, p.etcd)
	p.Expect(err).NotTo(HaveOccurred())
	return r
}

func TestTheRecordHasTheSizeAndTrustOfARestoresSnapshot(t *testing.T) {
	p := newRestoringPass(t)
	d := p.store("a", time.Now())
	p.Expect(p.findSnapshot(p.ctx, plan.Record{Restore: plan.Restore{Name: "undo"}})).To(Succeed())
	p.Expect(p.stored().Restore.Source).To(And(HaveField("Size", d.Size), HaveField("Unauthenticated", true)))
}

func TestAnUnauthenticatedInitialSnapshotStaysOnRecord(t *testing.T) {
	p := newRestoringPass(t)
	p.etcd.Spec.InitialSnapshot = &etcdv1.InitialSnapshot{}
	pin := func() shelf {
		source := p.shelf()
		p.Expect(p.pinInitialSnapshot(p.ctx, &source)).To(BeTrue())
		p.record = p.stored()
		p.describeOrigin(p.etcd)
		return source
	}
	unsigned := p.store("unsigned", time.Now().Add(-time.Hour))
	p.Expect(pin().name).To(Equal(unsigned.ID()))
	p.Expect(conditions.Get(p.etcd, etcdv1.AuthenticatedCondition)).To(And(
		HaveField("Status", metav1.ConditionFalse), HaveField("Message", ContainSubstring("unsigned is not authenticated"))))

	key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "prod-snapshot-key"}, Data: map[string][]byte{"key": []byte(strings.Repeat("k", 32))}}
	p.Expect(p.Client.Create(p.ctx, key)).To(Succeed())
	p.store("signed", time.Now())
	p.Expect(pin().caution).To(Equal(snapshot.OnlyAuthentic))
	p.Expect(conditions.Get(p.etcd, etcdv1.AuthenticatedCondition)).To(BeNil())
}

func TestAPreRestoreSnapshotIsTakenOnlyWhileItsRestoreWaits(t *testing.T) {
	p := newRestoringPass(t)
	waiting := plan.Restore{Name: "undo", Token: "First-Token", Phase: plan.Verifying}
	p.Expect(p.writeRecord(p.ctx, plan.Record{Restore: waiting})).To(Succeed())
	name := p.oldDataName()
	p.Expect(p.CheckPreRestore(p.ctx, p.etcd, name)).To(Succeed())
	for _, later := range []plan.Restore{
		{Name: "undo", Token: waiting.Token, Phase: plan.Fencing}, {Name: "undo", Token: waiting.Token, Phase: plan.Growing}, {},
		{Name: "again", Token: "Second-Token", Phase: plan.Verifying},
	} {
		p.Expect(p.writeRecord(p.ctx, plan.Record{Restore: later})).To(Succeed())
		p.Expect(p.CheckPreRestore(p.ctx, p.etcd, name)).To(MatchError(snapshot.ErrUnusable), "%+v", later)
		p.Expect(p.CheckPreRestore(p.ctx, p.etcd, "by-hand")).To(Succeed())
	}
}
