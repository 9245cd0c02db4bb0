package e2e

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func TestNothingIsDestroyedOnDoubt(t *testing.T) {
	t.Parallel()
	c := threeMembers(t, plainHosts)
	expectNoWriteLost, names, machines := c.startLoad(), c.machineNames(), c.watchMachines()

	c.step("the manager alone is cut off from a member", func(c cluster) {
		prerequisite.Require(c.t, lab.PartitionsAvailable())
		h := c.follower()
		heal := c.cutOffManager(h)
		c.awaitMember(h.Name(), etcdv1.HealthyCondition, is(metav1.ConditionUnknown))
		c.shortenTimeout()
		c.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonUnreachable, h.Name(), "Check the network"))
		c.expectUntouched(names)
		c.lengthenTimeout()
		heal()
		c.awaitWhole()
	})
	c.step("two of three are lost, and return", func(c cluster) {
		endpoints := c.status().Endpoints
		for _, name := range names[1:] {
			c.must(c.host(name).PowerOff())
		}
		c.await(etcdv1.BlockedCondition, isTrue("Answering: "+names[0]+".", "Silent:", names[1], names[2], "EtcdRestore"))
		c.await(clusterv1.AvailableCondition, Not(isTrue()))
		c.shortenTimeout()
		c.expectUntouched(names)
		c.Expect(c.status()).To(And(HaveField("Ready", false), HaveField("Endpoints", endpoints)))
		c.lengthenTimeout()
		c.powerOn(names[1:]...)
		c.Expect(c.awaitWhole()).To(Equal(names))
	})
	c.Expect(machines().Made).To(BeZero())
	expectNoWriteLost()
}

func TestASoleMemberThatLostItsDataIsNeverInitialisedAgain(t *testing.T) {
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{})
	names := c.machineNames()
	h := c.host(names[0])
	c.must(h.WipeData())
	c.shortenTimeout()
	c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonNoQuorum, "EtcdRestore"))
	c.expectUntouched(names)
	c.expectNoEtcd(h)
}

// With a single worker, any wait for the hung host that had no end would stop the other cluster for good.
func TestAHungHostHoldsUpNoOtherCluster(t *testing.T) {
	t.Parallel()
	hung, other := draft(t, "one-worker", lab.ClusterOptions{}), draft(t, "one-worker", lab.ClusterOptions{})
	hung.startManager("--etcdadmcluster-concurrency=1")
	hung.create(hung.manifest.Objects()...)
	other.create(other.manifest.Objects()...)
	name := other.awaitWhole()[0]
	hung.must(hung.host(hung.awaitWhole()[0]).Freeze())
	hung.await(clusterv1.AvailableCondition, Not(isTrue()))

	other.must(other.host(name).PowerOff())
	other.await(clusterv1.AvailableCondition, Not(isTrue()))
	other.powerOn(name)
	other.awaitWhole()
}
