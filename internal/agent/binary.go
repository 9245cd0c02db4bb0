package agent

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pkg/errors"
)

// Binary is a build of the agent in the manager's file system.
type Binary struct {
	// Arch is a GOARCH.
	Arch string
	Path string
	// SHA256 is in hex, as in ProgramStatus.
	SHA256 string
	Size   int64
}

// LoadBinaries finds etcd-agent-linux-amd64 and etcd-agent-linux-arm64 in dir. At least one must exist.
func LoadBinaries(dir string) ([]Binary, error) {
	var binaries []Binary
	for _, arch := range []string{"amd64", "arm64"} {
		binary, err := loadBinary(dir, arch)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, errors.Wrapf(err, "reading the agent for %s", arch)
		}
		binaries = append(binaries, binary)
	}
	if len(binaries) == 0 {
		return nil, errors.Errorf("%s holds neither etcd-agent-linux-amd64 nor etcd-agent-linux-arm64: correct --agent-dir", dir)
	}
	return binaries, nil
}

func loadBinary(dir, arch string) (Binary, error) {
	path := filepath.Join(dir, "etcd-agent-linux-"+arch)
	file, err := os.Open(path)
	if err != nil {
		return Binary{}, err
	}
	defer func() { _ = file.Close() }()

	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if err != nil {
		return Binary{}, err
	}
	if size == 0 {
		return Binary{}, errors.Errorf("%s is empty", path)
	}
	return Binary{Arch: arch, Path: path, SHA256: hex.EncodeToString(hash.Sum(nil)), Size: size}, nil
}
