package e2e

import (
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func TestJoinsThatFail(t *testing.T) {
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{})
	expectNoWriteLost, sole := c.startLoad(), c.machineNames()
	setJoinTimeout := func(c cluster, seconds int32) {
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Remediation.JoinTimeoutSeconds = &seconds })
	}
	// failingLearner returns the next Machine once it is a learner whose etcd cannot start.
	failingLearner := func(c cluster) string {
		name := c.awaitNewMachines(1, sole...)[0]
		c.occupyPeerPort(c.host(name))
		c.powerOn(name)
		c.awaitMember(name, etcdv1.JoinedCondition, isFalse("address already in use"))
		c.Eventually(c.Members).WithArguments(c.ctx).Should(ContainElement(And(HaveField("IsLearner", true), HaveField("Name", ""))))
		return name
	}
	c.roll(poweredOffHosts)

	c.step("a learner whose etcd never starts is named, removed and retried with back-off", func(c cluster) {
		name := failingLearner(c)
		setJoinTimeout(c, 1)
		c.awaitGone(name)
		c.Eventually(c.memberNames).Should(Equal(sole))
		c.Eventually(c.Events).WithArguments(c.ctx).Should(ContainElement(hasReason(plan.ReasonJoinFailed, name, "address already in use")))
		// The later hosts never boot. However late a poll comes, it finds a pause that has grown.
		c.await(etcdv1.ProgressingCondition, And(hasReason(plan.ReasonBackingOff), HaveField("Message", Not(ContainSubstring("for 5s")))))
	})
	c.step("a nameless learner whose Machine is gone is removed, and the next join works", func(c cluster) {
		setJoinTimeout(c, 0)
		earlier := without(c.machineNames(), sole...)
		c.roll(poweredOffHosts)
		c.awaitGone(earlier...)
		c.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonWaitingForHost))
		name := failingLearner(c)
		c.setNextHosts(plainHosts)
		c.forceAway(name)
		c.awaitReplaced(sole...)
	})
	expectNoWriteLost()
}

func TestDeletedMachinesAreHeldUntilTheirMembersCanLeave(t *testing.T) {
	t.Parallel()
	c := threeMembers(t, plainHosts)
	expectNoWriteLost := c.startLoad()
	c.step("the leader's", func(c cluster) {
		name := c.leader().Name()
		c.delete(&clusterv1.Machine{ObjectMeta: c.meta(name)})
		c.awaitReplaced(name)
	})
	c.step("all at once", func(c cluster) {
		old := c.machineNames()
		c.setNextHosts(poweredOffHosts)
		c.must(shared.Client.DeleteAllOf(c.ctx, &clusterv1.Machine{}, client.InNamespace(c.Namespace)))
		replacements := c.awaitNewMachines(3, old...)
		c.Consistently(func() []string { return c.names(&labv1.LabMachineList{}) }).Should(ContainElements(old))
		c.Eventually(c.memberNames).Should(Equal(old))
		c.powerOn(replacements...)
		c.Expect(c.awaitReplaced(old...)).To(Equal(replacements))
	})
	expectNoWriteLost()
}

func TestRemediateMachineReplacesEvenASoleMember(t *testing.T) {
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{})
	expectNoWriteLost, name := c.startLoad(), c.machineNames()[0]
	c.annotateMachine(name, clusterv1.RemediateMachineAnnotation)
	c.awaitReplaced(name)
	expectNoWriteLost()
}

func TestLongMembershipChangedBehindTheControllersBack(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := threeMembers(t, labv1.LabMachineSpec{AddressPoolSize: 3})
	expectNoWriteLost := c.startLoad()

	c.step("a new host gets the address of a member whose Machine was forced away", func(c cluster) {
		h := c.follower()
		c.forceAway(h.Name())
		c.delete(&labv1.LabMachine{ObjectMeta: c.meta(h.Name())})
		c.awaitReplaced(h.Name())
		c.Expect(c.Hosts(c.ctx)).To(ContainElement(HaveField("Address()", h.Address())))
	})
	c.setNextHosts(plainHosts)

	c.step("a member that a user removes is replaced", func(c cluster) {
		h, etcd := c.follower(), c.etcdClient()
		id, err := strconv.ParseUint(read[etcdv1.EtcdMember](c, h.Name()).Status.MemberID, 16, 64)
		c.must(err)
		// etcd refuses while a member has been connected for less than five seconds, and a reply may be lost.
		c.Eventually(func() error { _, err := etcd.MemberRemove(c.bounded(), id); return err }).Should(Or(Succeed(), MatchError(rpctypes.ErrMemberNotFound)))
		c.awaitReplaced(h.Name())
	})

	// Only the leader can say that a learner has caught up, so it must be found without a Machine too.
	stray := c.leader()
	c.step("a live member without a Machine is reported and counted, not removed", func(c cluster) {
		c.forceAway(stray.Name())
		c.await(clusterv1.AvailableCondition, isTrue("4 of 4 voters"))
		c.await(etcdv1.MembersHealthyCondition, hasReason(plan.ReasonStrayMember, "has no Machine"))
		c.shortenTimeout()
		c.Consistently(c.status).Should(HaveField("StrayMembers", ConsistOf(HaveField("Name", stray.Name()))))
	})
	c.step("once it is dead it is removed, with what is left of its Machine", func(c cluster) {
		c.must(stray.PowerOff())
		c.awaitWhole()
		c.Eventually(c.status).Should(HaveField("StrayMembers", BeEmpty()))
	})
	expectNoWriteLost()
}
