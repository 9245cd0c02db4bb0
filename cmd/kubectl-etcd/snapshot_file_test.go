package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/plainetcd"
)

func writeFile(t *testing.T, name string, content []byte) string {
	path := filepath.Join(t.TempDir(), name)
	agenttest.Check(os.WriteFile(path, content, 0o600))
	return path
}

func TestWhatIsGivenAsASnapshotFile(t *testing.T) {
	programs, _ := agenttest.Etcd(t, "3.6")
	etcd := agenttest.Must(plainetcd.Start(t.Context(), plainetcd.Options{Programs: programs, Dir: t.TempDir(), Members: 1}))
	defer etcd.Close()
	for range 4 {
		agenttest.Must(etcd.Put(t.Context(), "key", "value"))
	}
	agenttest.Must(etcd.Compact(t.Context(), 3))
	plain, key := agenttest.Must(io.ReadAll(agenttest.Must(etcd.Snapshot(t.Context())))), agenttest.Must(age.GenerateX25519Identity())
	compressed := agenttest.Must(zstd.NewWriter(nil)).EncodeAll(plain, nil)
	encrypt := func(to *age.X25519Identity) []byte {
		return agenttest.Must(io.ReadAll(agenttest.Must(age.EncryptReader(bytes.NewReader(compressed), to.Recipient()))))
	}
	flipped := bytes.Clone(plain)
	flipped[len(plain)-100] ^= 1

	for name, c := range map[string]struct {
		content  []byte
		revision int64
		words    string
	}{
		"etcdctl.db":       {content: plain},
		"earlier.db":       {content: plain, revision: 3},
		"db":               {content: plain[:len(plain)-32]},
		"a.db.zst":         {content: compressed},
		"a.db.zst.age":     {content: encrypt(key)},
		"other.db.zst.age": {content: encrypt(agenttest.Must(age.GenerateX25519Identity())), words: "no key in --identity"},
		"compacted.db":     {content: plain, revision: 2, words: "has revisions 3 to 5, and not 2"},
		"future.db":        {content: plain, revision: 6, words: "has revisions 3 to 5, and not 6"},
		"flipped.db":       {content: flipped, words: "SHA-256"},
		"cut.db":           {content: plain[:len(plain)-1], words: "cut short"},
		"cut at a page.db": {content: plain[:3*4096], words: "cannot be read"},
		"cut.db.zst":       {content: compressed[:len(compressed)/2], words: "cannot be read"},
		"empty.db":         {words: "not etcd's database"},
		"renamed.db":       {content: compressed, words: "with the ending .zst"},
	} {
		t.Run(name, func(t *testing.T) {
			g, b := NewWithT(t), &backups{identities: []age.Identity{key}}
			s, err := b.fileAt(t.Context(), writeFile(t, name, c.content), snapshot.Target{Revision: c.revision})
			if c.words != "" {
				g.Expect(err).To(MatchError(ContainSubstring(c.words)))
				return
			}
			g.Expect(err).NotTo(HaveOccurred())
			defer s.Close()
			g.Expect(s.Revision).To(BeEquivalentTo(5))
		})
	}
}

func TestKeyFilesAreReadHoweverTheyWereSaved(t *testing.T) {
	g, key := NewWithT(t), agenttest.Must(age.GenerateX25519Identity())
	identity, encryption := "# created: today\n"+key.String()+"\n", string(agenttest.Must(os.ReadFile("../../test/e2e/testdata/encryption.yaml")))
	for _, save := range []func(string) string{
		strings.TrimSpace,
		func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
		func(text string) string {
			return agenttest.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))
		},
	} {
		g.Expect(readIdentities(writeFile(t, "key", []byte(save(identity))))).To(ConsistOf(key))
		g.Expect(loadDecoder(t.Context(), writeFile(t, "config", []byte(save(encryption))))).NotTo(BeZero())
	}
	g.Expect(readIdentities(writeFile(t, "key", []byte(key.String()+"X")))).Error().To(MatchError(And(ContainSubstring("age-keygen"), Not(ContainSubstring(key.String()[20:])))))
	g.Expect(loadDecoder(t.Context(), writeFile(t, "config", []byte(strings.Replace(encryption, "kind: EncryptionConfiguration", "", 1))))).
		Error().To(MatchError(And(ContainSubstring("lacks its kind"), Not(ContainSubstring("b25s")))))
	g.Expect(loadDecoder(t.Context(), writeFile(t, "config", []byte(encryption+"    identity: {}\n")))).
		Error().To(MatchError(And(ContainSubstring("more than one provider"), Not(ContainSubstring("b25s")))))
}
