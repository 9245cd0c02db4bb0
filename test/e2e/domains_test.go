package e2e

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
)

// reportDomains returns once the Cluster's status has exactly these.
func (c cluster) reportDomains(names ...string) {
	c.t.Helper()
	update(c, c.Name, func(infra *labv1.LabCluster) { infra.Spec.FailureDomains = names })
	c.Eventually(func() (reported []string) {
		for _, domain := range read[clusterv1.Cluster](c, c.Name).Status.FailureDomains {
			reported = append(reported, domain.Name)
		}
		return reported
	}).Should(ConsistOf(names))
}

func (c cluster) listDomains(names ...string) {
	c.t.Helper()
	c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) {
		spec.MachineTemplate.FailureDomains = new(append([]string{}, names...))
	})
}

func (c cluster) expectSoleMachineIn(domain string) {
	c.t.Helper()
	c.Expect(c.Machines(c.ctx)).To(ConsistOf(HaveField("Spec.FailureDomain", domain)))
}

func TestAFailureDomainThatGoesAndReturnsReplacesNothing(t *testing.T) {
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{FailureDomains: []string{"a", "b"}})
	c.expectSoleMachineIn("a")
	expectNoWriteLost, old, machines := c.startLoad(), c.machineNames(), c.watchMachines()

	c.step("it is gone for 30 s, and returns", func(c cluster) {
		c.reportDomains("b")
		c.Consistently(c.status, 30*time.Second).Should(HaveField("Ready", true))
		c.reportDomains("a", "b")
		c.listDomains("a", "b") // a new generation shows that the manager has looked since
		c.Expect(c.awaitWhole()).To(Equal(old))
		c.Expect(machines()).To(Equal(tally{Made: 0, Peak: 1}))
	})
	c.step("a replacement for another reason avoids one that is gone", func(c cluster) {
		c.reportDomains("b")
		c.await(etcdv1.SpecValidCondition, hasReason(plan.ReasonFailureDomainMissing, "spec.machineTemplate.failureDomains", "lacks a", "only to b"))
		c.succeeds(c.plugin("rollout", "restart", c.EtcdName))
		c.awaitReplaced(old...)
		c.expectSoleMachineIn("b")
	})
	expectNoWriteLost()
}

func TestTheProvidersErrorsShowAndAreWorkedAround(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.ClusterOptions{FailureDomains: []string{"a", "b"}, Host: labv1.LabMachineSpec{RefusedIn: &[]string{"a"}, Boot: labv1.BootFails}})
	setJoinTimeout := func(c cluster, seconds int32) {
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Remediation.JoinTimeoutSeconds = &seconds })
	}
	// awaitError returns the only Machine, and what the EtcdadmCluster says of it.
	awaitError := func(c cluster, words string) (name, message string) {
		name = c.awaitNewMachines(1)[0]
		c.awaitMember(name, etcdv1.ProvisionedCondition, isFalse(words))
		return name, c.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonWaitingForHost, name, words)).Message
	}
	var name string

	c.step("a refusal shows, and stands still while the provider retries", func(c cluster) {
		var shown string
		name, shown = awaitError(c, "no capacity in a")
		c.Expect(shown).To(ContainSubstring("The LabMachine reports HostRefused"))
		seen := map[string]bool{}
		c.Eventually(func() map[string]bool {
			c.Expect(c.condition(etcdv1.ProgressingCondition)()).To(HaveField("Message", shown))
			seen[meta.FindStatusCondition(read[labv1.LabMachine](c, name).Status.Conditions, "HostReady").Message] = true
			return seen
		}).Should(HaveLen(5))
	})
	c.step("the third Machine goes to another failure domain, where a failed boot shows", func(c cluster) {
		c.listDomains("a", "b")
		for _, words := range []string{"no capacity in a", "BootFailed: the user data was refused by the lab"} {
			// With no failure domain to go to, the short timeout ends only this one Machine.
			c.reportDomains()
			c.await(etcdv1.SpecValidCondition, hasReason(plan.ReasonFailureDomainMissing))
			setJoinTimeout(c, 1)
			c.awaitGone(name)
			setJoinTimeout(c, 0)
			c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonFailureDomainMissing, "lacks a, b, so no Machine can be made"))
			c.reportDomains("a", "b")
			name, _ = awaitError(c, words)
		}
		c.expectSoleMachineIn("b")
		c.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonWaitingForHost, "Nothing listens", "BootFailed"))
	})
	c.step("an empty list makes the Machine again, in none", func(c cluster) {
		c.setNextHosts(plainHosts)
		c.listDomains()
		c.awaitReplaced(name)
		c.expectSoleMachineIn("")
	})
}
