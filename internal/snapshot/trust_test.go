package snapshot

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func hour(n int) time.Time { return noon.Add(time.Duration(n) * time.Hour) }

func purposed(name string, takenAt time.Time, purpose Purpose) Description {
	d := named(name, takenAt)
	d.Purpose = purpose
	return d
}

// as is the same storage, for a writer with other keys.
func (s testArchive) as(keyring Keyring) testArchive {
	other := *s.Archive
	other.loaded, s.Archive = &keyring, &other
	return s
}

// unsigned writes as the first release did, and as anyone with the right to write can.
func (s testArchive) unsigned() testArchive { return s.as(Keyring{}) }

func (s testArchive) signedBy(key []byte, cluster string) testArchive {
	return s.as(Keyring{Cluster: cluster, Sign: [][]byte{key}, Verify: [][]byte{key}})
}

func (s testArchive) replace(d Description, old, with string) {
	s.rewrite(d.ID()+descriptionSuffix, func(text []byte) []byte {
		s.Expect(string(text)).To(ContainSubstring(old))
		return bytes.Replace(text, []byte(old), []byte(with), 1)
	})
}

func (s testArchive) refusal(name string, caution Caution) error {
	_, err := s.Choose(s.ctx, name, caution)
	return err
}

func chosen(name string, trust Trust) OmegaMatcher {
	return And(HaveField("Name", name), HaveField("Trust", trust))
}

func TestAChangedDescriptionIsRefused(t *testing.T) {
	t.Parallel()
	for old, with := range map[string]string{
		`"revision": 7`: `"revision": 8`, `"trailer": "`: `"trailer": "0`, `"manual"`: `"pre-restore"`, `"ns/etcd"`: `"ns/other"`,
		`"format": 1,`: `"format": 1, "disputed": true,`, `"encrypted": false,`: `"encrypted": false, "Revision": 8,`, `"hmacSHA256": "`: `"hmacSHA256": "0`,
	} {
		s := inFolder(t, keyring{})
		older := s.save(named("older", noon), database(4096))
		s.replace(s.save(named("newer", hour(1)), database(4096)), old, with)
		for _, caution := range []Caution{AuthenticOrOlder, OnlyAuthentic, AllowUnauthenticated} {
			s.Expect(s.refusal("", caution)).To(And(unusable("does not match its signature"), unusable(older.ID())), with)
		}
	}
}

func TestASignatureIsForOneClusterNameAndTime(t *testing.T) {
	t.Parallel()
	s := inFolder(t, keyring{})
	d := s.save(named("a", noon), database(4096))
	for _, other := range []Description{named("b", noon), named("a", hour(1))} {
		s.Expect(os.Link(filepath.Join(s.dir, d.ID()+descriptionSuffix), filepath.Join(s.dir, other.ID()+descriptionSuffix))).To(Succeed())
		s.Expect(s.refusal(other.ID(), AllowUnauthenticated)).To(unusable("is damaged"))
	}
	s.signedBy(testKey, "ns/other").save(named("neighbour", hour(2)), database(4096))
	s.Expect(s.refusal("", AuthenticOrOlder)).To(unusable(`it is of "ns/other"`))
}

func TestAPlantedSnapshotIsNotRestoredUnnoticed(t *testing.T) {
	t.Parallel()
	s, content := inFolder(t, keyring{}), database(4096)
	old := s.unsigned().save(named("old", noon), content)
	s.Expect(s.Choose(s.ctx, "", AuthenticOrOlder)).To(chosen("old", Unsigned))

	good := s.save(named("good", hour(1)), content)
	s.Expect(s.Choose(s.ctx, "", OnlyAuthentic)).To(chosen("good", Authentic))
	s.Expect(s.Choose(s.ctx, "old", AuthenticOrOlder)).To(chosen("old", Unsigned))
	s.Expect(s.refusal("old", OnlyAuthentic)).To(unusable("was authentic when the restore began"))
	s.expectWhole(old, content)

	planted := named("good", hour(2))
	planted.Revision = 1 << 50
	s.unsigned().save(planted, database(4096))
	for _, name := range []string{"", "good"} {
		s.Expect(s.refusal(name, AuthenticOrOlder)).To(And(unusable("may have been planted"), unusable(good.ID())))
	}
	s.Expect(s.Choose(s.ctx, "", AllowUnauthenticated)).To(chosen("good", Unsigned))
	for _, id := range []string{good.ID(), old.ID()} {
		s.Expect(s.Choose(s.ctx, id, AuthenticOrOlder)).To(HaveField("Highest", good.Revision), "the planted revision does not count")
	}

	s.signedBy([]byte("lost"), "ns/etcd").save(named("orphan", hour(3)), content)
	s.Expect(s.refusal("", AuthenticOrOlder)).To(And(unusable("no key in the test has signed it"), unusable("allowUnauthenticated")))
	s.Expect(s.Choose(s.ctx, "", AllowUnauthenticated)).To(chosen("orphan", Unverified))
}

func TestPreRestoreAndDisputedSnapshotsAreRestoredOnlyByName(t *testing.T) {
	t.Parallel()
	s, disputed := inFolder(t, keyring{}), named("disputed", hour(2))
	disputed.Disputed, disputed.Revision = true, 9
	s.save(purposed("saved", hour(1), PreRestore), database(4096))
	s.save(disputed, database(4096))
	s.Expect(s.refusal("", AllowUnauthenticated)).To(unusable("restored by name"))
	s.save(named("good", noon), database(4096))
	s.Expect(s.Choose(s.ctx, "", AuthenticOrOlder)).To(And(chosen("good", Authentic), HaveField("Highest", disputed.Revision)))
	for _, name := range []string{"saved", "disputed"} {
		s.Expect(s.Choose(s.ctx, name, AuthenticOrOlder)).To(chosen(name, Authentic))
	}

	hidden := s.save(named("hidden", hour(3)), database(4096))
	s.replace(hidden, `"manual"`, `"pre-restore"`)
	s.replace(hidden, `"signatures"`, `"other"`)
	s.Expect(s.refusal("", AuthenticOrOlder)).To(unusable("hidden cannot be used"), "taking a signature off does not choose an older one")
}

func TestRetentionCountsEachPurposeApart(t *testing.T) {
	t.Parallel()
	s, content, hours := inFolder(t, keyring{}), database(4096), 0
	store := func(name string, purpose Purpose, version string) {
		hours++
		d := purposed(name, hour(hours), purpose)
		d.Version = version
		s.Expect(s.Prune(s.ctx, s.save(d, content), Retention{Count: 2})).To(Succeed())
	}
	first := []string{"etcd-20260228-0100", "etcd-before-3-6-8e9e05-2", "by-hand"}
	for i, name := range first {
		s.unsigned().save(named(name, hour(-1-i)), content)
	}
	store("scheduled-1", Scheduled, "3.5.25")
	store("from-3.5", PreUpgrade, "3.5.25")
	for _, purpose := range []Purpose{Manual, PreRestore} {
		for i := range 3 {
			store(fmt.Sprint(purpose, "-", i), purpose, "3.6.14")
		}
	}
	s.Expect(s.names()).To(ConsistOf("scheduled-1", "from-3.5", "manual-1", "manual-2", "pre-restore-1", "pre-restore-2", first[0], first[1]))
	store("scheduled-2", Scheduled, "3.6.14")
	for i := range 3 {
		store(fmt.Sprint("from-3.6-", i), PreUpgrade, "3.6.14")
	}
	s.Expect(s.names()).To(ConsistOf("scheduled-1", "scheduled-2", "from-3.5", "from-3.6-1", "from-3.6-2", "manual-1", "manual-2", "pre-restore-1", "pre-restore-2"))
}

func TestOnlyWholeAuthenticSnapshotsEvictOthers(t *testing.T) {
	t.Parallel()
	s, content := inFolder(t, keyring{}), database(4096)
	good := s.save(named("good", noon), content)
	s.unsigned().save(named("planted", hour(1)), content)
	s.signedBy([]byte("other"), "ns/etcd").save(named("foreign", hour(2)), content)
	s.replace(s.save(named("forged", hour(3)), content), `"revision": 7`, `"revision": 8`)
	s.Expect(os.Remove(filepath.Join(s.dir, s.save(named("hollow", hour(4)), content).dataKey()))).To(Succeed())
	s.Expect(s.Prune(s.ctx, s.save(named("newest", hour(5)), content), Retention{Count: 2})).To(Succeed())
	s.expectWhole(good, content)
}

func TestJqAndOpensslAloneCheckASignature(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"jq", "openssl"} {
		_, err := exec.LookPath(program)
		prerequisite.Require(t, err)
	}
	s := inFolder(t, keyring{})
	file := filepath.Join(s.dir, s.save(named("a", noon), database(4096)).ID()+descriptionSuffix)
	sum, err := exec.Command("sh", "-ec", `jq -jcS 'del(.signatures)' "$1" | openssl dgst -sha256 -hmac "$2" -r`, "sh", file, string(testKey)).Output()
	s.Expect(err).NotTo(HaveOccurred())
	s.Expect(os.ReadFile(file)).To(ContainSubstring(`"hmacSHA256": %q`, strings.Fields(string(sum))[0]))
}

// fixed is the same in every process of a fuzzing run.
func fixed(t testing.TB) (d Description, content, description, data []byte) {
	g, root := NewWithT(t), t.TempDir()
	content = bytes.Repeat([]byte("a page of etcd "), 40)
	sum := sha256.Sum256(content)
	content = append(content, sum[:]...)
	archive, err := OpenFolder(root, "ns", 0, keyring{})
	g.Expect(err).NotTo(HaveOccurred())
	defer archive.Close()
	d, err = archive.Save(t.Context(), named("a", noon), sending(content, nil))
	g.Expect(err).NotTo(HaveOccurred())
	description, err = os.ReadFile(filepath.Join(root, "ns", d.ID()+descriptionSuffix))
	g.Expect(err).NotTo(HaveOccurred())
	data, err = os.ReadFile(filepath.Join(root, "ns", d.dataKey()))
	g.Expect(err).NotTo(HaveOccurred())
	return d, content, description, data
}

// FuzzStoredObjects changes a snapshot's name, description and data. Whatever is then called authentic is what was
// saved, and no reader gets all the bytes of anything else.
func FuzzStoredObjects(f *testing.F) {
	saved, content, description, data := fixed(f)
	key := saved.ID() + descriptionSuffix
	f.Add(key, description, data)
	f.Add(key, bytes.Replace(description, []byte("signatures"), []byte("other"), 1), data)
	f.Add(key+".18a2f.tmp", []byte(`{"format": 2, "signatures": [{}]}`), data[:len(data)/2])
	f.Fuzz(func(t *testing.T, key string, description, data []byte) {
		stored, ours := parseKey(key)
		if !ours {
			return
		}
		g := NewWithT(t)
		g.Expect(stored.named().ID()).To(Equal(stored.id()))
		keys, _ := keyring{}.Keyring(t.Context())
		d := keys.unmarshal(description, stored.named(), key)
		g.Expect(d.ID()).To(Equal(stored.id()))
		if d.Fault != "" {
			g.Expect(d.Trust).NotTo(Equal(Authentic))
			return
		}
		var plain bytes.Buffer
		bounded := d
		bounded.Size = min(d.Size, 1<<20)
		err := decode(&plain, bytes.NewReader(data), bounded)
		g.Expect(int64(plain.Len()) == bounded.Size).To(Equal(err == nil))
		if d.Trust == Authentic {
			g.Expect(d).To(Equal(saved))
			g.Expect(err != nil || bytes.Equal(plain.Bytes(), content)).To(BeTrue())
		}
	})
}
