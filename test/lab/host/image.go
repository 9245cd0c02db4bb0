package host

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/rootfs"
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

// imageRecipe is for the machine's own release, from the machine's apt sources.
func imageRecipe() (rootfs.Recipe, error) {
	release, err := os.ReadFile("/etc/os-release")
	match := regexp.MustCompile(`(?m)^VERSION_CODENAME=(\w+)`).FindSubmatch(release)
	if err != nil || match == nil {
		return rootfs.Recipe{}, errors.New("container hosts need Debian or a derivative: /etc/os-release has no VERSION_CODENAME")
	}
	recipe := rootfs.Recipe{Purpose: "container hosts", Suite: string(match[1]), Packages: imagePackages, Setup: imageSetup}
	for _, pattern := range []string{"sources.list", "sources.list.d/*.list", "sources.list.d/*.sources"} {
		sources, _ := filepath.Glob(filepath.Join("/etc/apt", pattern)) // The patterns are well-formed.
		recipe.Sources = append(recipe.Sources, sources...)
	}
	return recipe, nil
}

// imageDir exists only when the image is complete.
func imageDir() (string, error) {
	recipe, err := imageRecipe()
	if err != nil {
		return "", err
	}
	return recipe.Dir()
}

// BuildImage builds the image of container hosts, unless it is cached or the tools are missing.
// It needs the machine's network, so it must run outside the sandbox.
func BuildImage(progress io.Writer) error {
	if containerTools() != nil {
		return nil //nolint:nilerr // ContainersAvailable names the tool to those who want containers.
	}
	recipe, err := imageRecipe()
	if err != nil {
		return err
	}
	return recipe.Build(progress)
}
