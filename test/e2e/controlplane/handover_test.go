package controlplane

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func clientURL(h *host.Host) string { return fmt.Sprintf("https://%s:2379", h.Address()) }

func TestRollAndRepairUnderAControlPlane(t *testing.T) {
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{Name: "life", Replicas: 3})
	c.step("health shows on the Cluster and the Machines", func(c cluster) {
		c.expectMachinesWith(c.endpoints())
		c.awaitOnCluster(etcdv1.ClusterEtcdAvailableCondition, is(metav1.ConditionTrue))
		c.awaitOnCluster(clusterv1.AvailableCondition, is(metav1.ConditionTrue))
		c.Expect(c.etcdMachines()).To(HaveLen(3))
		for _, name := range c.etcdMachines() {
			c.awaitOnMachine(name, etcdv1.MachineMemberHealthyCondition, is(metav1.ConditionTrue))
			c.awaitOnMachine(name, clusterv1.MachineUpToDateCondition, is(metav1.ConditionTrue))
		}
	})
	c.step("a rollout costs one control-plane rollout", func(c cluster) {
		c.Expect([]int{c.forecastRollouts(3), c.forecastRollouts(1)}).To(Equal([]int{1, 3}), "as kubectl etcd plan says")
		before, old := c.endpoints(), c.etcdMachines()
		writer, witness := c.startWriter(), c.witnessRemovals()
		c.roll()
		c.awaitOnMachine(old[0], clusterv1.MachineUpToDateCondition, is(metav1.ConditionFalse))
		c.awaitHandedOver()
		c.expectAllLeftUnlisted(witness)
		c.expectNoOutage(writer)
		c.expectMachinesWith(before, c.endpoints())
	})
	c.step("a dead member is repaired", func(c cluster) {
		earlier, writer := c.configs.all(), c.startWriter()
		dead, err := c.Leader(c.ctx)
		c.must(err)
		c.must(dead.PowerOff())
		c.awaitOnMachine(dead.Name(), etcdv1.MachineMemberHealthyCondition, is(metav1.ConditionFalse))
		c.setRepairTimeout(new(shortTimeout))
		c.Eventually(c.etcdMachines).ShouldNot(ContainElement(dead.Name()))
		c.setRepairTimeout(nil)
		c.awaitHandedOver()
		c.expectNoneLost(writer)
		c.expectMachinesWith(append(earlier, c.endpoints())...)
	})
	c.step("deleting the EtcdadmCluster is refused", func(c cluster) {
		etcd := &etcdv1.EtcdadmCluster{ObjectMeta: c.meta(c.EtcdName)}
		c.Expect(c.Lab.Client.Delete(c.ctx, etcd)).To(MatchError(saying("Delete its Cluster", etcdv1.AllowDeletionAnnotation)))
		c.must(c.Update(c.ctx, allowDeletion))
		c.Expect(c.Lab.Client.Delete(c.ctx, etcd, client.DryRunAll)).To(Succeed())
		c.must(c.Update(c.ctx, func(etcd *etcdv1.EtcdadmCluster) { delete(etcd.Annotations, etcdv1.AllowDeletionAnnotation) }))
	})
	c.step("the Cluster is deleted in the background", func(c cluster) {
		c.must(c.Lab.Client.Delete(c.ctx, c.drafted.Cluster, client.PropagationPolicy(metav1.DeletePropagationBackground)))
		c.awaitAllGone()
	})
}

func allowDeletion(etcd *etcdv1.EtcdadmCluster) {
	metav1.SetMetaDataAnnotation(&etcd.ObjectMeta, etcdv1.AllowDeletionAnnotation, "true")
}

func TestLongUpgradeAndRevertedEndpoints(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{Name: "upgrade"})
	c.step("etcd and Kubernetes are upgraded in one apply", func(c cluster) {
		writer, witness := c.startWriter(), c.witnessRemovals()
		c.must(c.SetVersion(c.ctx, release.V37))
		update(c, c.controlPlaneName(), func(o *controlplanev1.KubeadmControlPlane) { o.Spec.Version = "v1.36.3" })
		c.awaitHandedOver()
		c.expectAllLeftUnlisted(witness)
		c.expectNoOutage(writer)
		c.Expect(read[etcdv1.EtcdadmCluster](c, c.EtcdName).Status.Version).To(HavePrefix("3.7."))
		c.Expect(c.apiServers()).To(ConsistOf(HaveField("Version", "v1.36.3")))
		// Cluster API starts on the new version at once, before etcd has new endpoints to give it.
		c.Expect(len(c.configs.all()[1:])).To(BeNumerically("<=", 2), "control-plane rollouts")
	})
	c.step("a tool keeps reverting the endpoints", testRevertedEndpoints)
	c.step("the Cluster is deleted in the foreground", func(c cluster) {
		c.must(c.Lab.Client.Delete(c.ctx, c.drafted.Cluster, client.PropagationPolicy(metav1.DeletePropagationForeground)))
		c.awaitAllGone()
	})
}

func testRevertedEndpoints(c cluster) {
	inGit, writer, witness := c.endpoints(), c.startWriter(), c.witnessRemovals()
	c.roll()
	for range 3 {
		c.Eventually(c.configured).ShouldNot(Equal(inGit))
		c.configure(inGit)
	}
	c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonEndpointsReverted, "GitOps", "ignore", c.controlPlaneName()))
	wanted, generation := c.endpoints(), c.controlPlane().Generation
	c.Expect(wanted).NotTo(Equal(inGit))
	c.await(etcdv1.BlockedCondition, is(metav1.ConditionTrue, wanted...))
	c.Consistently(c.configured).Should(Equal(inGit))
	c.awaitControlPlane(inGit)
	c.Expect(c.controlPlane().Generation).To(Equal(generation))
	c.Eventually(c.memberURLs).Should(ConsistOf(slices.Concat(inGit, wanted)))

	c.configure(wanted)
	c.awaitHandedOver()
	c.expectAllLeftUnlisted(witness)
	c.expectNoOutage(writer)
}

func TestLongFailingProbesAndAStalledHandover(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{Name: "stall", Replicas: 3})
	c.step("every probe fails", testFailingProbes)
	c.step("listed members die while the hand-over stalls", testStalledHandover)
	c.step("the namespace is deleted", func(c cluster) {
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}}
		c.must(c.Lab.Client.Delete(c.ctx, namespace))
		c.awaitAllGone()
		c.Eventually(c.Lab.Client.Get).WithArguments(c.ctx, client.ObjectKeyFromObject(namespace), namespace).Should(MatchError(ContainSubstring("not found")))
	})
}

func testFailingProbes(c cluster) {
	prerequisite.Require(c.t, lab.PartitionsAvailable())
	endpoints, machines, writer := c.endpoints(), c.etcdMachines(), c.startWriter()
	c.awaitOnCluster(clusterv1.AvailableCondition, is(metav1.ConditionTrue))
	c.setRepairTimeout(new(shortTimeout))
	partition, err := c.Lab.Hosts.CutOffManager(c.etcdHosts()...)
	c.must(err)
	c.awaitOnCluster(etcdv1.ClusterEtcdAvailableCondition, is(metav1.ConditionUnknown))
	c.awaitOnCluster(clusterv1.AvailableCondition, is(metav1.ConditionUnknown, etcdv1.ClusterEtcdAvailableCondition))
	c.Consistently(func(g Gomega) {
		g.Expect(c.configured()).To(Equal(endpoints))
		g.Expect(c.endpoints()).To(Equal(endpoints))
		g.Expect(c.etcdMachines()).To(Equal(machines))
	}).Should(Succeed())

	c.setRepairTimeout(nil)
	c.must(partition.Heal())
	c.awaitOnCluster(clusterv1.AvailableCondition, is(metav1.ConditionTrue))
	c.awaitHandedOver()
	c.expectNoOutage(writer)
	c.expectMachinesWith(endpoints)
}

func testStalledHandover(c cluster) {
	before, old, serving, writer := c.endpoints(), c.etcdHosts(), c.controlPlaneMachines(), c.startWriter()
	update(c, c.drafted.controlPlaneHosts.Name, func(o *labv1.LabMachineTemplate) { o.Spec.Template.Spec.Boot = labv1.NeverBoots })
	c.roll()
	c.Eventually(c.controlPlaneMachines).Should(HaveLen(2))
	c.await(etcdv1.HandoverPendingCondition, is(metav1.ConditionTrue, "1 of 2 control-plane Machines"))
	// The new host needs its user data, which needs the API server that is about to lose its etcd.
	stalled := slices.DeleteFunc(c.controlPlaneMachines(), func(name string) bool { return slices.Contains(serving, name) })[0]
	var unbooted *host.Host
	c.Eventually(func() (err error) {
		unbooted, err = c.Host(c.ctx, read[clusterv1.Machine](c, stalled).Spec.InfrastructureRef.Name)
		return err
	}).Should(Succeed())

	c.setRepairTimeout(new(shortTimeout))
	for _, h := range old[:2] {
		c.must(h.PowerOff())
		c.Eventually(c.memberURLs).ShouldNot(ContainElement(clientURL(h)))
		c.awaitWrite(writer)
	}
	last := old[2]
	c.must(last.PowerOff())
	c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonLastEndpoint, last.Name()))
	c.Consistently(c.etcdMachines).Should(ContainElement(last.Name()))
	c.Eventually(c.memberURLs).Should(ConsistOf(append(c.endpoints(), clientURL(last))))

	c.setRepairTimeout(nil)
	c.must(last.PowerOn())
	c.awaitWrite(writer)
	c.must(unbooted.PowerOn())
	c.awaitHandedOver()
	c.expectNoneLost(writer)
	c.expectMachinesWith(before, c.endpoints())
}
