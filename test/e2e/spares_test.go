package e2e

import (
	"io/fs"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

// awaitSpare waits until the cluster has nothing to do, and one spare that is none of the earlier ones.
func (c cluster) awaitSpare(earlier ...string) (name string) {
	c.t.Helper()
	c.Eventually(func(g Gomega) {
		g.Expect(c.condition(etcdv1.ProgressingCondition)()).To(hasReason(plan.ReasonReady))
		g.Expect(c.status()).To(And(HaveField("Replicas", int32(3)), HaveField("Spares", int32(1)), HaveField("ReadySpares", int32(1))))
		g.Expect(c.machineNames()).To(HaveLen(4))
		spares := c.names(&clusterv1.MachineList{}, client.HasLabels{etcdv1.SpareLabel})
		g.Expect(spares).To(ConsistOf(Not(BeElementOf(earlier))))
		name = spares[0]
	}).Should(Succeed())
	return name
}

func (c cluster) membersOutside(domain string) []string {
	c.t.Helper()
	names, err := c.memberNames()
	c.must(err)
	return slices.DeleteFunc(names, func(name string) bool { return read[clusterv1.Machine](c, name).Spec.FailureDomain == domain })
}

func TestADeathIsReportedByTheAgentsAndRepairedWithTheSpare(t *testing.T) {
	t.Parallel()
	const probeInterval = 10 * time.Minute
	c := draft(t, "spares", lab.ClusterOptions{Replicas: 3, FailureDomains: []string{"a", "b", "c"}, Edit: func(etcd *etcdv1.EtcdadmCluster) {
		etcd.Spec.Remediation = etcdv1.Remediation{Spares: 1, UnhealthyTimeoutSeconds: new(int32(3600))}
	}})
	c.startManager("--probe-interval=" + probeInterval.String())
	c.create(c.manifest.Objects()...)
	spare := c.awaitSpare()
	expectNoWriteLost := c.startLoad()

	c.step("a spare is no member, and is shown as what it is", func(c cluster) {
		shown := read[etcdv1.EtcdMember](c, spare).Status
		c.Expect(shown).To(And(HaveField("Spare", true), HaveField("MemberID", ""), HaveField("ClientURL", Not(BeEmpty()))))
		c.Expect(c.memberNames()).To(And(HaveLen(3), Not(ContainElement(spare))))
		c.Expect(c.status().Endpoints).NotTo(ContainSubstring(shown.ClientURL))
		for _, path := range []string{"/etc/etcd/pki/server.crt", agent.DataDir + "/member"} {
			c.Expect(c.host(spare).ReadFile(path)).Error().To(MatchError(fs.ErrNotExist))
		}
		c.Expect(c.succeeds(c.plugin("status", c.EtcdName))).To(And(MatchRegexp(`Spares +1 of 1 ready`), MatchRegexp(spare+` +spare +yes`)))
		c.succeeds(c.plugin("rollout", "status", c.EtcdName))
	})

	c.step("a member that hangs is noticed without a poll, and the spare takes its place", func(c cluster) {
		dead := c.host(c.membersOutside(read[clusterv1.Machine](c, spare).Spec.FailureDomain)[0])
		// With no new host to be had, only the spare can end the repair.
		c.setNextHosts(poweredOffHosts)
		// A cluster's first rest is of any length. After this pass, it is the whole interval.
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { *spec.Remediation.UnhealthyTimeoutSeconds++ })
		c.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonReady))
		// Its agent's heartbeats go on, so only a report can wake the manager.
		c.must(dead.FreezeEtcd())
		c.Eventually(c.memberCondition(dead.Name(), etcdv1.HealthyCondition)).WithTimeout(probeInterval / 4).Should(isFalse())
		c.shortenTimeout()
		c.awaitGone(dead.Name())
		c.lengthenTimeout()
		c.Expect(c.memberNames()).To(And(HaveLen(3), ContainElement(spare)))
		c.Expect(read[clusterv1.Machine](c, spare).Labels).To(And(HaveKey(etcdv1.EtcdReadyLabel), Not(HaveKey(etcdv1.SpareLabel))))
	})

	c.step("another is made afterwards, and the cluster is ready meanwhile", func(c cluster) {
		c.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonWaitingForSpare, "Waiting for the spare"))
		c.await(clusterv1.ReadyCondition, isTrue())
	})

	c.step("that one restores the spread over the failure domains", func(c cluster) {
		next := c.names(&clusterv1.MachineList{}, client.HasLabels{etcdv1.SpareLabel})[0]
		c.setNextHosts(plainHosts)
		c.powerOn(next)
		spare = c.awaitSpare(spare, next)
		c.Expect(c.memberNames()).To(And(HaveLen(3), ContainElement(next)))
		for _, domain := range []string{"a", "b", "c"} {
			c.Expect(c.membersOutside(domain)).To(HaveLen(2), domain)
		}
	})

	c.step("it goes when none is wanted", func(c cluster) {
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Remediation.Spares = 0 })
		c.awaitReplaced(spare)
	})
	expectNoWriteLost()
}
