// Package rootfs builds Debian root file systems with mmdebstrap, and keeps them in the user's cache folder.
package rootfs

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

// Recipe describes a root file system.
type Recipe struct {
	// Purpose completes "Building the image of".
	Purpose string
	// Suite is a code name, such as bookworm.
	Suite string
	// Sources are files of apt sources. Without any, the packages are Debian's.
	Sources []string
	// Packages has commas between the names.
	Packages string
	// Setup is a shell script that runs last, with the folder as $1.
	Setup string
}

// Dir exists only when the file system is complete.
func (r Recipe) Dir() (string, error) {
	cache, err := os.UserCacheDir()
	sum := sha256.Sum256([]byte(r.Packages + r.Setup))
	return filepath.Join(cache, "cluster-api-provider-etcd", fmt.Sprintf("%s-%x", r.Suite, sum[:6])), errors.WithStack(err)
}

// Build builds the file system, unless it is cached. It needs the machine's network, so it must run outside the sandbox.
func (r Recipe) Build(progress io.Writer) error {
	dir, err := r.Dir()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return errors.WithStack(err)
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return errors.WithStack(err)
	}
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	fmt.Fprintf(progress, "Building the image of %s, once, in %s\n", r.Purpose, dir)
	return r.bootstrap(dir)
}

func (r Recipe) bootstrap(dir string) error {
	options, err := proc.Output(exec.Command("apt-config", "dump", "--no-empty", "Acquire"))
	if err != nil {
		return err
	}
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return errors.WithStack(err)
	}
	// In a mount namespace, an interrupted build leaves no /dev or /proc mounted below the folder.
	args := []string{"--mount", "mmdebstrap", "--variant=minbase", "--include=" + r.Packages}
	for _, option := range regexp.MustCompile(`(?m)^Acquire::(http|Check-).*$`).FindAllString(options, -1) {
		args = append(args, "--aptopt="+option)
	}
	cmd := exec.Command("unshare", append(append(args, r.Suite, partial), r.Sources...)...)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasSuffix(name, "_proxy") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	build, err := proc.Start(cmd, dir+".log")
	if err != nil {
		return err
	}
	if err := build.Wait(); err != nil {
		return errors.Wrapf(err, "mmdebstrap (see %s)", build.Log())
	}
	if err := proc.Run("sh", "-c", r.Setup, "sh", partial); err != nil {
		return err
	}
	return errors.WithStack(os.Rename(partial, dir))
}
