package backup

import (
	"context"
	"crypto/sha256"
	"io"
	"path/filepath"
	"testing"

	"filippo.io/age"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// The keys of Secrets, as the manual gives them.
const (
	accessKeyIDKey     = "AWS_ACCESS_KEY_ID"
	secretAccessKeyKey = "AWS_SECRET_ACCESS_KEY"
	identityKey        = "identity"
	signingKey         = "key"
)

var prod = client.ObjectKey{Namespace: "ns", Name: "prod"}

func secret(namespace, name, key, value string) client.Object {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string][]byte{key: []byte(value)}}
}

func folder(path string) etcdv1.Storage {
	return etcdv1.Storage{Folder: &etcdv1.FolderStorage{Path: path}}
}

func saveTo(ctx context.Context, archive *snapshot.Archive, name string) (snapshot.Description, error) {
	return archive.Save(ctx, snapshot.Description{Name: name, TakenAt: midnight, ClusterID: "c1"}, func(_ context.Context, w io.Writer) error {
		sum := sha256.Sum256([]byte("data"))
		_, err := w.Write(append([]byte("data"), sum[:]...))
		return err
	})
}

func unusable(words string) OmegaMatcher {
	return And(MatchError(snapshot.ErrUnusable), MatchError(ContainSubstring(words)))
}

// Open sends no request, so none of these reaches a store.
func TestStorageThatIsRefused(t *testing.T) {
	reader := fake.NewClientBuilder().WithObjects(secret("other", "theirs", accessKeyIDKey, "a"), secret("ns", "half", accessKeyIDKey, "a"),
		secret("ns", "external", "key.json", `{"type": "external_account", "credential_source": {"executable": {"command": "true"}}}`),
		secret("ns", "link-local", "key.json", `{"type": "service_account", "token_uri": "http://169.254.0.9/token"}`),
		secret("ns", "garbled", "AZURE_STORAGE_KEY", "not a key"),
	).Build()
	plain, lending := Stores{Reader: reader, SnapshotDir: t.TempDir()}, Stores{Reader: reader, OwnIdentity: true}
	s3 := func(spec etcdv1.S3Storage) etcdv1.Storage { return etcdv1.Storage{S3: &spec} }
	gcs := func(spec etcdv1.GCSStorage) etcdv1.Storage { return etcdv1.Storage{GCS: &spec} }
	azure := func(spec etcdv1.AzureStorage) etcdv1.Storage { return etcdv1.Storage{Azure: &spec} }
	theirs := client.ObjectKey{Namespace: "other", Name: "prod"}
	for name, c := range map[string]struct {
		stores  Stores
		storage etcdv1.Storage
		of      client.ObjectKey
		words   string
	}{
		"a path upwards":                   {plain, folder("a/../../other"), prod, "storage.folder.path"},
		"an absolute path":                 {plain, folder("/other"), prod, "storage.folder.path"},
		"a namespace that is a path":       {plain, folder(""), client.ObjectKey{Namespace: "../other/other", Name: "prod"}, "is not the namespace and name"},
		"a name that is a path":            {plain, folder(""), client.ObjectKey{Namespace: "ns", Name: "../../other/other/prod"}, "is not the namespace and name"},
		"a folder without the flag":        {lending, folder(""), prod, "no --snapshot-dir"},
		"a folder that is not mounted":     {Stores{SnapshotDir: filepath.Join(t.TempDir(), "missing")}, folder(""), prod, "is not a folder"},
		"a prefix upwards":                 {plain, s3(etcdv1.S3Storage{Prefix: ".."}), prod, "storage.s3.prefix"},
		"an endpoint without a scheme":     {plain, s3(etcdv1.S3Storage{Endpoint: "127.0.0.1:1"}), prod, "storage.s3.endpoint"},
		"a CA that is not PEM":             {plain, s3(etcdv1.S3Storage{CABundle: "LS0t"}), prod, "storage.s3.caBundle"},
		"another namespace's Secret":       {plain, s3(etcdv1.S3Storage{CredentialsSecretName: "theirs"}), prod, "there is no Secret theirs"},
		"half a Secret":                    {plain, s3(etcdv1.S3Storage{CredentialsSecretName: "half"}), prod, "lacks the key " + secretAccessKeyKey},
		"own identity without the flag":    {plain, s3(etcdv1.S3Storage{}), prod, "--snapshot-own-identity"},
		"own identity for an endpoint":     {lending, s3(etcdv1.S3Storage{Endpoint: "https://127.0.0.1:1"}), prod, "is not sent"},
		"own identity for another's files": {lending, s3(etcdv1.S3Storage{}), client.ObjectKey{Namespace: "other", Name: "prod"}, "another namespace"},

		"GCS: own identity without the flag":      {plain, gcs(etcdv1.GCSStorage{}), prod, "--snapshot-own-identity"},
		"GCS: own identity for an endpoint":       {lending, gcs(etcdv1.GCSStorage{Endpoint: "https://127.0.0.1:1"}), prod, "is not sent to storage.gcs.endpoint"},
		"GCS: own identity for another's files":   {lending, gcs(etcdv1.GCSStorage{}), theirs, "another namespace"},
		"GCS: credentials that run a program":     {plain, gcs(etcdv1.GCSStorage{CredentialsSecretName: "external"}), prod, "is not the JSON key of a service account"},
		"GCS: a token service that is link-local": {plain, gcs(etcdv1.GCSStorage{CredentialsSecretName: "link-local"}), prod, "token_uri"},
		"Azure: own identity without the flag":    {plain, azure(etcdv1.AzureStorage{}), prod, "--snapshot-own-identity"},
		"Azure: own identity for an endpoint":     {lending, azure(etcdv1.AzureStorage{Endpoint: "https://127.0.0.1:1"}), prod, "is not sent to storage.azure.endpoint"},
		"Azure: own identity for another's files": {lending, azure(etcdv1.AzureStorage{}), theirs, "another namespace"},
		"Azure: a Secret for S3":                  {plain, azure(etcdv1.AzureStorage{CredentialsSecretName: "half"}), prod, "neither AZURE_STORAGE_KEY nor"},
		"Azure: a key that is not base64":         {plain, azure(etcdv1.AzureStorage{CredentialsSecretName: "garbled"}), prod, "is not in base64"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := c.stores.Open(t.Context(), "ns", c.storage, nil, c.of)
			NewWithT(t).Expect(err).To(unusable(c.words))
		})
	}
}

func TestANamespaceSeesOnlyItsOwnFolder(t *testing.T) {
	g, stores := NewWithT(t), Stores{SnapshotDir: t.TempDir()}
	open := func(namespace string) *snapshot.Archive {
		archive, err := stores.Open(t.Context(), namespace, folder("daily/"), nil, prod)
		g.Expect(err).NotTo(HaveOccurred())
		t.Cleanup(archive.Close)
		return archive
	}
	d, err := saveTo(t.Context(), open("ns"), "a")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(filepath.Join(stores.SnapshotDir, "ns/daily/ns/prod/20260301T000000.000Z_c1_a.db.zst")).To(BeARegularFile())
	g.Expect(open("ns").List(t.Context())).To(ConsistOf(d))
	g.Expect(open("other").List(t.Context())).To(BeEmpty())
}

func TestKeys(t *testing.T) {
	g := NewWithT(t)
	classic, err := age.GenerateX25519Identity()
	g.Expect(err).NotTo(HaveOccurred())
	hybrid, err := age.GenerateHybridIdentity()
	g.Expect(err).NotTo(HaveOccurred())
	stores := Stores{SnapshotDir: t.TempDir(), Reader: fake.NewClientBuilder().WithObjects(
		secret("ns", "classic", identityKey, "# created: today\n"+classic.String()+"\n"), secret("ns", "hybrid", identityKey, hybrid.String()),
		secret("ns", "garbled", identityKey, classic.String()+"X"),
	).Build()}
	public := []string{classic.Recipient().String()}

	for name, c := range map[string]struct {
		etcdv1.Encryption
		save, read string
	}{
		"identity":      {Encryption: etcdv1.Encryption{IdentitySecretName: "classic"}},
		"post-quantum":  {Encryption: etcdv1.Encryption{IdentitySecretName: "hybrid"}},
		"both":          {Encryption: etcdv1.Encryption{Recipients: public, IdentitySecretName: "classic"}},
		"kept-offline":  {Encryption: etcdv1.Encryption{Recipients: public, IdentitySecretName: "absent"}, read: "there is no Secret absent"},
		"wrong-key":     {Encryption: etcdv1.Encryption{Recipients: public, IdentitySecretName: "hybrid"}, read: "no key in"},
		"empty":         {save: "encryption has no key"},
		"garbled":       {Encryption: etcdv1.Encryption{IdentitySecretName: "garbled"}, save: "is not what age-keygen writes"},
		"private-given": {Encryption: etcdv1.Encryption{Recipients: []string{classic.String()}}, save: "encryption.recipients[0]"},
		"mixed":         {Encryption: etcdv1.Encryption{Recipients: append(public, hybrid.Recipient().String())}, save: "together"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			archive, err := stores.Open(t.Context(), "ns", folder(""), &c.Encryption, prod)
			g.Expect(err).NotTo(HaveOccurred())
			defer archive.Close()
			d, err := saveTo(t.Context(), archive, name)
			if c.save != "" {
				g.Expect(err).To(And(unusable(c.save), Not(MatchError(ContainSubstring("AGE-SECRET")))))
				return
			}
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(d.Encrypted).To(BeTrue())
			plain, err := archive.Read(t.Context(), d)
			if c.read != "" {
				g.Expect(err).To(unusable(c.read))
				return
			}
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(io.ReadAll(plain)).To(HavePrefix("data"))
			g.Expect(plain.Close()).To(Succeed())
		})
	}
}
