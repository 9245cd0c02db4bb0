package lab_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"sigs.k8s.io/yaml"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig/hostspec"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/load"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func requireContainers(t *testing.T) {
	t.Helper()
	prerequisite.Require(t, lab.ContainersAvailable())
}

func onBothKinds(t *testing.T, test func(fixture, labv1.HostKind)) {
	t.Helper()
	t.Parallel()
	for _, kind := range []labv1.HostKind{labv1.Process, labv1.Container} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			if kind == labv1.Container {
				requireContainers(t)
			}
			f := newFixture(t, shared)
			defer func() { f.Expect(f.Discard(f.ctx)).To(Succeed()) }()
			test(f, kind)
		})
	}
}

// etcdHost is a host that runs testdata/agent.sh, delivered through the real receiver.
type etcdHost struct {
	*host.Host
	f        fixture
	binaries []agent.Binary
}

func (f fixture) addEtcdHost(name string, spec labv1.LabMachineSpec, files ...hostspec.File) etcdHost {
	const path = "testdata/agent.sh"
	script, err := os.ReadFile(path)
	f.Expect(err).NotTo(HaveOccurred())
	binaries := []agent.Binary{{Arch: runtime.GOARCH, Path: path, SHA256: fmt.Sprintf("%x", sha256.Sum256(script)), Size: int64(len(script))}}

	var config struct {
		WriteFiles []map[string]string `json:"write_files"`
		Commands   []string            `json:"runcmd"`
	}
	for _, file := range append(agent.BootService(agent.Identity{}, binaries).AllFiles(), files...) {
		config.WriteFiles = append(config.WriteFiles, map[string]string{"path": file.Path, "permissions": file.Permissions, "content": file.Content.String()})
	}
	config.Commands = agent.BootService(agent.Identity{}, nil).ActivationCommands()
	text, err := yaml.Marshal(config)
	f.Expect(err).NotTo(HaveOccurred())
	spec.Image.InstalledEtcd = string(release.V36)
	f.addMachine(name, spec, "## template: jinja\n#cloud-config\n"+string(text))

	h := etcdHost{Host: f.host(name), f: f, binaries: binaries}
	h.deliver()
	return h
}

func (h etcdHost) deliver() {
	h.f.Expect(h.WaitUp(h.f.ctx)).To(Succeed())
	h.f.Eventually(func() error { return agent.Deliver(h.f.ctx, transport.Direct{}, h.Address().String(), h.binaries) }).Should(Succeed())
	h.f.Eventually(h.put).WithArguments("delivered").Should(Succeed())
}

func (h etcdHost) endpoint() string {
	return "http://" + netip.AddrPortFrom(h.Address(), agent.ClientPort).String()
}

func (h etcdHost) client() *clientv3.Client {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{h.endpoint()}, Logger: zap.NewNop()})
	h.f.Expect(err).NotTo(HaveOccurred())
	return etcd
}

func (h etcdHost) do(op clientv3.Op) (clientv3.OpResponse, error) {
	etcd := h.client()
	defer func() { _ = etcd.Close() }()
	ctx, cancel := context.WithTimeout(h.f.ctx, time.Second)
	defer cancel()
	return etcd.Do(ctx, op)
}

func (h etcdHost) put(key string) error {
	_, err := h.do(clientv3.OpPut(key, "x"))
	return err
}

// take deletes a key, and tells whether it was there.
func (h etcdHost) take(key string) (bool, error) {
	response, err := h.do(clientv3.OpDelete(key))
	return err == nil && response.Del().Deleted > 0, err
}

func TestFaultsInterruptServiceAndKeepData(t *testing.T) {
	onBothKinds(t, func(f fixture, kind labv1.HostKind) {
		h := f.addEtcdHost("a", labv1.LabMachineSpec{HostKind: kind})
		f.Expect(h.UpAt()).To(BeTemporally(">", h.CreatedAt()))
		for name, fault := range map[string]struct{ begin, end func() error }{
			"power":       {h.PowerOff, h.PowerOn},
			"frozen host": {h.Freeze, h.Thaw},
			"frozen etcd": {h.FreezeEtcd, h.Thaw},
			"stopped":     {h.StopEtcd, h.StartEtcd},
		} {
			f.Eventually(h.put).WithArguments(name).Should(Succeed(), name)
			f.Expect(fault.begin()).To(Succeed(), name)
			f.Consistently(h.put, 2*time.Second).WithArguments("refused").ShouldNot(Succeed(), name)
			f.Expect(fault.end()).To(Succeed(), name)
			f.Eventually(h.take).WithArguments(name).Should(BeTrue(), name)
		}
		f.Expect(h.ChangeAddress()).To(Succeed())
		f.Eventually(h.take).WithArguments("delivered").Should(BeTrue())
		f.Expect(h.Processes("etcd")).To(ConsistOf(HaveField("ResidentBytes", BeNumerically(">", 1<<20))))
	})
}

func TestLoadNoticesWipedDataAndWipedHostStartsOver(t *testing.T) {
	onBothKinds(t, func(f fixture, kind labv1.HostKind) {
		h := f.addEtcdHost("a", labv1.LabMachineSpec{HostKind: kind})
		writer, err := load.Start(f.ctx, h.client(), func(context.Context) ([]string, error) { return []string{h.endpoint()}, nil })
		f.Expect(err).NotTo(HaveOccurred())
		f.Expect(h.WipeData()).To(Succeed())
		f.Expect(writer.WaitForWrites(f.ctx, 2)).To(Succeed())
		report, err := writer.Finish(f.ctx)
		f.Expect(err).To(MatchError(ContainSubstring("acknowledged writes are lost")))
		f.Expect(report.LongestGap).To(BeNumerically(">", 100*time.Millisecond))

		f.Expect(h.Wipe()).To(Succeed())
		_, err = h.ReadFile(agent.BinaryPath)
		f.Expect(err).To(MatchError(os.ErrNotExist))
		h.deliver()
	})
}

func TestUserDataBecomesFiles(t *testing.T) {
	onBothKinds(t, func(f fixture, kind labv1.HostKind) {
		f.addMachine("a", labv1.LabMachineSpec{HostKind: kind}, `## template: jinja
#cloud-config
write_files:
- {path: /etc/name, content: "{{ ds.meta_data.hostname }} {{ '{{' }}"}
- {path: /etc/name, content: IQ==, encoding: b64, append: true}
- {path: /../../outside, content: inside}
- {path: /etc/etcd-agent/post-commands.sh, content: "true"}
`)
		h := f.host("a")
		f.Expect(h.WaitUp(f.ctx)).To(Succeed())
		f.Expect(h.ReadFile("/etc/name")).To(BeEquivalentTo("a {{!"))
		files := map[string]string{}
		f.Expect(h.WalkFiles(func(path string, data []byte) error { files[path] = string(data); return nil })).To(Succeed())
		f.Expect(files["/outside"]).To(Equal("inside"))
		f.Expect(files["/usr/bin/sudo"]).To(BeEmpty())
		f.Expect(files[agent.PostCommandsPath] != "").To(Equal(kind == labv1.Container), "only a container may run the user's commands")
	})
}

func TestPartitions(t *testing.T) {
	prerequisite.Require(t, lab.PartitionsAvailable())
	onBothKinds(t, func(f fixture, kind labv1.HostKind) {
		a := f.addEtcdHost("a", labv1.LabMachineSpec{HostKind: kind})
		b := f.addEtcdHost("b", labv1.LabMachineSpec{HostKind: kind}, hostspec.RootFile("/etc/peer", "0644", hostspec.Literal(a.endpoint())))
		visited := func() (bool, error) { return a.take("visitor") }
		asManager := func() error {
			cmd := exec.Command(filepath.Join(shared.Tools(), "etcd-3.6", "etcdctl"), "--endpoints="+a.endpoint(), "--command-timeout=1s", "get", "x")
			host.RunAsManager(cmd)
			_, err := proc.Output(cmd)
			return err
		}
		f.Eventually(visited).Should(BeTrue())

		between, err := shared.Hosts.Partition([]*host.Host{a.Host}, []*host.Host{b.Host})
		f.Expect(err).NotTo(HaveOccurred())
		f.Eventually(asManager).Should(Succeed())
		f.Eventually(visited).Should(BeFalse())
		f.Consistently(visited, 2*time.Second).Should(BeFalse())

		fromManager, err := shared.Hosts.CutOffManager(a.Host)
		f.Expect(err).NotTo(HaveOccurred())
		f.Expect(between.Heal()).To(Succeed())
		f.Eventually(visited).Should(BeTrue())
		f.Expect(asManager()).NotTo(Succeed())
		f.Expect(fromManager.Heal()).To(Succeed())
		f.Eventually(asManager).Should(Succeed())
	})
}

func TestContainerNetworksAndDisk(t *testing.T) {
	t.Parallel()
	requireContainers(t)
	f := newFixture(t, shared)
	defer func() { f.Expect(f.Discard(f.ctx)).To(Succeed()) }()
	f.addMachine("six", labv1.LabMachineSpec{HostKind: labv1.Container, Network: labv1.IPv6Only}, noUserData)
	f.addMachine("other", labv1.LabMachineSpec{HostKind: labv1.Container, Network: labv1.OtherSource}, noUserData)
	six, other := f.host("six"), f.host("other")
	f.Expect(six.WaitUp(f.ctx)).To(Succeed())
	f.Expect(other.WaitUp(f.ctx)).To(Succeed())
	t.Log("up after", six.UpAt().Sub(six.CreatedAt()))

	etcd, err := shared.Releases.Get(release.V36)
	f.Expect(err).NotTo(HaveOccurred())
	f.Expect(six.Address().Is6()).To(BeTrue())
	f.Expect(six.Run(f.ctx, "sh", "-c", `curl -fsS "$0" | sha256sum`, shared.ReleaseURL(labv1.IPv6Only)+etcd.Path())).To(HavePrefix(etcd.SHA256))
	f.Expect(other.Run(f.ctx, "ip", "route", "show", "default")).To(BeEmpty())
	source, err := other.Run(f.ctx, "curl", "-fsSI", "-o/dev/null", "-w%{local_ip}", shared.ReleaseURL("")+etcd.Path())
	f.Expect(err).NotTo(HaveOccurred())
	f.Expect(other.Addresses()).NotTo(ContainElement(netip.MustParseAddr(strings.TrimSpace(source))))

	write := func() error {
		_, err := other.Run(f.ctx, "dd", "if=/dev/zero", "of="+agent.DataDir+"/probe", "bs=1M", "count=1", "conv=fsync")
		return err
	}
	f.Expect(other.FillDisk()).To(Succeed())
	f.Expect(other.Reboot()).To(Succeed())
	f.Expect(other.WaitUp(f.ctx)).To(Succeed())
	f.Expect(write()).To(MatchError(ContainSubstring("No space left")))
	f.Expect(other.FreeDisk()).To(Succeed())
	f.Expect(write()).To(Succeed())
}
