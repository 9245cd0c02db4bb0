// Package engine runs a Docker engine and an image registry of its own inside the lab's sandbox, which has no route out.
package engine

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/rootfs"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/sandbox"
)

const (
	// Host is the engine's DOCKER_HOST. The sandbox has a /run of its own.
	Host = "unix:///run/docker.sock"
	// Registry is where images are pushed. Nodes find them under any registry's name.
	Registry = "127.0.0.1:5000"

	cgroupVariable = "REAL_ENGINE_CGROUP"
)

// Subnet is that of the network "kind", which holds every node. Its first address is the sandbox's.
var Subnet = netip.MustParsePrefix("10.90.0.0/24")

// Debian 12's engine cannot start a privileged container on a machine that itself lacks a capability.
var recipe = rootfs.Recipe{
	Purpose: "the Docker engine", Suite: "trixie", Packages: "docker.io,docker-registry,iptables,mount",
	Setup: `set -eu
cd "$1"
rm -f etc/resolv.conf
echo 'nameserver 127.0.0.1' >etc/resolv.conf
mkdir -p data old-root lib/modules
cat >etc/docker/registry/config.yml <<END
version: 0.1
storage: {filesystem: {rootdirectory: /data/registry}}
http: {addr: ":5000"}
END
`,
}

// enter runs a program with $1 as its root and $2 as its /data. runc needs a real root, so chroot will not do.
const enter = `set -eu
mount --bind "$1" "$1"
mount --bind "$2" "$1/data"
cd "$1"
shift 2
for dir in proc dev run; do mount --rbind "/$dir" "$dir"; done
mount -t sysfs sysfs sys
mount --rbind /sys/fs/cgroup sys/fs/cgroup
pivot_root . old-root
export PATH=/usr/sbin:/usr/bin
umount --lazy /old-root
exec "$@"
`

// Prepare runs before the sandbox is entered. It builds the engine, and has its cgroups removed afterwards.
func Prepare(progress io.Writer) error {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return errors.WithStack(err)
	}
	name := "etcd-real-" + rand.Text()[:8]
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		trees := []string{strings.TrimPrefix(fields[1], "name=")}
		if fields[1] == "" {
			trees = append(trees, "unified")
		}
		for _, tree := range trees {
			// runc puts a relative cgroup below its own in version 1, and beside it in version 2.
			for _, parent := range []string{fields[2], filepath.Dir(fields[2])} {
				if err := proc.RemoveAtExit(filepath.Join("/sys/fs/cgroup", tree, parent, name)); err != nil {
					return err
				}
			}
		}
	}
	if err := os.Setenv(cgroupVariable, name); err != nil {
		return errors.WithStack(err)
	}
	return recipe.Build(progress)
}

// Start starts the engine and the registry, which end with the sandbox, and logs them into dir.
func Start(ctx context.Context, dir string) error {
	if !sandbox.Inside() {
		return errors.New("the private Docker engine runs only in the lab's sandbox")
	}
	root, err := recipe.Dir()
	if err != nil {
		return err
	}
	data, err := sandbox.TempDir("engine-")
	if err != nil {
		return err
	}
	run := func(ready func() error, args ...string) error {
		cmd := exec.Command("unshare", append([]string{"--mount", "sh", "-c", enter, "sh", root, data}, args...)...)
		process, err := proc.Start(cmd, filepath.Join(dir, args[0]+".log"))
		if err != nil {
			return err
		}
		return process.Await(ctx, ready)
	}
	if err := run(listening("tcp", Registry), "docker-registry", "serve", "/etc/docker/registry/config.yml"); err != nil {
		return err
	}
	if err := run(func() error { return proc.Run("docker", "--host="+Host, "info") },
		"dockerd", "--host="+Host, "--data-root=/data/docker", "--storage-driver=overlay2", "--bridge=none",
		"--exec-opt=native.cgroupdriver=cgroupfs", "--cgroup-parent="+os.Getenv(cgroupVariable)); err != nil {
		return err
	}
	return proc.Run("docker", "--host="+Host, "network", "create", fmt.Sprint("--subnet=", Subnet), "kind")
}

func listening(network, address string) func() error {
	return func() error {
		conn, err := net.Dial(network, address)
		if err != nil {
			return errors.WithStack(err)
		}
		return errors.WithStack(conn.Close())
	}
}
