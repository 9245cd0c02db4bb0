package host

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

// ReadFile reads a file by its path on the host, also while the host is off.
func (h *Host) ReadFile(path string) (data []byte, err error) {
	err = h.change(func() error {
		root, err := os.Open(h.body.view())
		if err != nil {
			return errors.WithStack(err)
		}
		defer func() { _ = root.Close() }()
		// An absolute link must lead to the host's file, not to this machine's.
		fd, err := unix.Openat2(int(root.Fd()), path, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
		if err != nil {
			return errors.Wrapf(err, "opening %s", path)
		}
		file := os.NewFile(uintptr(fd), path)
		defer func() { _ = file.Close() }()
		data, err = io.ReadAll(file)
		return errors.WithStack(err)
	})
	return data, err
}

// WalkFiles calls visit with every regular file that the host has beyond the operating system's image.
func (h *Host) WalkFiles(visit func(path string, data []byte) error) error {
	var dirs map[string]string
	if err := h.change(func() error { dirs = h.body.ownFiles(); return nil }); err != nil {
		return err
	}
	for onHost, dir := range dirs {
		err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			var data []byte
			if err == nil && entry.Type().IsRegular() {
				if data, err = os.ReadFile(path); err == nil {
					return visit(filepath.Join(onHost, strings.TrimPrefix(path, dir)), data)
				}
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil // The host is running, and has removed the file meanwhile.
			}
			return err
		})
		if err != nil {
			return errors.Wrapf(err, "host %s", h.Name())
		}
	}
	return nil
}

// place writes a file, and the folders above it, below root and never outside.
func place(root, path string, data []byte, mode os.FileMode) error {
	dir, err := os.OpenRoot(root)
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = dir.Close() }()
	name := relative(path)
	if err := dir.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return errors.WithStack(err)
	}
	if err := dir.WriteFile(name, data, mode); err != nil {
		return errors.WithStack(err)
	}
	return errors.WithStack(dir.Chmod(name, mode))
}

// relative treats ".." at the top as a host's kernel would.
func relative(path string) string { return filepath.Clean("/" + path)[1:] }
