package host

import (
	"os"

	"github.com/pkg/errors"
)

// RemoveAll is rm -rf on the host, and never leads outside it.
func (h *Host) RemoveAll(path string) error {
	return h.change(func() error {
		root, err := os.OpenRoot(h.body.view())
		if err != nil {
			return errors.WithStack(err)
		}
		defer func() { _ = root.Close() }()
		return errors.WithStack(root.RemoveAll(relative(path)))
	})
}
