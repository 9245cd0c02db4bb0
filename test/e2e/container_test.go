package e2e

import (
	"crypto/tls"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

var containerHosts = labv1.LabMachineSpec{HostKind: labv1.Container}

func (c cluster) fileOn(h *host.Host, path string) []byte {
	c.t.Helper()
	data, err := h.ReadFile(path)
	c.must(err)
	return data
}

func (c cluster) runOn(h *host.Host, command ...string) string {
	c.t.Helper()
	out, err := h.Run(c.bounded(), command...)
	c.must(err)
	return out
}

func TestThePredecessorsManifestsBoot(t *testing.T) {
	t.Parallel()
	prerequisite.Require(t, lab.ContainersAvailable())
	for _, file := range []string{"usual.yaml", "placeholder-key.yaml"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(filepath.Join(shared.Checkout, "test/admission/testdata/predecessor", file))
			NewWithT(t).Expect(err).NotTo(HaveOccurred())
			var theirs etcdv1.EtcdadmCluster
			NewWithT(t).Expect(yaml.UnmarshalStrict(text, &theirs)).To(Succeed())

			c := draft(t, sharedManager, lab.ClusterOptions{Name: strings.TrimSuffix(theirs.Name, "-etcd"), Host: containerHosts})
			etcd, config := c.release(release.V36), &theirs.Spec.EtcdadmConfigSpec.CloudInitConfig
			config.Version, config.EtcdReleaseURL = etcd.Version, shared.ReleaseURL("")+etcd.Path()
			theirs.Spec.InfrastructureTemplate = c.manifest.Etcd.Spec.InfrastructureTemplate
			c.manifest.Etcd.Spec = theirs.Spec
			c.create(c.manifest.Objects()...)

			names, user := c.awaitWhole(), theirs.Spec.EtcdadmConfigSpec.Users[0]
			c.Expect(names).To(HaveLen(3))
			for _, name := range names {
				h := c.host(name)
				c.Expect(string(c.fileOn(h, "/etc/hosts"))).To(HaveSuffix("127.0.0.1   " + name + "\n"))
				c.Expect(c.runOn(h, "sudo", "--list", "--other-user", user.Name)).To(ContainSubstring("NOPASSWD: ALL"))
				c.Expect(c.runOn(h, "/usr/bin/etcd", "--version")).To(ContainSubstring(etcd.Version))
				// cloud-init drops a placeholder that is no key.
				if key := user.SSHAuthorizedKeys[0]; strings.HasPrefix(key, "ssh-") {
					c.Expect(string(c.fileOn(h, "/home/"+user.Name+"/.ssh/authorized_keys"))).To(ContainSubstring(key))
				}
			}
		})
	}
}

// Each host also sends from an address that it does not report, as one with several interfaces may.
func TestLongHostsThatRebootOrMove(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	prerequisite.Require(t, lab.ContainersAvailable())
	c := threeMembers(t, labv1.LabMachineSpec{HostKind: labv1.Container, Network: labv1.OtherSource})
	expectNoWriteLost := c.startLoad()

	c.step("etcd's writes to its peers get a timeout", func(c cluster) {
		etcd := c.leader().Processes("etcd")
		c.Expect(etcd).To(HaveLen(1))
		c.Eventually(agenttest.WriteTimeouts).WithArguments(etcd[0].PID, agent.PeerPort).Should(HaveEach(1500 * time.Millisecond))
	})
	c.step("one that reboots rejoins without the manager", func(c cluster) {
		names, h := c.machineNames(), c.leader()
		url := read[etcdv1.EtcdMember](c, h.Name()).Status.ClientURL
		heal := c.cutOffManager(h)
		c.must(h.PowerOff())
		c.Eventually(c.put).WithArguments(c.etcdClient(), "while away").Should(Succeed())
		c.must(h.PowerOn())
		rebooted := c.etcdClient(url)
		c.Eventually(func() (*clientv3.GetResponse, error) { return rebooted.Get(c.bounded(), "while away") }).Should(HaveField("Count", int64(1)))
		c.Eventually(h.Processes).WithArguments("etcd-agent").Should(HaveLen(1))
		heal()
		c.Expect(c.awaitWhole()).To(Equal(names))
	})
	c.step("one that gets a new address is replaced", func(c cluster) {
		h := c.follower()
		c.must(h.ChangeAddress())
		c.expectReportedThenReplaced(h, "address has changed", h.Address().String())
	})
	expectNoWriteLost()
}

func TestIPv6OnlyHosts(t *testing.T) {
	t.Parallel()
	prerequisite.Require(t, lab.ContainersAvailable())
	hosts := labv1.LabMachineSpec{HostKind: labv1.Container, Network: labv1.IPv6Only}
	c := runningCluster(t, lab.ClusterOptions{Host: hosts})
	c.expectJoinOnMainAddress(hosts)
	c.Expect(c.status().Endpoints).To(HavePrefix("https://["))
}

func TestSettingsTakeEffectOnTheHost(t *testing.T) {
	t.Parallel()
	prerequisite.Require(t, lab.ContainersAvailable())
	const (
		awkward = " \tleading: \"both\" 'quotes' \\n $HOME `id` ${#list[@]} {{.Names}} #é\r\n\n- trailing \n\n"
		binary  = "\x00\xff{{ ds.meta_data.hostname }}\r"
		suite   = tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
	)
	c := draft(t, sharedManager, lab.ClusterOptions{Host: containerHosts})
	config := &c.manifest.Etcd.Spec.EtcdadmConfigSpec
	config.Files = []bootstrapv1.File{
		{Path: "/srv/inline", Content: awkward, Owner: "daemon:daemon", Permissions: "0640"},
		{Path: "/srv/secret", ContentFrom: &bootstrapv1.SecretSource{Secret: bootstrapv1.SecretKey{Name: "content", Key: "file"}}},
	}
	config.PostEtcdadmCommands = []string{
		"cat >/srv/command <<'END'\n" + awkward + "END",
		". /etc/etcd/etcdctl.env && /opt/bin/etcdctl put joined {{ ds.meta_data.hostname }}",
	}
	config.ExtraArgs = map[string]string{"quota-backend-bytes": "123456789"}
	config.CipherSuites = tls.CipherSuiteName(suite)
	c.create(&corev1.Secret{ObjectMeta: c.meta("content"), Data: map[string][]byte{"file": []byte(binary)}})
	c.create(c.manifest.Objects()...)
	h := c.host(c.awaitWhole()[0])

	c.step("files and contentFrom", func(c cluster) {
		c.Expect(string(c.fileOn(h, "/srv/inline"))).To(Equal(awkward))
		c.Expect(c.runOn(h, "stat", "--printf=%U:%G %a", "/srv/inline")).To(Equal("daemon:daemon 640"))
		c.Expect(string(c.fileOn(h, "/srv/secret"))).To(Equal(binary))
	})
	c.step("postEtcdadmCommands and etcdctl.env", func(c cluster) {
		c.Eventually(h.Run).WithArguments(c.ctx, "sh", "-c", ". /etc/etcd/etcdctl.env && /opt/bin/etcdctl get --print-value-only joined").Should(Equal(h.Name() + "\n"))
		c.Expect(string(c.fileOn(h, "/srv/command"))).To(Equal(awkward))
	})
	c.step("extraArgs", func(c cluster) {
		c.Expect(c.etcdClient().Status(c.bounded(), c.status().Endpoints)).To(HaveField("DbSizeQuota", int64(123456789)))
	})
	c.step("cipherSuites", func(c cluster) {
		handshake := func(offer uint16) error {
			config, err := c.TLSConfig(c.ctx)
			c.must(err)
			config.MaxVersion, config.CipherSuites = tls.VersionTLS12, []uint16{offer}
			conn, err := (&tls.Dialer{Config: config}).DialContext(c.bounded(), "tcp", netip.AddrPortFrom(h.Address(), agent.ClientPort).String())
			if err != nil {
				return err
			}
			return conn.Close()
		}
		c.Expect(handshake(suite)).To(Succeed())
		c.Expect(handshake(tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384)).To(MatchError(ContainSubstring("handshake failure")))
	})
}
