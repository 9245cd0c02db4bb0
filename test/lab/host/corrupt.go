package host

import (
	"bytes"
	"os"
	"path/filepath"

	"github.com/pkg/errors"
)

// Corrupt overwrites a value in the database of a running member, as a bad disk would. etcd notices nothing:
// its pages have no checksums. It fails until the value has reached the file. Nothing else may write meanwhile.
func (h *Host) Corrupt(value, garbage string) error {
	return h.change(func() error {
		path := filepath.Join(h.body.view(), "var/lib/etcd/member/snap/db")
		data, err := os.ReadFile(path)
		if err != nil {
			return errors.WithStack(err)
		}
		if len(value) != len(garbage) || !bytes.Contains(data, []byte(value)) {
			return errors.Errorf("the database of %s has no value %q that %q could replace", h.Name(), value, garbage)
		}
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return errors.WithStack(err)
		}
		defer func() { _ = file.Close() }()
		for at := bytes.LastIndex(data, []byte(value)); at >= 0 && err == nil; at = bytes.LastIndex(data[:at], []byte(value)) {
			_, err = file.WriteAt([]byte(garbage), int64(at))
		}
		return errors.WithStack(err)
	})
}
