package host

import (
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

// diskFree measures the file system that has the data directory, or will have it. It leaves out root's reserve.
func diskFree(options Options) (int64, error) {
	dir := options.path(agent.DataDir)
	var disk syscall.Statfs_t
	err := syscall.Statfs(dir, &disk)
	for errors.Is(err, fs.ErrNotExist) {
		dir = filepath.Dir(dir)
		err = syscall.Statfs(dir, &disk)
	}
	// Blocks are counted in Frsize. Bsize is the best size for a write, which is larger on some file systems.
	return int64(disk.Bavail) * disk.Frsize, agent.Temporary(errors.Wrapf(err, "measuring the disk of %s", agent.DataDir))
}
