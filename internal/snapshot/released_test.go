package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/golden"
)

// releasedDir holds what the first release wrote. docs/testing.md says how. These files never change.
const releasedDir = "testdata/v0.1.0"

func TestTheReleasesSnapshotsAreReadAndTheirFormatIsKept(t *testing.T) {
	g := NewWithT(t)
	file := func(path ...string) []byte {
		content, err := os.ReadFile(filepath.Join(path...))
		g.Expect(err).NotTo(HaveOccurred())
		return content
	}
	identity, err := age.ParseX25519Identity(strings.TrimSpace(string(file(releasedDir, "identity.txt"))))
	g.Expect(err).NotTo(HaveOccurred())
	stored := inFolder(t, keyring{identity})
	g.Expect(os.CopyFS(stored.dir, os.DirFS(releasedDir+"/snapshots"))).To(Succeed())
	g.Expect(stored.names()).To(Equal([]string{"encrypted", "plain"}))

	for name, keys := range map[string]keyring{"plain": nil, "encrypted": {identity}} {
		found, err := stored.Named(t.Context(), name)
		g.Expect(err).NotTo(HaveOccurred())
		d := found[0]
		content, err := stored.read(d)
		g.Expect(err).NotTo(HaveOccurred(), name)
		sum := sha256.Sum256(content)
		g.Expect(hex.EncodeToString(sum[:])).To(Equal("9d2b19a0f22e843282b36de71a507f61727d00cc77c9a018a4185c85ac278b63"), name)

		again := inFolder(t, keys)
		saved := again.save(Description{
			Name: d.Name, UID: d.UID, TakenAt: d.TakenAt, ClusterID: d.ClusterID, Member: d.Member, Revision: d.Revision, Version: d.Version,
		}, content)
		g.Expect(again.filesOnDisk()).To(ConsistOf(d.ID()+descriptionSuffix, d.dataKey()))
		// Another version of zstd may pack the same bytes differently.
		released := strings.Replace(string(file(stored.dir, d.ID()+descriptionSuffix)),
			fmt.Sprint(`"storedSize": `, d.StoredSize), fmt.Sprint(`"storedSize": `, saved.StoredSize), 1)
		g.Expect(golden.Kept([]byte(released), file(again.dir, d.ID()+descriptionSuffix))).To(Succeed(), name)
	}
}
