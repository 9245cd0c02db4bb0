package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"

	. "github.com/onsi/gomega"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
)

func (c cluster) release(minor release.Minor) release.Release {
	c.t.Helper()
	r, err := shared.Releases.Get(minor)
	c.must(err)
	return r
}

// serve puts a file on the lab's release server, and returns its URL.
func (c cluster) serve(name string, data []byte) string {
	path := "/" + c.Namespace + "/" + name
	shared.Releases.AddFile(path, data)
	return shared.ReleaseURL("") + path
}

// archive packs one entry. If size is more than the content has, the archive ends early.
func (c cluster) archive(name string, size int64, content []byte) []byte {
	c.t.Helper()
	var packed bytes.Buffer
	compressor, err := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	c.must(err)
	entries := tar.NewWriter(compressor)
	c.must(entries.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o755}))
	c.Expect(entries.Write(content)).To(Equal(len(content)))
	if size == int64(len(content)) {
		c.must(entries.Close())
	}
	c.must(compressor.Close())
	return packed.Bytes()
}

// relabelled is the lab's release with another patch level written into the program, as the lab builds only one.
func (c cluster) relabelled(minor release.Minor, version string) bootstrapv1.CloudInitConfig {
	c.t.Helper()
	original := c.release(minor)
	c.Expect(version).To(HaveLen(len(original.Version)), "the program's offsets must not move")
	program, err := os.ReadFile(filepath.Join(original.Dir, "etcd"))
	c.must(err)
	program = bytes.ReplaceAll(program, []byte(original.Version), []byte(version))
	url := c.serve(version+".tar.gz", c.archive("etcd/etcd", int64(len(program)), program))
	return bootstrapv1.CloudInitConfig{Version: version, EtcdReleaseURL: url}
}
