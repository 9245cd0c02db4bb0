package snapshot

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/emulator"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/loopback"
)

// All tests share one of each emulator, because Azurite takes seconds to start.
var (
	sharedGCS   = shared(emulator.StartGCS)
	sharedAzure = shared(emulator.StartAzure)

	endings sync.Map
)

func shared[T interface{ Close() }](start func(ctx context.Context, tools, dir, address string) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (server T, err error) {
		addresses, err := loopback.Claim()
		if err != nil {
			return server, err
		}
		tools, _ := filepath.Abs("../../bin/tools")
		dir, err := os.MkdirTemp("", "emulator-")
		if err == nil {
			server, err = start(context.Background(), tools, dir, addresses.AddrPort(9000))
		}
		if err == nil {
			endings.Store(dir, func() {
				server.Close()
				_, _ = addresses.Release(), os.RemoveAll(dir)
			})
		}
		return server, err
	})
}

func TestMain(m *testing.M) {
	m.Run()
	for _, end := range endings.Range {
		end.(func())()
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		return value
	}
}

func newGCSBucket(t *testing.T) GCS {
	server := must(sharedGCS())(t)
	return GCS{Bucket: must(server.CreateBucket(t.Context()))(t), Endpoint: server.Endpoint, Account: must(ParseServiceAccount(server.KeyFile))(t)}
}

func newContainer(t *testing.T) Azure {
	server := must(sharedAzure())(t)
	return Azure{Account: server.Account, Container: must(server.CreateBucket(t.Context()))(t), Endpoint: server.Endpoint, Key: server.Key}
}

func inEmulator(t *testing.T, archive *Archive) testArchive {
	t.Cleanup(archive.Close)
	return testArchive{WithT: NewWithT(t), Archive: archive, ctx: t.Context()}
}

func openGCS(t *testing.T, at GCS, keys Keys) testArchive {
	return inEmulator(t, must(OpenGCS(t.Context(), at, "ns/etcd", keys))(t))
}

func openAzure(t *testing.T, at Azure, keys Keys) testArchive {
	return inEmulator(t, must(OpenAzure(t.Context(), at, "ns/etcd", keys))(t))
}

type proxyHandler func(w http.ResponseWriter, r *http.Request, server http.Handler)

// before returns the endpoint of a proxy.
func before(t *testing.T, endpoint string, handler proxyHandler) string {
	to := must(url.Parse(endpoint))(t)
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: to.Scheme, Host: to.Host})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler(w, r, forward) }))
	t.Cleanup(proxy.Close)
	return proxy.URL + to.Path
}

// behindProxies runs the test on both emulators.
func behindProxies(t *testing.T, handler proxyHandler, test func(testArchive)) {
	t.Run("gcs", func(t *testing.T) {
		at := newGCSBucket(t)
		at.Endpoint = before(t, at.Endpoint, handler)
		test(openGCS(t, at, keyring{}))
	})
	t.Run("azure", func(t *testing.T) {
		at := newContainer(t)
		at.Endpoint = before(t, at.Endpoint, handler)
		test(openAzure(t, at, keyring{}))
	})
}

func TestWrongSettingsForGCSAndAzureAreNamed(t *testing.T) {
	t.Parallel()
	save := func(s testArchive) error {
		_, err := s.Save(s.ctx, named("a", noon), sending(database(4096), nil))
		return err
	}
	g, bucket, container := NewWithT(t), newGCSBucket(t), newContainer(t)
	absent := bucket
	absent.Bucket = "absent"
	g.Expect(save(openGCS(t, absent, keyring{}))).To(unusable("correct storage.gcs.bucket"))
	bucket.Account.TokenURL = before(t, bucket.Endpoint, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
	})
	g.Expect(save(openGCS(t, bucket, keyring{}))).To(unusable("correct the Secret in storage.gcs.credentialsSecretName"))

	other := container
	other.Container = "absent"
	g.Expect(save(openAzure(t, other, keyring{}))).To(unusable("correct storage.azure.container"))
	other, other.Key = container, "d3Jvbmc="
	g.Expect(save(openAzure(t, other, keyring{}))).To(unusable("credentials"))

	signed := func(permissions string) Azure {
		values := sas.BlobSignatureValues{ContainerName: container.Container, Permissions: permissions, ExpiryTime: time.Now().Add(time.Hour)}
		with, token := container, must(values.SignWithSharedKey(must(azblob.NewSharedKeyCredential(container.Account, container.Key))(t)))(t)
		with.Key, with.SASToken = "", token.Encode()
		return with
	}
	g.Expect(save(openAzure(t, signed("rl"), keyring{}))).To(And(unusable("denies access"), Not(MatchError(ContainSubstring("sig=")))))
	g.Expect(save(openAzure(t, signed("rcwdl"), keyring{}))).To(Succeed())
}

func TestABadReplyOfGCSOrAzureIsAnError(t *testing.T) {
	t.Parallel()
	for name, reply := range map[string]func(http.ResponseWriter){
		"empty":    func(http.ResponseWriter) {},
		"redirect": func(w http.ResponseWriter) { w.Header().Set("Location", "/elsewhere"); w.WriteHeader(http.StatusFound) },
		"hollow": func(w http.ResponseWriter) {
			fmt.Fprint(w, `<EnumerationResults><Blobs><Blob><Name>x</Name></Blob></Blobs></EnumerationResults>`)
		},
		"endless": func(w http.ResponseWriter) {
			for err := error(nil); err == nil; {
				_, err = w.Write([]byte(strings.Repeat(" ", 1<<16)))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			behindProxies(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
				if r.URL.Path == "/elsewhere" {
					t.Error("a redirect was followed")
				}
				reply(w)
			}, func(s testArchive) {
				_, err := s.Save(s.ctx, named("a", noon), sending(database(4096), nil))
				s.Expect(err).To(HaveOccurred())
			})
		})
	}
}

// expectRetention stores three snapshots with changes between them, and keeps one.
func expectRetention(s testArchive, left ...string) {
	r := newRecording(s, "c1", noon)
	var newest Description
	for _, name := range []string{"a", "b", "c"} {
		newest = r.snapshot(name, Continuous)
		r.segment(2)
	}
	s.Expect(s.Prune(s.ctx, newest, Retention{Count: 1})).To(Succeed())
	s.Expect(s.names()).To(ConsistOf(left))
	for _, name := range left {
		s.Expect(s.revisions(Target{Name: name})).To(BeEmpty(), "it can be read")
	}
	s.Expect(s.revisions(Target{})).To(HaveLen(2))
}

// Neither emulator enforces a lock, so a proxy answers as the services' manuals say that they do.
func TestRetentionLeavesWhatGCSOrAzureHasLocked(t *testing.T) {
	t.Parallel()
	var refused atomic.Int32
	behindProxies(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if locked := strings.HasSuffix(r.URL.Path, "_b.json") || strings.HasSuffix(r.URL.Path, segmentSuffix); r.Method != http.MethodDelete || !locked {
			server.ServeHTTP(w, r)
			return
		}
		refused.Add(1)
		if w.Header().Set("X-Ms-Error-Code", "BlobImmutableDueToPolicy"); r.Header.Get("X-Ms-Version") != "" {
			w.WriteHeader(http.StatusConflict)
			return
		}
		http.Error(w, `{"error": {"code": 403, "errors": [{"reason": "retentionPolicyNotMet"}]}}`, http.StatusForbidden)
	}, func(s testArchive) {
		expectRetention(s, "b", "c")
		s.Expect(refused.Swap(0)).To(BeNumerically(">", 1))
	})
}

func TestAnS3BucketWithObjectLockWorks(t *testing.T) {
	t.Parallel()
	b := newBucket(t)
	b.Bucket = "locked"
	must(b.server.Client.CreateBucket(t.Context(), &awss3.CreateBucketInput{Bucket: &b.Bucket, ObjectLockEnabledForBucket: aws.Bool(true)}))(t)
	must(b.server.Client.PutObjectLockConfiguration(t.Context(), &awss3.PutObjectLockConfigurationInput{Bucket: &b.Bucket, ObjectLockConfiguration: &types.ObjectLockConfiguration{
		ObjectLockEnabled: types.ObjectLockEnabledEnabled,
		Rule:              &types.ObjectLockRule{DefaultRetention: &types.DefaultRetention{Mode: types.ObjectLockRetentionModeCompliance, Days: aws.Int32(1)}},
	}}))(t)
	s := b.open(t, keyring{})
	expectRetention(s, "c")
	versions := must(b.server.Client.ListObjectVersions(t.Context(), &awss3.ListObjectVersionsInput{Bucket: &b.Bucket}))(t)
	s.Expect(versions.Versions).To(ContainElement(HaveField("Key", HaveValue(HaveSuffix("_a.db.zst")))), "the lock has kept the data")
}
