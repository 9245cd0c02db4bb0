package aws_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

func testFlavor(t *testing.T, m *management) {
	g := NewWithT(t)
	c, manifest := m.generate(t, "prod")
	balancer := m.create(t, c, manifest)
	_, err := proc.Output(m.applyCommand(strings.ReplaceAll(manifest, "m6i.large", "m6i.xlarge")))
	g.Expect(err).To(MatchError(ContainSubstring("AWSMachineTemplate.Spec is immutable")), "the provider's webhooks must be at work")

	hosts := m.awaitHosts(t, c)
	g.Expect(hosts).To(ConsistOf(HaveField("Zone", region+"a"), HaveField("Zone", region+"b"), HaveField("Zone", region+"c")))
	var secrets []string
	for _, h := range hosts {
		g.Expect(h.machine.Spec.FailureDomain).To(Equal(h.Zone))
		g.Expect(h.Image).To(Equal(imageID), "the provider finds the image by the control plane's version")

		ours := &corev1.Secret{}
		must(t, m.Client.Get(t.Context(), c.Key(*h.machine.Spec.Bootstrap.DataSecretName), ours))
		names := m.userDataSecrets(t, h.instance)
		secrets = append(secrets, names...)
		fetched := m.fetchUserData(t, names)
		g.Expect(bytes.Equal(fetched, ours.Data["value"])).To(BeTrue(), "%s must get the user data of %s", h.ID, h.machine.Name)
		g.Expect(bytes.Contains(fetched, []byte(agent.ReceiverPath))).To(BeTrue(), "the user data must hold the agent's receiver")

		admitted := m.admitted(t, h.instance)
		g.Expect(admitted).To(ConsistOf("2379 from prod-controlplane", "2379 from "+managementCIDR, "2380 from prod-node", "2382 from "+managementCIDR))
		g.Expect(m.groupNames(t, h.instance)).To(ContainElement("prod-node"), "its peers admit that group")
		t.Logf("%s is %s at %s in %s, with %d bytes of user data. It admits %s.", h.machine.Name, h.ID, h.Address, h.Zone, len(fetched), strings.Join(admitted, ", "))
	}
	g.Expect(m.account.targetGroups(t.Context(), balancer)).To(ContainElement(targetGroup{Port: 6443, Protocol: "HTTPS", Path: "/readyz"}))

	var silent []OmegaMatcher
	for _, h := range hosts {
		silent = append(silent, ContainSubstring("Nothing listens on port %d of %s", agent.Port, h.Address))
	}
	t.Log("Status:", awaitProgress(t, c, Or(silent...)))

	must(t, m.Client.Delete(t.Context(), &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name}}))
	g.Eventually(m.account.instances).WithArguments(t.Context(), c).Should(BeEmpty())
	for _, name := range secrets {
		_, err := m.account.secret(t.Context(), name)
		g.Expect(err).To(MatchError(ContainSubstring("ResourceNotFoundException")), "user data must go with its instance")
	}
	g.Eventually(c.Names).WithArguments(t.Context(), &clusterv1.ClusterList{}).Should(BeEmpty())
}

type host struct {
	instance
	machine clusterv1.Machine
}

// awaitHosts waits until the cluster has three etcd Machines, an instance for each, and no other instance.
func (m *management) awaitHosts(t *testing.T, c *lab.Cluster) (hosts []host) {
	t.Helper()
	NewWithT(t).Eventually(func(g Gomega) {
		machines, err := c.Machines(t.Context())
		g.Expect(err).NotTo(HaveOccurred())
		instances, err := m.account.instances(t.Context(), c)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(instances).To(HaveLen(3))
		g.Expect(len(machines)).To(Equal(3), "the number of Machines")
		hosts = nil
		for _, machine := range machines {
			i := slices.IndexFunc(instances, func(i instance) bool { return strings.HasSuffix(machine.Spec.ProviderID, "/"+i.ID) })
			g.Expect(i).NotTo(Equal(-1), "%s has no instance", machine.Name)
			hosts = append(hosts, host{instances[i], machine})
		}
	}).Should(Succeed())
	return hosts
}

// awaitProgress returns the message of the EtcdadmCluster's condition Progressing once it matches.
func awaitProgress(t *testing.T, c *lab.Cluster, matcher OmegaMatcher) (message string) {
	t.Helper()
	NewWithT(t).Eventually(func(g Gomega) {
		etcd, err := c.Get(t.Context())
		g.Expect(err).NotTo(HaveOccurred())
		progress := meta.FindStatusCondition(etcd.Status.Conditions, etcdv1.ProgressingCondition)
		g.Expect(progress).To(HaveField("Message", matcher))
		message = progress.Message
	}).Should(Succeed())
	return message
}

var secretsInScript = regexp.MustCompile(`SECRET_PREFIX="(.+)"\nCHUNKS="(\d+)"`)

// userDataSecrets names the secrets that an instance is told to fetch and join. Its own user data is only the script for that.
func (m *management) userDataSecrets(t *testing.T, i instance) (names []string) {
	t.Helper()
	script, err := m.account.userData(t.Context(), i)
	must(t, err)
	match := secretsInScript.FindStringSubmatch(string(script))
	NewWithT(t).Expect(match).NotTo(BeEmpty(), "the user data of %s names no secret", i.ID)
	count, err := strconv.Atoi(match[2])
	must(t, err)
	for chunk := range count {
		names = append(names, fmt.Sprint(match[1], "-", chunk))
	}
	return names
}

func (m *management) fetchUserData(t *testing.T, secrets []string) []byte {
	t.Helper()
	var packed bytes.Buffer
	for _, name := range secrets {
		chunk, err := m.account.secret(t.Context(), name)
		must(t, err)
		packed.Write(chunk)
	}
	reader, err := gzip.NewReader(&packed)
	must(t, err)
	data, err := io.ReadAll(reader)
	must(t, err)
	return data
}

// admitted lists, as "PORT from SOURCE", all that any rule of an instance lets in on the ports of etcd and the agent.
func (m *management) admitted(t *testing.T, i instance) (found []string) {
	t.Helper()
	groups, err := m.account.securityGroups(t.Context())
	must(t, err)
	for _, id := range i.Groups {
		for _, rule := range groups[id].Rules {
			sources := slices.Concat(rule.IPv4, rule.IPv6)
			for _, source := range rule.Groups {
				sources = append(sources, groups[source].Name)
			}
			for _, port := range []int{agent.ClientPort, agent.PeerPort, agent.Port} {
				if rule.Protocol == "-1" || (rule.Protocol == "tcp" && rule.From <= port && port <= rule.To) {
					for _, source := range sources {
						found = append(found, fmt.Sprint(port, " from ", source))
					}
				}
			}
		}
	}
	slices.Sort(found)
	return found
}

func (m *management) groupNames(t *testing.T, i instance) (names []string) {
	t.Helper()
	groups, err := m.account.securityGroups(t.Context())
	must(t, err)
	for _, id := range i.Groups {
		names = append(names, groups[id].Name)
	}
	return names
}
