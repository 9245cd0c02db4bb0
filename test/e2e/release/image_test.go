package release_test

import (
	"crypto/x509"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

func testImage(t *testing.T, m *management) {
	if _, err := exec.LookPath("buildah"); err != nil || os.Geteuid() != 0 {
		const reason = "Building and running the image needs buildah and root."
		if os.Getenv("CI") == "true" {
			t.Fatal(reason)
		}
		t.Skip(reason)
	}
	g := NewWithT(t)
	// A store of the test's own, and drivers that need nothing of the kernel.
	store := t.TempDir()
	storage := m.user.write(t, "storage.conf", fmt.Sprintf("[storage]\ndriver = 'vfs'\ngraphroot = '%[1]s/graph'\nrunroot = '%[1]s/run'\n", store))
	isolated := func(cmd *exec.Cmd) *exec.Cmd {
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + m.user.home, "CONTAINERS_STORAGE_CONF=" + storage, "BUILDAH_ISOLATION=chroot"}
		return cmd
	}
	buildah := func(args ...string) *exec.Cmd { return isolated(exec.Command("buildah", args...)) }

	p := m.newPod(t)
	output(t, isolated(makeCommand(m.Lab, "image", "VERSION="+firstVersion, "ARCHES="+runtime.GOARCH)))
	container := strings.TrimSpace(output(t, buildah("from", "--pull-never", p.container.Image)))

	var inspected struct {
		OCIv1 struct {
			Config struct {
				User       string
				Entrypoint []string
			}
		}
	}
	must(t, json.Unmarshal([]byte(output(t, buildah("inspect", container))), &inspected))
	g.Expect(inspected.OCIv1.Config.User).To(Equal("65532:65532"))
	g.Expect(inspected.OCIv1.Config.Entrypoint).To(Equal(p.container.Command))

	root := strings.TrimSpace(output(t, buildah("mount", container)))
	roots, err := os.ReadFile(filepath.Join(root, "etc/ssl/certs/ca-certificates.crt"))
	must(t, err)
	g.Expect(x509.NewCertPool().AppendCertsFromPEM(roots)).To(BeTrue())
	for name, machine := range map[string]elf.Machine{"etcd-agent-linux-amd64": elf.EM_X86_64, "etcd-agent-linux-arm64": elf.EM_AARCH64} {
		program, err := elf.Open(filepath.Join(root, name))
		must(t, err)
		g.Expect(program.Machine).To(Equal(machine), name)
		g.Expect(program.ImportedLibraries()).To(BeEmpty(), name)
		must(t, program.Close())
	}

	// The manager is ready only if it is static, and can read both agents as the image's user.
	p.start(t, buildah(slices.Concat(
		[]string{"run", "--volume", p.kubeconfig + ":/kubeconfig:ro", "--env", "KUBECONFIG=/kubeconfig", container, "--"},
		p.container.Command, p.args())...))
	// buildah answers SIGTERM by killing its child, which would then keep the lease.
	for _, member := range p.process.Family() {
		if member.Name == "manager" {
			member.Signal(syscall.SIGTERM)
		}
	}
	g.Eventually(p.process.Done()).Should(BeClosed())
	g.Expect(p.process.Wait()).To(Succeed())
}
