package e2e

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func TestScalesUpAndDownUnderLoad(t *testing.T) {
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{FailureDomains: []string{"a", "b", "c"}})
	expectNoWriteLost := c.startLoad()
	scale := func(c cluster, replicas int32) {
		before, machines := c.machineNames(), c.watchMachines()
		c.must(c.Scale(c.ctx, replicas))
		c.Expect(c.awaitWhole()).To(ContainElements(before))
		c.Expect(machines()).To(Equal(tally{Made: 2, Peak: int(replicas)}))
	}
	c.step("to 3, over the failure domains", func(c cluster) {
		scale(c, 3)
		in := func(domain string) OmegaMatcher { return HaveField("Spec.FailureDomain", domain) }
		c.Expect(c.Machines(c.ctx)).To(ConsistOf(in("a"), in("b"), in("c")))
	})
	c.step("to 5", func(c cluster) { scale(c, 5) })
	c.step("two of five die, and it returns to five", func(c cluster) {
		dead := c.machineNames()[:2]
		for _, name := range dead {
			c.must(c.host(name).PowerOff())
		}
		c.awaitRepair(dead...)
	})
	c.step("to 7", func(c cluster) { scale(c, 7) })
	c.step("to 1, which keeps the Machine without delete-machine", func(c cluster) {
		// Left to itself, the controller would keep the leader.
		kept := c.follower().Name()
		for _, name := range without(c.machineNames(), kept) {
			c.annotateMachine(name, clusterv1.DeleteMachineAnnotation)
		}
		c.must(c.Scale(c.ctx, 1))
		c.Expect(c.awaitWhole()).To(ConsistOf(kept))
	})
	expectNoWriteLost()
}

func TestAnotherHostInitialisesWhenTheFirstVanishes(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.ClusterOptions{Replicas: 3, Host: poweredOffHosts})
	names := c.awaitNewMachines(3)
	c.setNextHosts(plainHosts)
	first, others := names[0], names[1:]
	c.occupyPeerPort(c.host(first))
	c.powerOn(first)
	c.awaitMember(first, etcdv1.HealthyCondition, isFalse("address already in use"))
	c.powerOn(others...)
	for _, name := range others {
		c.awaitMember(name, etcdv1.InstalledCondition, isTrue())
	}
	c.Expect(c.status().Initialized).To(BeFalse())

	c.delete(&clusterv1.Machine{ObjectMeta: c.meta(first)})
	c.Expect(c.awaitReplaced(first)).To(ContainElements(others))
}

func TestLongTheLastOfManyTemplateChangesWins(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{})
	original := c.machineNames()
	expectNoWriteLost, machines := c.startLoad(), c.watchMachines()

	c.step("changing back keeps the member", func(c cluster) {
		c.roll(poweredOffHosts)
		c.awaitNewMachines(1, original...)
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.InfrastructureTemplate.Name = c.manifest.Template.Name })
		c.Expect(c.awaitWhole()).To(Equal(original))
	})
	c.step("changing twice more in mid-rollout", func(c cluster) {
		c.roll(plainHosts)
		c.awaitNewMachines(1, original...)
		c.roll(plainHosts)
		c.roll(plainHosts)
		infra := read[labv1.LabMachine](c, c.awaitReplaced(original...)[0])
		c.Expect(infra.Annotations).To(HaveKeyWithValue(clusterv1.TemplateClonedFromNameAnnotation, c.etcd().Spec.InfrastructureTemplate.Name))
	})
	c.Expect(machines().Peak).To(Equal(2))
	expectNoWriteLost()
}

func TestLongRollsWithinASmallAddressPool(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{Replicas: 3, Host: labv1.LabMachineSpec{AddressPoolSize: 3}})
	expectNoWriteLost := c.startLoad()
	for surge := range int32(2) {
		c.step(fmt.Sprint("maxSurge ", surge), func(c cluster) {
			old, machines := c.machineNames(), c.watchMachines()
			c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Rollout.MaxSurge = &surge })
			c.roll(labv1.LabMachineSpec{AddressPoolSize: 3 + surge})
			c.awaitReplaced(old...)
			c.Expect(machines()).To(Equal(tally{Made: 3, Peak: 3 + int(surge)}))
		})
	}
	expectNoWriteLost()
}

func TestOneAddressIsChosenAmongManyInChangingOrder(t *testing.T) {
	t.Parallel()
	hosts := labv1.LabMachineSpec{Network: labv1.ExtraAddresses}
	c := runningCluster(t, lab.ClusterOptions{Host: hosts})
	c.step("the lowest, where it answers", func(c cluster) { c.expectJoinOnMainAddress(hosts) })
	c.step("the next, where it does not", func(c cluster) { c.expectJoinOnMainAddress(labv1.LabMachineSpec{Report: labv1.DeadAddressToo}) })
}

func TestAHostIsFoundAlthoughItsAddressIsMisreported(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.ClusterOptions{Host: labv1.LabMachineSpec{Report: labv1.DeadAddressOnly}})
	name := c.awaitNewMachines(1)[0]
	expectOwnAddress := func(c cluster, name string) {
		c.Expect(c.status().Endpoints).To(Equal("https://" + netip.AddrPortFrom(c.host(name).Address(), agent.ClientPort).String()))
	}
	pointAt := func(c cluster, address string) {
		update(c, name, func(m *clusterv1.Machine) { m.Annotations[etcdv1.AddressAnnotation] = address })
	}

	c.step("an annotation that names another host enrols nothing", func(c cluster) {
		c.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonWaitingForHost, "Nothing listens"))
		other := newCluster(c.t, lab.ClusterOptions{Host: labv1.LabMachineSpec{Report: labv1.CIDRReport}})
		otherName := other.awaitNewMachines(1)[0]
		pointAt(c, other.host(otherName).Address().String())
		c.awaitMember(name, etcdv1.ProvisionedCondition, isFalse("not this Machine's agent"))
		c.Expect(read[clusterv1.Machine](c, name).Annotations).NotTo(HaveKey(etcdv1.AgentPinAnnotation))

		c.Expect(other.awaitWhole()).To(ConsistOf(otherName), "the host with an address in CIDR form")
		expectOwnAddress(other, otherName)
	})
	c.step("one that names its own host does", func(c cluster) {
		pointAt(c, c.host(name).Address().String())
		c.Expect(c.awaitWhole()).To(ConsistOf(name))
		expectOwnAddress(c, name)
	})
}

// expectJoinOnMainAddress rolls a sole member, so that its successor's peer URL is used too.
func (c cluster) expectJoinOnMainAddress(hosts labv1.LabMachineSpec) {
	c.t.Helper()
	expectNoWriteLost, old := c.startLoad(), c.machineNames()
	c.roll(hosts)
	h := c.host(c.awaitReplaced(old...)[0])
	at := func(port uint16) OmegaMatcher {
		return ConsistOf("https://" + netip.AddrPortFrom(h.Address(), port).String())
	}
	c.Eventually(c.Members).WithArguments(c.ctx).Should(ConsistOf(And(HaveField("PeerURLs", at(agent.PeerPort)), HaveField("ClientURLs", at(agent.ClientPort)))))
	for _, path := range []string{"/etc/etcd/pki/server.crt", "/etc/etcd/pki/peer.crt"} {
		certificates, err := cert.ParseCertsPEM(c.fileOn(h, path))
		c.must(err)
		c.Expect(certificates[0].VerifyHostname(h.Address().String())).To(Succeed(), path)
	}
	expectNoWriteLost()
}

func TestOnlySomeChangesRoll(t *testing.T) {
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{})
	name, machines := c.machineNames()[0], c.watchMachines()
	expectNoRollout := func(c cluster) {
		c.Expect(c.awaitWhole()).To(ConsistOf(name))
		c.Expect(machines().Made).To(BeZero())
	}

	c.step("a v before the version rolls nothing", func(c cluster) {
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) {
			spec.EtcdadmConfigSpec.CloudInitConfig.Version = "v" + spec.EtcdadmConfigSpec.CloudInitConfig.Version
		})
		expectNoRollout(c)
	})
	c.step("metadata changes in place", func(c cluster) {
		machine := func() *clusterv1.Machine { return read[clusterv1.Machine](c, name) }
		for _, key := range []string{"example.com/first", "example.com/second"} {
			c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) {
				spec.MachineTemplate.Metadata = etcdv1.MachineMetadata{Labels: map[string]string{key: "l"}, Annotations: map[string]string{key: "a"}}
			})
			c.Eventually(machine).Should(And(HaveField("Labels", HaveKeyWithValue(key, "l")), HaveField("Annotations", HaveKeyWithValue(key, "a"))))
		}
		c.Expect(machine().Labels).NotTo(HaveKey("example.com/first"))
		c.Expect(machine().Annotations).NotTo(HaveKey("example.com/first"))
		expectNoRollout(c)
	})
	c.step("rollout.after waits for its time", func(c cluster) {
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) {
			spec.Rollout.After = new(metav1.NewTime(time.Now().Add(time.Hour)))
		})
		expectNoRollout(c)
	})
	c.step("rollout.after rolls once", func(c cluster) {
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) {
			spec.Rollout.After = new(metav1.NewTime(time.Now().Add(2 * time.Second)))
		})
		c.awaitReplaced(name)
		c.Expect(machines().Made).To(Equal(1))
	})
}

func TestAPauseHoldsEverythingAndSaysWhereItComesFrom(t *testing.T) {
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{})
	old := c.machineNames()
	update(c, c.Name, func(cluster *clusterv1.Cluster) { cluster.Spec.Paused = new(true) })
	c.await(clusterv1.PausedCondition, isTrue("Cluster "+c.Name, "spec.paused"))
	c.roll(plainHosts)
	c.expectUntouched(old)

	c.annotate(clusterv1.PausedAnnotation, "")
	update(c, c.Name, func(cluster *clusterv1.Cluster) { cluster.Spec.Paused = nil })
	c.await(clusterv1.PausedCondition, isTrue("EtcdadmCluster", clusterv1.PausedAnnotation))
	c.expectUntouched(old)

	update(c, c.EtcdName, func(etcd *etcdv1.EtcdadmCluster) { delete(etcd.Annotations, clusterv1.PausedAnnotation) })
	c.awaitReplaced(old...)
	c.await(clusterv1.PausedCondition, isFalse())
}

func TestAClusterAtRestIsQuietAndSmall(t *testing.T) {
	t.Parallel()
	const megabyte = 1000 * 1000
	c := draft(t, "at-rest", lab.ClusterOptions{Replicas: 3})
	manager := c.startManager("--namespace=" + c.Namespace)
	c.create(c.manifest.Objects()...)
	names := c.awaitWhole()
	expectNoWriteLost := c.startFullLoad()

	// A probe that times out on a busy machine is rightly reported, so the quiet may begin late.
	c.Eventually(func(g Gomega) {
		writes, err := shared.Writes(c.Namespace)
		c.must(err)
		g.Expect(writes).NotTo(BeEmpty())
		last := writes[len(writes)-1]
		g.Expect(time.Since(last.Time)).To(BeNumerically(">", 2*restingPoll+restingPoll/2), "the time since %s", last)
	}).WithPolling(3 * time.Second).Should(Succeed())

	usage, err := manager.Usage()
	c.must(err)
	t.Logf("the manager has %d MB resident", usage.ResidentBytes/megabyte)
	c.Expect(usage.ResidentBytes).To(BeNumerically("<", 80*megabyte))
	for _, name := range names {
		agents := c.host(name).Processes("etcd-agent")
		c.Expect(agents).To(ConsistOf(HaveField("ResidentBytes", BeNumerically("<", 25*megabyte))))
		t.Logf("the agent on %s has %d MB resident", name, agents[0].ResidentBytes/megabyte)
	}
	expectNoWriteLost()
}
