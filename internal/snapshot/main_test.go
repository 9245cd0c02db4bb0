package snapshot

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	. "github.com/onsi/gomega"
	"gocloud.dev/blob"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/loopback"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/s3"
)

var noon = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

// keyring encrypts to its own identities.
type keyring []*age.X25519Identity

func newKeyring(t *testing.T) keyring {
	identity, err := age.GenerateX25519Identity()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return keyring{identity}
}

func (k keyring) Recipients(context.Context) (all []age.Recipient, _ error) {
	for _, identity := range k {
		all = append(all, identity.Recipient())
	}
	return all, nil
}

func (k keyring) Identities(context.Context) (all []age.Identity, _ error) {
	for _, identity := range k {
		all = append(all, identity)
	}
	return all, nil
}

var testKey = []byte("thirty-two bytes that sign tests")

func (keyring) Keyring(context.Context) (Keyring, error) {
	return Keyring{Cluster: "ns/etcd", Sign: [][]byte{testKey}, Verify: [][]byte{testKey}, Places: "the test"}, nil
}

// database returns size bytes that do not compress, and their trailer.
func database(size int) []byte {
	content := make([]byte, size)
	rand.Read(content)
	sum := sha256.Sum256(content)
	return append(content, sum[:]...)
}

// sending ends with err, and cuts content so that the trailer is split between writes.
func sending(content []byte, err error) Source {
	return func(_ context.Context, w io.Writer) error {
		for _, piece := range [][]byte{content[:7], content[7 : len(content)-20], content[len(content)-20:]} {
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		return err
	}
}

func named(name string, takenAt time.Time) Description {
	return Description{Name: name, TakenAt: takenAt, ClusterID: "c1", Member: "member-a", Revision: 7, Version: "3.6.14"}
}

// testArchive is an archive and, unless it is an emulator's, the folder in which its objects are files.
type testArchive struct {
	*WithT
	*Archive
	ctx context.Context
	dir string
}

func inFolder(t *testing.T, keys Keys) testArchive {
	g, root := NewWithT(t), t.TempDir()
	archive, err := OpenFolder(root, "ns/etcd", 0, keys)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(archive.Close)
	return testArchive{g, archive, t.Context(), filepath.Join(root, "ns/etcd")}
}

type bucket struct {
	S3
	server *s3.Server
}

func newBucket(t *testing.T) bucket {
	g := NewWithT(t)
	addresses, err := loopback.Claim()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _ = addresses.Release() })
	server, err := s3.Start(t.Context(), "../../bin/tools", t.TempDir(), addresses.AddrPort(9000))
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(server.Kill)
	name, err := server.CreateBucket(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	return bucket{S3{Bucket: name, Region: s3.Region, Endpoint: server.Endpoint, PathStyle: true, Roots: server.Roots, Credentials: &server.Credentials}, server}
}

func (b bucket) open(t *testing.T, keys Keys) testArchive {
	g := NewWithT(t)
	archive, err := OpenS3(t.Context(), b.S3, "ns/etcd", keys)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(archive.Close)
	return testArchive{g, archive, t.Context(), b.server.Path(archive.url)}
}

// through puts a proxy before the server. The handler may pass a request on, or fail it.
func (b bucket) through(t *testing.T, handler func(w http.ResponseWriter, r *http.Request, server http.Handler)) bucket {
	to, err := url.Parse(b.Endpoint)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	forward := httputil.NewSingleHostReverseProxy(to)
	forward.Transport = b.server.Transport()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler(w, r, forward) }))
	t.Cleanup(proxy.Close)
	b.Endpoint = proxy.URL
	return b
}

// inEachStore runs the test on a folder, a real S3 server, and the emulators of GCS and Azure.
func inEachStore(t *testing.T, keys Keys, test func(testArchive)) {
	t.Run("folder", func(t *testing.T) { test(inFolder(t, keys)) })
	t.Run("s3", func(t *testing.T) { test(newBucket(t).open(t, keys)) })
	t.Run("gcs", func(t *testing.T) { test(openGCS(t, newGCSBucket(t), keys)) })
	t.Run("azure", func(t *testing.T) { test(openAzure(t, newContainer(t), keys)) })
}

func (s testArchive) save(d Description, content []byte) Description {
	d, err := s.Save(s.ctx, d, sending(content, nil))
	s.Expect(err).NotTo(HaveOccurred())
	return d
}

// read returns what was handed over, also after a failure.
func (s testArchive) read(d Description) ([]byte, error) {
	reader, err := s.Read(s.ctx, d)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()
	return io.ReadAll(reader)
}

func (s testArchive) expectWhole(d Description, content []byte) {
	read, err := s.read(d)
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(bytes.Equal(read, content)).To(BeTrue(), "the bytes of %s", d.Name)
}

func (s testArchive) names() (names []string) {
	all, err := s.List(s.ctx)
	s.Expect(err).NotTo(HaveOccurred())
	for _, d := range all {
		names = append(names, d.Name)
	}
	return names
}

func (s testArchive) filesOnDisk() (names []string) {
	if s.dir == "" {
		s.Expect(s.list(s.ctx, "", 0, func(o *blob.ListObject) { names = append(names, strings.TrimSuffix(o.Key, "/")) })).To(Succeed())
		return names
	}
	entries, err := os.ReadDir(s.dir)
	s.Expect(err).NotTo(HaveOccurred())
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (s testArchive) rewrite(key string, change func([]byte) []byte) {
	s.plant(key, change(s.stored(key)))
}

func (s testArchive) stored(key string) []byte {
	content, err := s.bucket.ReadAll(s.ctx, key)
	s.ExpectWithOffset(1, err).NotTo(HaveOccurred())
	return content
}

// plant writes an object as somebody else would.
func (s testArchive) plant(key string, content []byte) {
	s.ExpectWithOffset(1, s.store.put(s.ctx, s.bucket, key, bytes.NewReader(content))).To(Succeed())
}

func unusable(words string) OmegaMatcher {
	return And(MatchError(ErrUnusable), MatchError(ContainSubstring(words)))
}

func transient(words string) OmegaMatcher {
	return And(MatchError(ContainSubstring(words)), Not(MatchError(ErrUnusable)))
}

func writes(r *http.Request, suffix string) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, suffix)
}
