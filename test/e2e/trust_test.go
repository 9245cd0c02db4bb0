package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func TestAHostTrustsOnlyTheControllerAndHoldsNoCAKey(t *testing.T) {
	t.Parallel()
	prerequisite.Require(t, lab.ContainersAvailable())
	c := newCluster(t, lab.ClusterOptions{Host: labv1.LabMachineSpec{HostKind: labv1.Container, Boot: labv1.NeverBoots}})
	h := c.host(c.awaitNewMachines(1)[0])

	heal := c.cutOffManager(h)
	c.step("a tampered agent is refused", func(c cluster) {
		c.must(h.PowerOn())
		c.must(h.WaitUp(c.bounded()))
		c.Eventually(agent.Deliver).WithArguments(c.ctx, transport.Direct{}, h.Address().String(), c.tamperedAgents()).Should(MatchError(saying("refused", "SHA-256")))
		c.Expect(h.ReadFile(agent.BinaryPath)).Error().To(MatchError(os.ErrNotExist))
	})
	c.step("a noexec mount shows in the status, and the same host joins once it is lifted", func(c cluster) {
		c.runOn(h, "mount", "--bind", "-o", "noexec", "/opt", "/opt")
		heal()
		c.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonStepFailed, h.Name(), "/opt/etcd-agent", "Permission denied", "without noexec"))
		c.Expect(h.ReadFile(agent.BinaryPath)).Error().To(MatchError(os.ErrNotExist))
		c.runOn(h, "mount", "-o", "remount,bind,exec", "/opt")
		c.Expect(c.awaitWhole()).To(ConsistOf(h.Name()))
	})

	c.step("the agent refuses an etcd client's certificate", func(c cluster) {
		pin := read[clusterv1.Machine](c, h.Name()).Annotations[etcdv1.AgentPinAnnotation]
		ask := func(pair pki.KeyPair) error {
			certificate, err := pair.TLS()
			c.must(err)
			caller := agent.NewClient(transport.Direct{}, agent.Credentials{Certificate: certificate}, agent.Target{Address: h.Address().String(), Name: h.Name(), Pin: pin})
			defer caller.Close()
			_, err = caller.Status(c.ctx)
			return err
		}
		agentCA, err := pki.ParseCA(c.keyPair(bootstrap.AgentCASecretName(c.Name)), time.Now())
		c.must(err)
		controller, err := agentCA.IssueControllerClient(pki.Validity{From: time.Now(), For: time.Hour})
		c.must(err)
		c.Eventually(ask).WithArguments(controller).Should(Succeed())
		c.Expect(ask(c.keyPair(c.Name + "-apiserver-etcd-client"))).NotTo(Succeed())
	})

	const serverKey = "/etc/etcd/pki/server.key"
	caKeys := []string{c.trace(c.keyPair(c.caName()).Key), c.trace(c.keyPair(bootstrap.AgentCASecretName(c.Name)).Key)}
	c.step("the user data holds no CA key and no member key", func(c cluster) {
		userData := string(h.UserData())
		c.Expect(strings.Count(userData, "PRIVATE KEY-----")).To(Equal(2), "one key, the one-time identity, begins and ends in the clear")
		keys := slices.Clone(caKeys)
		for _, path := range []string{serverKey, "/etc/etcd/pki/peer.key", "/etc/etcd/pki/etcdctl-etcd-client.key", agent.KeyPath} {
			keys = append(keys, c.trace(c.fileOn(h, path)))
		}
		for _, key := range keys {
			c.Expect(userData).NotTo(ContainSubstring(key))
		}
	})
	c.step("the host holds no CA key", func(c cluster) {
		holding := func(traces ...string) (paths []string) {
			c.must(h.WalkFiles(func(path string, data []byte) error {
				if slices.ContainsFunc(traces, func(trace string) bool { return bytes.Contains(data, []byte(trace)) }) {
					paths = append(paths, path)
				}
				return nil
			}))
			return paths
		}
		c.Expect(holding(c.trace(c.fileOn(h, serverKey)))).To(ContainElement(HaveSuffix("/server.key")), "the search finds a key that is there")
		c.Expect(holding(caKeys...)).To(BeEmpty())
	})
}

func (c cluster) keyPair(secret string) pki.KeyPair {
	c.t.Helper()
	data := read[corev1.Secret](c, secret).Data
	return pki.KeyPair{Certificate: data[corev1.TLSCertKey], Key: data[corev1.TLSPrivateKeyKey]}
}

// trace is a line of a PEM key that no other key has. Unlike the whole, it survives quoting and indenting.
func (c cluster) trace(key []byte) string {
	c.t.Helper()
	lines := strings.Split(string(key), "\n")
	c.Expect(len(lines)).To(BeNumerically(">", 3))
	c.Expect(lines[2]).To(HaveLen(64))
	return lines[2]
}

// tamperedAgents differ from the real ones in a single bit.
func (c cluster) tamperedAgents() []agent.Binary {
	c.t.Helper()
	binaries, err := agent.LoadBinaries(filepath.Join(shared.Checkout, "bin"))
	c.must(err)
	for i := range binaries {
		program, err := os.ReadFile(binaries[i].Path)
		c.must(err)
		program[len(program)/2] ^= 1
		binaries[i].Path = filepath.Join(c.t.TempDir(), "agent")
		c.must(os.WriteFile(binaries[i].Path, program, 0o600))
	}
	return binaries
}
