package e2e

import (
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

// threeMembers is a running cluster that repairs nothing by the clock until a test shortens its timeout.
func threeMembers(t *testing.T, hosts labv1.LabMachineSpec) cluster {
	t.Helper()
	c := newCluster(t, lab.ClusterOptions{Replicas: 3, Host: hosts})
	c.lengthenTimeout()
	c.awaitWhole()
	return c
}

func TestAFailingMemberIsReportedAndThenReplaced(t *testing.T) {
	t.Parallel()
	c := threeMembers(t, plainHosts)
	expectNoWriteLost := c.startLoad()
	c.step("it refuses connections", func(c cluster) {
		h := c.follower()
		c.must(h.StopEtcd())
		c.expectReportedThenReplaced(h, "Its agent says")
	})
	c.step("it hangs, as the leader", func(c cluster) {
		h := c.leader()
		c.must(h.FreezeEtcd())
		c.expectReportedThenReplaced(h, "probe failed")
	})
	c.step("it answers, but serves nothing", func(c cluster) {
		prerequisite.Require(c.t, lab.PartitionsAvailable())
		h := c.follower()
		c.cutOffPeers(h)
		c.expectReportedThenReplaced(h, "It answers, but")
	})
	c.step("it dies while the spec is invalid", func(c cluster) {
		h, good := c.follower(), c.etcd().Spec.EtcdadmConfigSpec.CloudInitConfig.Version
		c.editSpec(askForVersion("3.4.14"))
		c.await(etcdv1.SpecValidCondition, isFalse())
		c.must(h.PowerOff())
		c.shortenTimeout()
		c.awaitGone(h.Name())
		c.lengthenTimeout()
		c.Eventually(c.status).Should(HaveField("ReadyReplicas", int32(3)))
		repaired := c.machineNames()
		c.editSpec(askForVersion(good))
		c.Expect(c.awaitWhole()).To(Equal(repaired))
	})
	expectNoWriteLost()
}

func (c cluster) expectReportedThenReplaced(h *host.Host, words ...string) {
	c.t.Helper()
	before, machines := c.machineNames(), c.watchMachines()
	c.awaitMember(h.Name(), etcdv1.HealthyCondition, isFalse(words...))
	c.await(etcdv1.MembersHealthyCondition, isFalse(h.Name()))
	c.await(clusterv1.AvailableCondition, isTrue())
	c.Expect(c.status().Ready).To(BeFalse())
	c.Expect(machines().Made).To(BeZero())

	since := c.awaitUnhealthy(h.Name())
	added := without(c.awaitRepair(h.Name()), before...)
	c.Expect(machines().Made).To(Equal(1))
	c.Expect(read[clusterv1.Machine](c, added[0]).CreationTimestamp.Time).To(BeTemporally(">=", since.Add(shortTimeout)))
}

func TestLongAWipedHostIsReplaced(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := threeMembers(t, plainHosts)
	expectNoWriteLost := c.startLoad()
	c.step("it has lost its data", func(c cluster) {
		h := c.follower()
		c.must(h.WipeData())
		c.awaitMember(h.Name(), etcdv1.HealthyCondition, isFalse("data is gone"))
		c.expectNoEtcd(h)
		c.expectReportedThenReplaced(h)
	})
	c.step("it has an empty disk", func(c cluster) {
		h := c.follower()
		c.must(h.Wipe())
		c.awaitUnhealthy(h.Name())
		c.Expect(h.ReadFile(agent.BinaryPath)).Error().To(MatchError(os.ErrNotExist), "it is not enrolled again")
		c.expectReportedThenReplaced(h)
	})
	expectNoWriteLost()
}

func (c cluster) expectNoEtcd(h *host.Host) {
	c.t.Helper()
	c.Consistently(h.Processes, 3*time.Second, 200*time.Millisecond).WithArguments("etcd").Should(BeEmpty())
}

func TestLongAMemberThatComesBackStays(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := threeMembers(t, plainHosts)
	expectNoWriteLost, names := c.startLoad(), c.machineNames()
	c.step("before the timeout", func(c cluster) {
		h, machines := c.leader(), c.watchMachines()
		c.must(h.PowerOff())
		c.awaitUnhealthy(h.Name())
		c.must(h.PowerOn())
		c.Expect(c.awaitWhole()).To(Equal(names))
		c.Expect(read[etcdv1.EtcdMember](c, h.Name()).Status.UnhealthySince).To(BeNil())
		c.Expect(machines().Made).To(BeZero())
	})
	c.step("after it, while its replacement is not ready", func(c cluster) {
		h := c.follower()
		c.setNextHosts(poweredOffHosts)
		c.must(h.PowerOff())
		c.shortenTimeout()
		replacement := c.awaitNewMachines(1, names...)
		c.await(clusterv1.RemediatingCondition, isTrue(h.Name()))
		c.must(h.PowerOn())
		c.Expect(c.awaitReplaced(replacement...)).To(Equal(names))
	})
	expectNoWriteLost()
}

func TestLongAMemberThatDiesInMidRolloutAtTheCapIsRepaired(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := threeMembers(t, plainHosts)
	expectNoWriteLost, old, machines := c.startLoad(), c.machineNames(), c.watchMachines()
	c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Rollout.MaxSurge = new(int32(1)) })
	c.roll(poweredOffHosts)
	stalled := c.awaitNewMachines(1, old...)
	c.setNextHosts(plainHosts)

	dead := c.follower()
	c.must(dead.PowerOff())
	c.shortenTimeout()
	c.awaitGone(dead.Name())
	c.lengthenTimeout()
	c.Eventually(c.memberNames).Should(And(HaveLen(3), Not(ContainElement(BeElementOf(dead.Name(), "")))), "the repair does not wait for the stalled host")

	c.powerOn(stalled...)
	c.awaitReplaced(old...)
	c.Expect(machines()).To(Equal(tally{Made: 3, Peak: 4}))
	expectNoWriteLost()
}

func TestLongRepairCanBeTurnedOff(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := threeMembers(t, plainHosts)
	names, h := c.machineNames(), c.follower()
	c.annotate(etcdv1.HealthCheckRetriesAnnotation, "0")
	c.must(h.PowerOff())
	c.shortenTimeout()

	c.step("by healthcheck-retries 0", func(c cluster) {
		c.await(etcdv1.BlockedCondition, isTrue(h.Name(), "Repair is off"))
		c.expectUntouched(names)
	})
	c.step("by suspend, which outlives its EtcdMember", func(c cluster) {
		update(c, h.Name(), func(m *etcdv1.EtcdMember) { m.Spec.Suspend = true })
		c.Eventually(func() map[string]string { return read[clusterv1.Machine](c, h.Name()).Annotations }).Should(HaveKey(etcdv1.SuspendedAnnotation))
		c.delete(&etcdv1.EtcdMember{ObjectMeta: c.meta(h.Name())})
		c.awaitMember(h.Name(), etcdv1.HealthyCondition, isFalse())
		c.Expect(read[etcdv1.EtcdMember](c, h.Name()).Spec.Suspend).To(BeTrue())

		c.annotate(etcdv1.HealthCheckRetriesAnnotation, "never")
		c.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonSuspended, h.Name()))
		c.expectUntouched(names)
	})
	c.step("but not by a healthcheck-retries that is no number", func(c cluster) {
		c.await(etcdv1.SpecValidCondition, isFalse(etcdv1.HealthCheckRetriesAnnotation, `"never"`, shortTimeout.String(), "Use a whole number"))
		update(c, h.Name(), func(m *etcdv1.EtcdMember) { m.Spec.Suspend = false })
		c.awaitRepair(h.Name())
	})
}

func TestLongRepairTimersSurviveARestartOfTheManager(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := draft(t, "restarted", lab.ClusterOptions{Replicas: 3})
	manager := c.startManager("--namespace=" + c.Namespace)
	restart := func(c cluster, meanwhile func()) {
		manager.Kill()
		meanwhile()
		manager = c.startManager("--namespace=" + c.Namespace)
	}
	c.create(c.manifest.Objects()...)
	c.lengthenTimeout()
	names, h := c.awaitWhole(), c.follower()
	url := read[etcdv1.EtcdMember](c, h.Name()).Status.ClientURL
	// runOut has the timeout pass while no manager looks.
	runOut := func(c cluster, since time.Time) {
		c.shortenTimeout()
		c.Eventually(time.Now).Should(BeTemporally(">", since.Add(shortTimeout)))
	}

	c.step("one that ran out does not fire on a member that is back", func(c cluster) {
		machines := c.watchMachines()
		c.must(h.PowerOff())
		since := c.awaitUnhealthy(h.Name())
		restart(c, func() {
			c.must(h.PowerOn())
			c.Eventually(c.put).WithArguments(c.etcdClient(url), "back").Should(Succeed())
			runOut(c, since)
		})
		c.Expect(c.awaitWhole()).To(Equal(names))
		c.Expect(machines().Made).To(BeZero())
	})
	c.step("one on a member that is still down does not start again", func(c cluster) {
		c.lengthenTimeout()
		c.setNextHosts(poweredOffHosts)
		c.must(h.PowerOff())
		since := c.awaitUnhealthy(h.Name())
		restart(c, func() { runOut(c, since) })
		replacement := c.awaitNewMachines(1, names...)
		c.Expect(c.awaitUnhealthy(h.Name())).To(BeTemporally("==", since))
		c.powerOn(replacement...)
		c.awaitRepair(h.Name())
	})
}
