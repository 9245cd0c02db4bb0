package snapshot

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

func TestTimeGrowsWithTheDatabase(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Allowance(1 << 20)).To(BeNumerically("<", 6*time.Minute))
	g.Expect(Allowance(8 << 30)).To(BeNumerically(">", 2*time.Hour))
	g.Expect(Allowance(1 << 62)).To(Equal(Allowance(8 << 30)))
	g.Expect(3*defaultTimeouts.reconnect).To(BeNumerically("<", agent.SilenceTimeout), "a download has three tries before the agent gives up")
}

func TestATrickleIsGivenUpLikeAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := inFolder(t, keyring{}), time.Now()
		_, err := s.Save(s.ctx, named("a", noon), func(ctx context.Context, w io.Writer) error {
			for piece := range slices.Chunk(database(4<<20), 2<<10) {
				if _, err := w.Write(piece); err != nil || sleep(ctx, time.Second) != nil {
					return ctx.Err()
				}
			}
			return nil
		})
		s.Expect(err).To(transient("almost no data moved"))
		s.Expect(time.Since(began)).To(BeNumerically("<", 3*time.Minute))
	})
}

func TestASlowReceiverDoesNotEndADownload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inFolder(t, keyring{})
		d := s.save(named("a", noon), database(4<<20))
		plain, err := s.Read(s.ctx, d)
		s.Expect(err).NotTo(HaveOccurred())
		defer func() { _ = plain.Close() }()
		time.Sleep(time.Hour)
		s.Expect(io.Copy(io.Discard, plain)).To(Equal(d.Size))
	})
}

func TestANamespacesFolderHasAQuota(t *testing.T) {
	g, root := NewWithT(t), t.TempDir()
	save := func(path, name string) error {
		archive, err := OpenFolder(root, path, 100<<10, keyring{})
		g.Expect(err).NotTo(HaveOccurred())
		defer archive.Close()
		_, err = archive.Save(t.Context(), named(name, noon), sending(database(60<<10), nil))
		return err
	}
	g.Expect(save("ns/a", "first")).To(Succeed())
	g.Expect(save("ns/b", "second")).To(unusable("--snapshot-dir-quota"))
	g.Expect(filepath.Glob(filepath.Join(root, "ns/b/*"))).To(BeEmpty())
	g.Expect(save("other/a", "third")).To(Succeed())
}

func TestTheManagersOwnSettingsAreKept(t *testing.T) {
	b, dir := newBucket(t), t.TempDir()
	bundle := filepath.Join(dir, "ca.pem")
	NewWithT(t).Expect(os.WriteFile(bundle, []byte(b.server.CABundle), 0o600)).To(Succeed())
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": b.Credentials.AccessKeyID, "AWS_SECRET_ACCESS_KEY": b.Credentials.SecretAccessKey, "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": filepath.Join(dir, "none"), "AWS_SHARED_CREDENTIALS_FILE": filepath.Join(dir, "none"),
		"AWS_CA_BUNDLE": bundle, "AWS_REQUEST_CHECKSUM_CALCULATION": "",
	} {
		t.Setenv(name, value)
	}
	own := func(t *testing.T, b bucket) testArchive {
		t.Setenv("AWS_ENDPOINT_URL_S3", b.Endpoint)
		b.Endpoint, b.Roots, b.Credentials = "", nil, nil
		return b.open(t, keyring{})
	}
	t.Run("AWS_CA_BUNDLE", func(t *testing.T) { own(t, b).save(named("trusted", noon), database(4096)) })

	for name, c := range map[string]struct {
		open            func(*testing.T, bucket) testArchive
		setting, header string
	}{
		"endpoint":         {func(t *testing.T, b bucket) testArchive { return b.open(t, keyring{}) }, "", "Content-Md5"},
		"own-endpoint":     {own, "", "Content-Md5"},
		"checksums-wanted": {own, "when_supported", "X-Amz-Checksum-Crc32"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("AWS_REQUEST_CHECKSUM_CALCULATION", c.setting)
			var (
				mu   sync.Mutex
				sent [][]string
			)
			s := c.open(t, b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if r.Method == http.MethodPut {
					mu.Lock()
					sent = append(sent, slices.DeleteFunc([]string{"Content-Md5", "X-Amz-Checksum-Crc32"}, func(h string) bool { return r.Header.Get(h) == "" }))
					mu.Unlock()
				}
				server.ServeHTTP(w, r)
			}))
			s.save(named(name, noon), database(partSize))
			s.Expect(sent).To(And(HaveLen(3), HaveEach(ConsistOf(c.header))), "two parts and the description")
		})
	}
}
