package install

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
)

// badArchives are keyed by what their refusal says.
func badArchives() map[string][]byte {
	etcd := agenttest.File("top/etcd", script("3.6.18"))
	link := func(kind byte, name string) agenttest.Entry {
		return agenttest.Entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: "/bin/sh"}}
	}
	return map[string][]byte{
		`"top/../../x" points outside`: agenttest.Archive(etcd, agenttest.File("top/../../x", nil)),
		`"/etcd" points outside`:       agenttest.Archive(agenttest.File("/etcd", nil)),
		"etcd is a link":               agenttest.Archive(link(tar.TypeSymlink, "top/etcd")),
		"etcdctl is a link":            agenttest.Archive(etcd, link(tar.TypeLink, "top/etcdctl")),
		"holds etcd twice":             agenttest.Archive(etcd, etcd),
		"has no etcd":                  agenttest.Archive(agenttest.File("top/docs/etcd", nil)),
		"unpacks to more than 512 MiB": agenttest.Archive(etcd, agenttest.Entry{Header: tar.Header{Name: "top/big", Size: 1 << 40}}),
		"more than 10000 entries":      agenttest.Archive(slices.Repeat([]agenttest.Entry{agenttest.File("x", nil)}, maxEntries+1)...),
		"not a .tar.gz":                []byte("<html>Please log in</html>"),
		"unexpected EOF":               agenttest.Archive(etcd)[:60],
	}
}

func TestABombAfterTheLastEntryIsRefused(t *testing.T) {
	var zeros bytes.Buffer
	deflated := gzip.NewWriter(&zeros)
	agenttest.Must(deflated.Write(make([]byte, 1<<20)))
	agenttest.Check(deflated.Close())
	archive := append(release3618(), bytes.Repeat(zeros.Bytes(), maxUnpackedBytes>>20)...)

	_, err := unpack(bytes.NewReader(archive), t.TempDir())
	NewWithT(t).Expect(err).To(MatchError(errUnpackedSize))
}

func TestBoundedFailsRatherThanEnds(t *testing.T) {
	g := NewWithT(t)
	g.Expect(io.ReadAll(&bounded{bytes.NewReader(make([]byte, 9)), 9, errArchiveSize})).To(HaveLen(9))
	_, err := io.ReadAll(&bounded{bytes.NewReader(make([]byte, 10)), 9, errArchiveSize})
	g.Expect(err).To(MatchError(errArchiveSize))
}

// FuzzArchive mutates the tar stream too, which gzip's checksum would otherwise shield.
func FuzzArchive(f *testing.F) {
	f.Add(release3618())
	for _, archive := range badArchives() {
		f.Add(archive)
		if inflated, err := gzip.NewReader(bytes.NewReader(archive)); err == nil {
			plain, _ := io.ReadAll(io.LimitReader(inflated, 4096))
			f.Add(plain)
		}
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		g := NewWithT(t)
		outer := t.TempDir()
		packed, plain := filepath.Join(outer, "packed"), filepath.Join(outer, "plain")
		g.Expect(os.Mkdir(packed, 0o700)).To(Succeed())
		g.Expect(os.Mkdir(plain, 0o700)).To(Succeed())

		if sum, err := unpack(bytes.NewReader(archive), packed); err == nil {
			g.Expect(sum).To(Equal(sumOf(archive)))
		}
		if extract(tar.NewReader(bytes.NewReader(archive)), plain) == nil {
			g.Expect(filepath.Join(plain, "etcd")).To(BeARegularFile())
		}
		g.Expect(os.ReadDir(outer)).To(HaveLen(2))
		for _, entry := range slices.Concat(agenttest.Must(os.ReadDir(packed)), agenttest.Must(os.ReadDir(plain))) {
			g.Expect(programs).To(ContainElement(entry.Name()))
			g.Expect(agenttest.Must(entry.Info()).Mode()).To(Equal(os.FileMode(0o600)))
		}
	})
}
