package host

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/sandbox"
)

// imagePackages are those of a small cloud image. systemd-timesyncd is for the ntp field, and does not run in a container.
const imagePackages = "systemd,systemd-sysv,systemd-timesyncd,cloud-init,iproute2,dbus,ca-certificates,sudo,curl,procps"

// imageSetup runs with the image's folder as $1.
const imageSetup = `set -eu
cd "$1"
cat >etc/cloud/cloud.cfg.d/99-lab.cfg <<END
datasource_list: [ NoCloud ]
network: {config: disabled}
END
# These modules serve an SSH server, a boot disk, locales and apt sources, none of which a host has.
sed -i -E '/^ *- (ssh|set.passwords|growpart|resizefs|grub.dpkg|locale|apt.configure)$/d' etc/cloud/cloud.cfg
mkdir -p etc/systemd/journald.conf.d
printf '[Journal]\nStorage=volatile\nForwardToConsole=yes\n' >etc/systemd/journald.conf.d/lab.conf
for unit in apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service \
	fstrim.timer networking.service systemd-logind.service console-getty.service getty.target; do
	ln -sf /dev/null "etc/systemd/system/$unit"
done
rm -rf etc/resolv.conf etc/hostname etc/apt/sources.list etc/apt/sources.list.d/* etc/apt/apt.conf.d/99mmdebstrap
: >etc/resolv.conf
: >etc/machine-id
echo '127.0.0.1 localhost' >etc/hosts
`

// ContainersAvailable says why container hosts cannot run, or returns nil.
func ContainersAvailable() error { return containersAvailable() }

var containersAvailable = sync.OnceValue(func() error {
	if !sandbox.Inside() {
		return errors.New("container hosts need root, and a call of lab.Isolate")
	}
	if err := containerTools(); err != nil {
		return err
	}
	if len(sandbox.Cgroups()) == 0 {
		return errors.New("container hosts need a writable /sys/fs/cgroup")
	}
	if _, err := os.Stat("/dev/loop-control"); err != nil {
		return errors.Wrap(err, "container hosts need loop devices")
	}
	dir, err := imageDir()
	if err == nil {
		_, err = os.Stat(dir)
	}
	return errors.Wrap(err, "the image of container hosts could not be built")
})

func containerTools() error {
	for _, tool := range []string{"systemd-nspawn", "mmdebstrap", "mkfs.ext4", "nsenter"} {
		if _, err := exec.LookPath(tool); err != nil {
			return errors.Errorf("container hosts need %s: install systemd-container, mmdebstrap, e2fsprogs and util-linux", tool)
		}
	}
	return nil
}

// suite is the machine's own release, because the image is built from the machine's apt sources.
func suite() (string, error) {
	release, err := os.ReadFile("/etc/os-release")
	match := regexp.MustCompile(`(?m)^VERSION_CODENAME=(\w+)`).FindSubmatch(release)
	if err != nil || match == nil {
		return "", errors.New("container hosts need Debian or a derivative: /etc/os-release has no VERSION_CODENAME")
	}
	return string(match[1]), nil
}

// imageDir exists only when the image is complete.
func imageDir() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", errors.WithStack(err)
	}
	codename, err := suite()
	recipe := sha256.Sum256([]byte(imagePackages + imageSetup))
	return filepath.Join(cache, "cluster-api-provider-etcd", fmt.Sprintf("%s-%x", codename, recipe[:6])), err
}

// BuildImage builds the image of container hosts, unless it is cached or the tools are missing.
// It needs the machine's network, so it must run outside the sandbox.
func BuildImage(progress io.Writer) error {
	if containerTools() != nil {
		return nil //nolint:nilerr // ContainersAvailable names the tool to those who want containers.
	}
	dir, err := imageDir()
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
	_, _ = fmt.Fprintln(progress, "Building the image of container hosts, once, in", dir)
	return bootstrap(dir)
}

func bootstrap(dir string) error {
	codename, err := suite()
	if err != nil {
		return err
	}
	options, err := proc.Output(exec.Command("apt-config", "dump", "--no-empty", "Acquire"))
	if err != nil {
		return err
	}
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return errors.WithStack(err)
	}
	// In a mount namespace, an interrupted build leaves no /dev or /proc mounted below the folder.
	args := []string{"--mount", "mmdebstrap", "--variant=minbase", "--include=" + imagePackages}
	for _, option := range regexp.MustCompile(`(?m)^Acquire::(http|Check-).*$`).FindAllString(options, -1) {
		args = append(args, "--aptopt="+option)
	}
	args = append(args, codename, partial)
	for _, pattern := range []string{"sources.list", "sources.list.d/*.list", "sources.list.d/*.sources"} {
		sources, _ := filepath.Glob(filepath.Join("/etc/apt", pattern)) // The patterns are well-formed.
		args = append(args, sources...)
	}
	cmd := exec.Command("unshare", args...)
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
	if err := proc.Run("sh", "-c", imageSetup, "sh", partial); err != nil {
		return err
	}
	return errors.WithStack(os.Rename(partial, dir))
}
