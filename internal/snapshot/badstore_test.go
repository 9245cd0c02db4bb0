package snapshot

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// The ways in which a store replies badly. Each takes the whole request first.

func emptyReply(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }

func truncatedReply(w http.ResponseWriter, r *http.Request) {
	emptyReply(w, r)
	w.Header().Set("Content-Length", "4096")
	_, _ = io.WriteString(w, "<Result><Name>")
}

func endlessReply(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		emptyReply(w, r)
		w.WriteHeader(status)
		_, err := io.WriteString(w, "<Result><Name>")
		for filler := bytes.Repeat([]byte("x"), 64<<10); err == nil; {
			_, err = w.Write(filler)
		}
	}
}

func tricklingReply(w http.ResponseWriter, r *http.Request) {
	emptyReply(w, r)
	trickle(w, r, strings.NewReader(strings.Repeat(" ", 1<<20)))
}

func trickle(w http.ResponseWriter, r *http.Request, body io.Reader) {
	for sleep(r.Context(), 20*time.Millisecond) == nil {
		_, _ = io.CopyN(w, body, 1)
		w.(http.Flusher).Flush()
	}
}

// withShortTimeouts waits for seconds where the product waits for minutes.
func (s testArchive) withShortTimeouts() testArchive {
	s.timeouts = timeouts{stall: 8 * time.Second, reconnect: time.Second}
	return s
}

func readsData(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Contains(r.URL.Path, plainSuffix)
}

// atOnce runs subtests that mostly wait, which t.Parallel would take two at a time.
func atOnce[C any](t *testing.T, cases map[string]C, test func(*testing.T, C)) {
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	running.Wait()
}

func TestNoBadReplyMakesABackup(t *testing.T) {
	t.Parallel()
	everything := func(*http.Request) bool { return true }
	uploads := func(r *http.Request) bool { return r.Method == http.MethodPut || r.Method == http.MethodPost }
	type fault struct {
		reply http.HandlerFunc
		to    func(*http.Request) bool
		words string
	}
	faults := map[string]fault{
		"empty to everything":     {emptyReply, everything, "its reply to a listing is empty"},
		"empty to uploads":        {emptyReply, uploads, "does not give back what it was sent|gives an upload no ID"},
		"truncated to everything": {truncatedReply, everything, "listing .*: the reply was cut short"},
		"truncated to uploads":    {truncatedReply, uploads, "writing .*: the reply was cut short"},
		"endless to everything":   {endlessReply(http.StatusOK), everything, "a reply has more than 2048 KiB"},
		"endless to uploads":      {endlessReply(http.StatusOK), uploads, "a reply has more than 64 KiB"},
		"endless errors":          {endlessReply(http.StatusForbidden), everything, "denies access"},
		"trickling to everything": {tricklingReply, everything, "listing .*: timed out"},
		"trickling to uploads":    {tricklingReply, uploads, "almost no data moved"},
	}
	b, old := newBucket(t), database(4096)
	direct := b.open(t, keyring{})
	good := direct.save(named("good", noon), old)
	before := direct.filesOnDisk()
	atOnce(t, map[string][]byte{"1 MB": database(1 << 20), "40 MB": database(40 << 20)}, func(t *testing.T, content []byte) {
		atOnce(t, faults, func(t *testing.T, f fault) {
			s := b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if f.to(r) {
					server = f.reply
				}
				server.ServeHTTP(w, r)
			}).open(t, keyring{})
			if strings.Contains(t.Name(), "trickling") {
				s = s.withShortTimeouts()
			}
			_, err := s.Save(s.ctx, named("bad", noon.Add(time.Hour)), sending(content, nil))
			s.Expect(err).To(MatchError(MatchRegexp(f.words)))
		})
	})
	direct.Expect(direct.filesOnDisk()).To(Equal(before))
	direct.expectWhole(good, old)
}

// replayed passes the server's reply on, with what send makes of its body.
func replayed(w http.ResponseWriter, r *http.Request, server http.Handler, send func(body []byte)) {
	reply := httptest.NewRecorder()
	server.ServeHTTP(reply, r)
	for name, values := range reply.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(reply.Code)
	send(reply.Body.Bytes())
}

func TestWhatCannotBeReadBackIsNoBackup(t *testing.T) {
	t.Parallel()
	type handler = func(http.ResponseWriter, *http.Request, http.Handler)
	type fault struct {
		to    func(*http.Request) bool
		reply handler
		words string
	}
	instead := func(reply http.HandlerFunc) handler {
		return func(w http.ResponseWriter, r *http.Request, _ http.Handler) { reply(w, r) }
	}
	flipped := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		replayed(w, r, server, func(body []byte) { body[len(body)/2] ^= 1; _, _ = w.Write(body) })
	}
	description := func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, descriptionSuffix) }
	b := newBucket(t)
	atOnce(t, map[string]fault{
		"empty":   {readsData, instead(emptyReply), "does not give back what it was sent"},
		"endless": {readsData, instead(endlessReply(http.StatusOK)), "does not give back what it was sent"},
		"flipped": {readsData, flipped, "its SHA-256 differs"},
		"truncated": {readsData, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			replayed(w, r, server, func(body []byte) { _, _ = w.Write(body[:1]) })
		}, "almost no data moved"},
		"trickling": {readsData, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			replayed(w, r, server, func(body []byte) { trickle(w, r, bytes.NewReader(body)) })
		}, "almost no data moved"},
		"description-dropped": {func(r *http.Request) bool { return writes(r, descriptionSuffix) }, instead(emptyReply), "does not list what it was sent"},
		"description-flipped": {func(r *http.Request) bool { return r.Method == http.MethodGet && description(r) }, flipped, ".json differs"},
	}, func(t *testing.T, f fault) {
		s := b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if f.to(r) {
				f.reply(w, r, server)
				return
			}
			server.ServeHTTP(w, r)
		}).open(t, keyring{}).withShortTimeouts()
		_, err := s.Save(s.ctx, named(filepath.Base(t.Name()), noon), sending(database(1<<20), nil))
		s.Expect(err).To(transient(f.words))
	})
	NewWithT(t).Expect(b.server.Keys(t.Context(), b.Bucket)).To(BeEmpty())
}

func TestAListingIsBoundedAndChecked(t *testing.T) {
	t.Parallel()
	page := func(contents string) string {
		return "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>more</NextContinuationToken>" + contents + "</ListBucketResult>"
	}
	const object = "<Contents><Key>ns/etcd/a</Key><LastModified>2026-03-01T12:00:00Z</LastModified></Contents>"
	b := newBucket(t)
	for name, c := range map[string]struct{ reply, words string }{
		"no LastModified": {page("<Contents><Key>ns/etcd/a</Key></Contents>"), "without LastModified"},
		"no token":        {"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", "does not say where it goes on"},
		"half a document": {"<ListBucketResult><IsTruncated>false</IsTruncated><Contents>", "cannot be decoded"},
		"endless objects": {page(strings.Repeat(object, 1000)), "more than 100000 objects"},
		"endless pages":   {page(""), "2000 pages"},
	} {
		t.Run(name, func(t *testing.T) {
			s := b.through(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { _, _ = io.WriteString(w, c.reply) }).open(t, keyring{})
			_, err := s.List(s.ctx)
			s.Expect(err).To(MatchError(ContainSubstring(c.words)))
		})
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	t.Parallel()
	var followed atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { followed.Store(true) }))
	defer elsewhere.Close()
	s := newBucket(t).through(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
	}).open(t, keyring{})
	_, err := s.List(s.ctx)
	s.Expect(err).To(unusable("another endpoint"))
	s.Expect(followed.Load()).To(BeFalse())
}

func TestADownloadResumesAtItsOffset(t *testing.T) {
	t.Parallel()
	const piece = 1 << 20
	b, keys, content := newBucket(t), newKeyring(t), database(3*piece+piece/2)
	d := b.open(t, keys).save(named("good", noon), content)
	atOnce(t, map[string]func(http.ResponseWriter, *http.Request, []byte){
		"broken":    func(http.ResponseWriter, *http.Request, []byte) {},
		"stalled":   func(_ http.ResponseWriter, r *http.Request, _ []byte) { <-r.Context().Done() },
		"trickling": func(w http.ResponseWriter, r *http.Request, rest []byte) { trickle(w, r, bytes.NewReader(rest)) },
	}, func(t *testing.T, then func(http.ResponseWriter, *http.Request, []byte)) {
		var resumed, fromTheStart atomic.Int32
		s := b.through(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.Header.Get("Range") == "" {
				fromTheStart.Add(1)
			} else {
				resumed.Add(1)
			}
			replayed(w, r, server, func(body []byte) {
				n, _ := w.Write(body[:min(piece, len(body))])
				if w.(http.Flusher).Flush(); n < len(body) {
					then(w, r, body[n:])
				}
			})
		}).open(t, keys).withShortTimeouts()
		s.expectWhole(d, content)
		s.Expect(resumed.Load()).To(BeNumerically(">=", 3))
		s.Expect(fromTheStart.Load()).To(BeNumerically("<", resumed.Load()))
	})
}

func TestAStoreThatIgnoresARangeIsNotTakenForDamage(t *testing.T) {
	t.Parallel()
	b := newBucket(t)
	direct := b.open(t, keyring{})
	d := direct.save(named("good", noon), database(1<<20))
	stored, err := os.ReadFile(filepath.Join(direct.dir, d.dataKey()))
	direct.Expect(err).NotTo(HaveOccurred())
	s := b.through(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Length", fmt.Sprint(len(stored)))
		_, _ = w.Write(stored[:len(stored)/2])
	}).open(t, keyring{})
	_, err = s.read(d)
	s.Expect(err).To(transient("does not send the range"))
}
