package backup

import (
	"testing"

	"filippo.io/age"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/egress"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// rebuilt chooses a snapshot in a management cluster that has only those Secrets.
func (s site) rebuilt(name string, secrets ...client.Object) (snapshot.Choice, error) {
	s.Reconciler = &Reconciler{Client: s.Client, Stores: Stores{SnapshotDir: s.Stores.SnapshotDir, Reader: fake.NewClientBuilder().WithObjects(secrets...).Build()}}
	archive := s.open(prod.Namespace)
	defer archive.Close()
	return archive.Choose(s.ctx, name, snapshot.AuthenticOrOlder)
}

func TestOneKeyIsAllThatARebuiltManagementClusterNeeds(t *testing.T) {
	t.Parallel()
	s, made := newSite(t, keep(0), "a"), &corev1.Secret{}
	identity, err := age.GenerateX25519Identity()
	s.must(err)
	ageKey := func() client.Object { return secret("ns", "age", identityKey, identity.String()) }
	keyName := client.ObjectKey{Namespace: "ns", Name: "prod-snapshot-key"}
	authentic := HaveField("Trust", snapshot.Authentic)

	s.must(s.Client.Create(s.ctx, ageKey()))
	s.editBackup(func(b *etcdv1.Backup) { b.Encryption = &etcdv1.Encryption{IdentitySecretName: "age"} })
	s.Expect(s.run(manual("by-identity"))).To(completed("Stored"))
	s.Expect(s.Client.Get(s.ctx, keyName, made)).To(MatchError(ContainSubstring("not found")))
	s.Expect(s.rebuilt("", ageKey())).To(authentic)

	s.editBackup(func(b *etcdv1.Backup) { b.Encryption.Recipients = []string{identity.Recipient().String()} })
	s.must(s.Client.Delete(s.ctx, ageKey()))
	s.Expect(s.run(manual("by-secret"))).To(completed("Stored"), "reading back needs no private key")
	s.must(s.Client.Get(s.ctx, keyName, made))
	s.Expect(made).To(And(HaveField("OwnerReferences", BeEmpty()), HaveField("Labels", Equal(map[string]string{moveLabel: ""}))))
	for _, entry := range []string{signingKey, "earlier"} {
		s.Expect(s.rebuilt("", secret("ns", keyName.Name, entry, string(made.Data[signingKey])+"\n"))).To(authentic)
	}
	s.Expect(s.rebuilt("by-identity", ageKey())).To(authentic)
	_, err = s.rebuilt("", ageKey())
	s.Expect(err).To(unusable("the Secret prod-snapshot-key has signed it: add the key, or set allowUnauthenticated"))

	made.Data[signingKey] = []byte("short")
	s.must(s.Client.Update(s.ctx, made))
	s.Expect(s.run(manual("weak"))).To(in(etcdv1.FailedPhase, "fewer than 32 bytes"))
}

// Open sends no request, so only the decision is tested.
func TestAnEndpointMustBeAllowed(t *testing.T) {
	g, listed := NewWithT(t), &egress.AllowList{}
	g.Expect(listed.Set("127.0.0.1:9000")).To(Succeed())
	open := func(list *egress.AllowList, endpoint string) error {
		credentials := &corev1.Secret{ObjectMeta: meta("s3"), Data: map[string][]byte{accessKeyIDKey: []byte("a"), secretAccessKeyKey: []byte("b")}}
		stores := Stores{Reader: fake.NewClientBuilder().WithObjects(credentials).Build(), Endpoints: list}
		_, err := stores.Open(t.Context(), "ns", etcdv1.Storage{S3: &etcdv1.S3Storage{Bucket: "bucket", Endpoint: endpoint, CredentialsSecretName: "s3"}}, nil, prod)
		return err
	}
	g.Expect(open(listed, "https://127.0.0.1:9000")).To(Succeed())
	g.Expect(open(listed, "")).To(Succeed())
	g.Expect(open(listed, "https://127.0.0.1:9001")).To(unusable("storage.s3.endpoint: 127.0.0.1:9001 is not among the manager's --allowed-endpoints"))
	g.Expect(open(nil, "https://127.0.0.1:9001")).To(Succeed())
	g.Expect(open(nil, "http://169.254.0.9")).To(unusable("storage.s3.endpoint: 169.254.0.9 is a link-local address"))
}
