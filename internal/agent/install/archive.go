package install

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/pkg/errors"
)

// An official archive has about 25 MiB and 20 entries, and unpacks to about 60 MiB.
const (
	maxArchiveBytes  = 256 << 20
	maxUnpackedBytes = 512 << 20
	maxEntries       = 10_000
)

// programs are all that is taken from an archive. etcd comes last, so that a host that has it has the others too.
var programs = []string{"etcdctl", "etcdutl", "etcd"}

var (
	errArchiveSize  = errors.Errorf("the archive is larger than %d MiB", maxArchiveBytes>>20)
	errUnpackedSize = errors.Errorf("the archive unpacks to more than %d MiB", maxUnpackedBytes>>20)
)

// unpack copies the programs into dir, not yet executable, and returns the archive's SHA-256. It reads the archive
// once and keeps none of it. No name from the archive ever becomes part of a path.
func unpack(archive io.Reader, dir string) (string, error) {
	hash := sha256.New()
	raw := bufio.NewReaderSize(io.TeeReader(&bounded{archive, maxArchiveBytes, errArchiveSize}, hash), 128<<10)
	inflated, err := gzip.NewReader(raw)
	if errors.Is(err, gzip.ErrHeader) || errors.Is(err, io.EOF) {
		return "", errors.New("it is not a .tar.gz archive")
	}
	if err != nil {
		return "", err
	}
	plain := &bounded{inflated, maxUnpackedBytes, errUnpackedSize}
	if err := extract(tar.NewReader(plain), dir); err != nil {
		return "", err
	}
	// Both gzip's checksum and the hash cover what follows the last entry.
	if _, err := io.Copy(io.Discard, plain); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

func extract(entries *tar.Reader, dir string) error {
	var found []string
	room := int64(maxUnpackedBytes)
	buffer := make([]byte, 256<<10)
	for range maxEntries + 1 {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			if !slices.Contains(found, "etcd") {
				return errors.New("the archive has no etcd in its top folder")
			}
			return nil
		}
		if err != nil {
			return err
		}
		// A sparse entry is larger than the stream that holds it, so the declared sizes are counted too.
		if entry.Size < 0 || entry.Size > room {
			return errUnpackedSize
		}
		room -= entry.Size

		program, err := programOf(entry)
		switch {
		case err != nil:
			return err
		case program == "":
			continue
		case slices.Contains(found, program):
			return errors.Errorf("the archive holds %s twice", program)
		}
		found = append(found, program)
		if err := save(entries, filepath.Join(dir, program), buffer); err != nil {
			return err
		}
	}
	return errors.Errorf("the archive has more than %d entries", maxEntries)
}

// programOf returns the name of the program that an entry holds, or "" for an entry to skip.
func programOf(entry *tar.Header) (string, error) {
	if path.IsAbs(entry.Name) || slices.Contains(strings.Split(entry.Name, "/"), "..") {
		return "", errors.Errorf("the archive's entry %.100q points outside its folder", entry.Name)
	}
	name := path.Clean(entry.Name)
	program := path.Base(name)
	if entry.Typeflag == tar.TypeDir || strings.Count(name, "/") > 1 || !slices.Contains(programs, program) {
		return "", nil
	}
	if entry.Typeflag != tar.TypeReg {
		return "", errors.Errorf("the archive's %s is a link or a device, not a file", program)
	}
	return program, nil
}

func save(content io.Reader, path string, buffer []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Hiding the file's ReadFrom makes the copy use the large buffer.
	if _, err := io.CopyBuffer(struct{ io.Writer }{file}, content, buffer); err != nil {
		_ = file.Close()
		return err
	}
	return file.Close()
}

// bounded fails where io.LimitReader would pretend that the stream has ended.
type bounded struct {
	reader io.Reader
	room   int64
	excess error
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.reader.Read(p)
	if b.room -= int64(n); b.room < 0 {
		return 0, b.excess
	}
	return n, err
}
