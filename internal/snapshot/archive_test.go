package snapshot

import (
	"bytes"
	"context"
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/klauspost/compress/zstd"
	. "github.com/onsi/gomega"
	"github.com/pkg/errors"
)

const severalParts = 3 * partSize

func TestWhatIsSavedIsReadBack(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string]keyring{"plain": nil, "encrypted": newKeyring(t)} {
		t.Run(name, func(t *testing.T) {
			inEachStore(t, keys, func(s testArchive) {
				s.Expect(s.names()).To(BeEmpty())
				large, small := database(severalParts), database(4096)
				first := s.save(named("daily.json", noon), large)
				second := s.save(named("daily.json", noon.Add(time.Millisecond)), small)
				longest := s.save(named(strings.Repeat("n", MaxNameLength), noon.Add(-time.Hour)), small)
				s.Expect(s.List(s.ctx)).To(Equal([]Description{second, first, longest}))
				s.Expect(first.Size).To(BeEquivalentTo(len(large)))
				s.expectWhole(first, large)
				s.expectWhole(second, small)

				s.Expect(bytes.Contains(s.stored(second.dataKey()), small[100:200])).To(Equal(keys == nil), "whether the data can be read in storage")

				_, err := s.Save(s.ctx, named("daily.json", noon), sending(small, nil))
				s.Expect(err).To(MatchError(ContainSubstring("has the same name")))
				s.expectWhole(first, large)

				unread, err := s.Read(s.ctx, first)
				s.Expect(err).NotTo(HaveOccurred())
				s.Expect(unread.Close()).To(Succeed())
			})
		})
	}
}

func TestABadSourceLeavesNothing(t *testing.T) {
	t.Parallel()
	inEachStore(t, keyring{}, func(s testArchive) {
		s.save(named("good", noon), database(4096))
		before, content := s.filesOnDisk(), database(severalParts)
		flipped := bytes.Clone(content)
		flipped[partSize] ^= 1
		for _, bad := range []struct {
			source Source
			words  string
		}{
			{sending(flipped, nil), "SHA-256 trailer"},
			{sending(content[:2*partSize], nil), "SHA-256 trailer"},
			{sending(content[:2*partSize], errors.New("the member went away")), "the member went away"},
		} {
			_, err := s.Save(s.ctx, named("bad", noon.Add(time.Hour)), bad.source)
			s.Expect(err).To(transient(bad.words))
			s.Expect(s.filesOnDisk()).To(Equal(before))
		}
	})
}

func TestAStallEndsATransferAndSlownessDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, content := inFolder(t, keyring{}), database(4<<20)
		slow := func(ctx context.Context, w io.Writer) error {
			for piece := range slices.Chunk(content, 1<<20) {
				time.Sleep(defaultTimeouts.stall / 2)
				if _, err := w.Write(piece); err != nil {
					return err
				}
			}
			return ctx.Err()
		}
		_, err := s.Save(s.ctx, named("slow", noon), slow)
		s.Expect(err).NotTo(HaveOccurred())
		_, err = s.Save(s.ctx, named("stalled", noon), func(ctx context.Context, _ io.Writer) error { <-ctx.Done(); return ctx.Err() })
		s.Expect(err).To(transient("no data moved"))
		s.Expect(s.filesOnDisk()).To(HaveLen(2))
	})
}

func TestAListingThatLagsCostsNoSnapshot(t *testing.T) {
	t.Parallel()
	b, content := newBucket(t), database(4096)
	direct := b.open(t, keyring{})
	older, newest := direct.save(named("older", noon), content), direct.save(named("newest", noon.Add(time.Hour)), content)
	s := b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		reply := httptest.NewRecorder()
		server.ServeHTTP(reply, r)
		w.WriteHeader(reply.Code)
		_, _ = w.Write(regexp.MustCompile(`<Key>[^<]*_older\.json</Key>`).ReplaceAll(reply.Body.Bytes(), []byte("<Key>ns/etcd/other</Key>")))
	}).open(t, keyring{})
	s.Expect(s.names()).To(ConsistOf("newest"))
	s.Expect(s.Prune(s.ctx, newest, Retention{Count: 5})).To(Succeed())
	direct.expectWhole(older, content)
}

func TestAStoreThatFailsLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, fails := range map[string]func(*http.Request) bool{
		"in mid-upload":      func(r *http.Request) bool { return r.URL.Query().Get("partNumber") == "2" },
		"at the description": func(r *http.Request) bool { return writes(r, descriptionSuffix) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, old := newBucket(t), database(4096)
			good := b.open(t, keyring{}).save(named("good", noon), old)
			// The write reaches the server, and only its reply is lost.
			s := b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if fails(r) {
					server.ServeHTTP(httptest.NewRecorder(), r)
					w.WriteHeader(http.StatusServiceUnavailable)
					return
				}
				server.ServeHTTP(w, r)
			}).open(t, keyring{})
			before := s.filesOnDisk()

			_, err := s.Save(s.ctx, named("bad", noon.Add(time.Hour)), sending(database(2*severalParts), nil))
			s.Expect(err).To(transient("the store answers 503"))
			s.Expect(s.filesOnDisk()).To(Equal(before))
			s.Expect(b.server.Client.ListMultipartUploads(s.ctx, &awss3.ListMultipartUploadsInput{Bucket: &b.Bucket})).To(HaveField("Uploads", BeEmpty()))
			s.expectWhole(good, old)
		})
	}
}

func TestABrokenDownloadIsNotDamage(t *testing.T) {
	t.Parallel()
	b, keys := newBucket(t), newKeyring(t)
	d := b.open(t, keys).save(named("good", noon), database(1<<20))
	s := b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		reply := httptest.NewRecorder()
		server.ServeHTTP(reply, r)
		w.Header().Set("Content-Length", reply.Header().Get("Content-Length"))
		_, _ = io.CopyN(w, reply.Body, d.StoredSize/2)
	}).open(t, keys)
	_, err := s.read(d)
	s.Expect(err).To(transient("reading s3://"))
}

func TestWrongSettingsNameTheirField(t *testing.T) {
	t.Parallel()
	good := newBucket(t)
	for field, spoil := range map[string]func(*S3){
		"(SignatureDoesNotMatch): correct the Secret": func(b *S3) {
			b.Credentials = &aws.Credentials{AccessKeyID: b.Credentials.AccessKeyID, SecretAccessKey: "wrong"}
		},
		"the store refuses the credentials": func(b *S3) { b.Credentials = &aws.Credentials{AccessKeyID: "wrong", SecretAccessKey: "wrong"} },
		"storage.s3.bucket":                 func(b *S3) { b.Bucket = "missing" },
		"storage.s3.region":                 func(b *S3) { b.Region = "eu-north-1" },
		"storage.s3.caBundle":               func(b *S3) { b.Roots = x509.NewCertPool() },
	} {
		t.Run(field, func(t *testing.T) {
			t.Parallel()
			b := good
			spoil(&b.S3)
			s := b.open(t, keyring{})
			_, err := s.Save(s.ctx, named("a", noon), sending(database(4096), nil))
			s.Expect(err).To(unusable(field))
			s.Expect(err.Error()).NotTo(ContainSubstring(b.Credentials.AccessKeyID))
			_, err = s.Read(s.ctx, named("a", noon))
			s.Expect(err).To(unusable(field))
		})
	}
}

func TestDamageIsFoundBeforeTheLastBytes(t *testing.T) {
	t.Parallel()
	for name, keys := range map[string]keyring{"plain": nil, "encrypted": newKeyring(t)} {
		t.Run(name, func(t *testing.T) {
			inEachStore(t, keys, func(s testArchive) {
				flip := func(at func(size int) int) func([]byte) []byte {
					return func(b []byte) []byte { b[at(len(b))] ^= 1; return b }
				}
				for name, damage := range map[string]func([]byte) []byte{
					"truncated":  func(b []byte) []byte { return b[:len(b)-1] },
					"extended":   func(b []byte) []byte { return append(b, 0) },
					"first-bit":  flip(func(int) int { return 0 }),
					"middle-bit": flip(func(size int) int { return size / 2 }),
					"last-bit":   flip(func(size int) int { return size - 1 }),
				} {
					d := s.save(named(name, noon), database(1<<20))
					s.rewrite(d.dataKey(), damage)
					read, err := s.read(d)
					s.Expect(err).To(unusable("is damaged"), name)
					s.Expect(len(read)).To(BeNumerically("<", d.Size), name)
				}

				d := s.save(named("gone", noon), database(4096))
				s.Expect(s.bucket.Delete(s.ctx, d.dataKey())).To(Succeed())
				_, err := s.read(d)
				s.Expect(err).To(unusable("is gone"))
			})
		})
	}
}

func TestValidCompressionOfTheWrongBytesIsRefused(t *testing.T) {
	t.Parallel()
	s, content := inFolder(t, keyring{}), database(4096)
	d := s.save(named("a", noon), content)
	flipped := bytes.Clone(content)
	flipped[0] ^= 1
	for words, other := range map[string][]byte{"SHA-256 trailer": flipped, "not the snapshot": database(4096), "does not hold": database(8192)} {
		stored := zstd.EncodeTo(nil, other)
		s.rewrite(d.dataKey(), func([]byte) []byte { return stored })
		d.StoredSize = int64(len(stored))
		read, err := s.read(d)
		s.Expect(err).To(unusable(words))
		s.Expect(len(read)).To(BeNumerically("<", d.Size))
	}
}

func TestOnlyTheRightKeyDecrypts(t *testing.T) {
	t.Parallel()
	right, content := newKeyring(t), database(4096)
	s := inFolder(t, right)
	d := s.save(named("a", noon), content)
	for words, keys := range map[string]keyring{"is encrypted": nil, "no key in encryption.identitySecretName decrypts": newKeyring(t)} {
		s.keys = keys
		_, err := s.read(d)
		s.Expect(err).To(unusable(words))
	}
	s.keys = append(newKeyring(t), right...)
	s.expectWhole(d, content)
}

func TestAnUnreadableDescriptionStaysTheLatest(t *testing.T) {
	t.Parallel()
	s := inFolder(t, keyring{})
	s.save(named("older", noon), database(4096))
	d := s.save(named("newer", noon.Add(time.Hour)), database(4096))
	for text, words := range map[string]string{`{"format": 1, "na`: "is damaged", `{"format": 2}`: "run the release that wrote it"} {
		s.rewrite(d.ID()+descriptionSuffix, func([]byte) []byte { return []byte(text) })
		all, err := s.List(s.ctx)
		s.Expect(err).NotTo(HaveOccurred())
		s.Expect(all).To(HaveExactElements(HaveField("Name", "newer"), HaveField("Name", "older")))
		_, err = s.read(all[0])
		s.Expect(err).To(unusable(words))
	}
}

func TestRetention(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	inEachStore(t, keyring{}, func(s testArchive) {
		content := database(4096)
		earlierLife := named("earlier-life", noon.Add(-100*day))
		earlierLife.ClusterID = "c0"
		earlierLife = s.save(earlierLife, content)
		var newest Description
		for i, name := range []string{"a", "b", "c", "d", "e"} {
			newest = s.save(named(name, noon.Add(time.Duration(i)*day)), content)
		}
		interrupted := named("interrupted", noon.Add(3*day+time.Hour)).dataKey()
		others := []string{"notes.txt", "nested/" + named("nested", noon).ID() + descriptionSuffix}
		neighbour := filepath.Join(s.dir, "../etcd-2", named("neighbour", noon).dataKey())
		if s.dir != "" {
			s.Expect(os.MkdirAll(filepath.Dir(neighbour), 0o700)).To(Succeed())
			s.Expect(os.WriteFile(neighbour, []byte("x"), 0o600)).To(Succeed())
		}
		for _, key := range append(others, interrupted, interrupted+".18a2f.tmp") {
			s.plant(key, []byte("x"))
		}

		for _, step := range []struct {
			keep Retention
			left string
		}{
			{Retention{}, "e d c b a"},
			{Retention{Count: 4}, "e d c b"},
			{Retention{Count: 4, MaxAge: 2 * day}, "e d c"},
			{Retention{Count: 2, MaxAge: 2 * day}, "e d"},
			{Retention{MaxAge: time.Second}, "e"},
		} {
			s.Expect(s.Prune(s.ctx, newest, step.keep)).To(Succeed())
			s.Expect(s.names()).To(Equal(append(strings.Fields(step.left), "earlier-life")), "%+v", step.keep)
			s.Expect(s.filesOnDisk()).To(HaveLen(2*len(s.names())+2), "two files for each, notes.txt and nested")
		}
		s.expectWhole(newest, content)
		s.expectWhole(earlierLife, content)
		for _, key := range others {
			s.Expect(s.stored(key)).To(BeEquivalentTo("x"))
		}
		if s.dir != "" {
			s.Expect(neighbour).To(BeARegularFile())
		}
	})
}
