package controlplane

import (
	. "github.com/onsi/gomega"
	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeadmv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
)

// saying matches a text that holds all of the words.
func saying(words ...string) OmegaMatcher {
	var all []OmegaMatcher
	for _, word := range words {
		all = append(all, ContainSubstring(word))
	}
	return And(all...)
}

func is(status metav1.ConditionStatus, words ...string) OmegaMatcher {
	return And(HaveField("Status", status), HaveField("Message", saying(words...)))
}

func hasReason(reason plan.Reason, words ...string) OmegaMatcher {
	return And(HaveField("Reason", string(reason)), HaveField("Message", saying(words...)))
}

func find(conditions []metav1.Condition, kind string) (metav1.Condition, error) {
	if found := meta.FindStatusCondition(conditions, kind); found != nil {
		return *found, nil
	}
	return metav1.Condition{}, errors.Errorf("no condition %s", kind)
}

// condition polls a condition of the EtcdadmCluster. One that answers an earlier spec is an error.
func (c cluster) condition(kind string) func() (metav1.Condition, error) {
	return func() (metav1.Condition, error) {
		etcd, err := c.Get(c.ctx)
		if err != nil {
			return metav1.Condition{}, err
		}
		found, err := find(etcd.Status.Conditions, kind)
		if err == nil && found.ObservedGeneration != etcd.Generation {
			err = errors.Errorf("%s is not for generation %d", kind, etcd.Generation)
		}
		return found, err
	}
}

func (c cluster) await(kind string, want OmegaMatcher) {
	c.t.Helper()
	c.Eventually(c.condition(kind)).Should(want, kind)
}

func (c cluster) awaitOnCluster(kind string, want OmegaMatcher) {
	c.t.Helper()
	c.Eventually(func() (metav1.Condition, error) {
		return find(read[clusterv1.Cluster](c, c.Name).Status.Conditions, kind)
	}).Should(want, "%s of the Cluster", kind)
}

func (c cluster) awaitOnMachine(name, kind string, want OmegaMatcher) {
	c.t.Helper()
	c.Eventually(func() (metav1.Condition, error) {
		return find(read[clusterv1.Machine](c, name).Status.Conditions, kind)
	}).Should(want, "%s of %s", kind, name)
}

// awaitControlPlane waits until the control plane is at rest, with one API server that runs on these endpoints.
func (c cluster) awaitControlPlane(endpoints []string) {
	c.t.Helper()
	c.Eventually(func(g Gomega) {
		machines, controlPlane := c.controlPlaneMachines(), c.controlPlane()
		g.Expect(c.apiServers()).To(ConsistOf(And(HaveField("Endpoints", ConsistOf(endpoints)), HaveField("Version", controlPlane.Spec.Version))))
		g.Expect(machines).To(HaveLen(1))
		g.Expect(controlPlane.Status.ObservedGeneration).To(Equal(controlPlane.Generation))
		g.Expect(find(controlPlane.Status.Conditions, clusterv1.AvailableCondition)).To(is(metav1.ConditionTrue))
		g.Expect(find(controlPlane.Status.Conditions, clusterv1.RollingOutCondition)).To(is(metav1.ConditionFalse))
	}).Should(Succeed())
}

// awaitSettled waits until etcd is ready, and has no Machine beyond its replicas.
func (c cluster) awaitSettled() {
	c.t.Helper()
	c.Eventually(func(g Gomega) {
		g.Expect(c.condition(clusterv1.ReadyCondition)()).To(is(metav1.ConditionTrue))
		g.Expect(c.etcdMachines()).To(HaveLen(int(*c.drafted.Etcd.Spec.Replicas)))
	}).Should(Succeed())
}

// awaitHandedOver waits until etcd and the control plane are both at rest, on the same endpoints.
func (c cluster) awaitHandedOver() {
	c.t.Helper()
	c.awaitSettled()
	c.awaitControlPlane(c.endpoints())
	c.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonReady))
	c.await(etcdv1.HandoverPendingCondition, is(metav1.ConditionFalse))
}

// awaitEtcdGone waits until nothing of etcd's is left in the namespace.
func (c cluster) awaitEtcdGone() {
	c.t.Helper()
	c.awaitNone([]client.ObjectList{&etcdv1.EtcdadmClusterList{}, &etcdv1.EtcdMemberList{}, &bootstrapv1.EtcdadmConfigList{}})
	c.awaitNone([]client.ObjectList{
		&clusterv1.MachineList{}, &labv1.LabMachineList{}, &corev1.SecretList{}, &corev1.ConfigMapList{}, &corev1.ServiceList{}, &discoveryv1.EndpointSliceList{},
	}, client.HasLabels{etcdv1.EtcdClusterLabel})
}

// awaitAllGone waits until nothing of the Cluster's is left in the namespace, and no API server of its runs.
func (c cluster) awaitAllGone() {
	c.t.Helper()
	c.awaitEtcdGone()
	c.awaitNone([]client.ObjectList{
		&clusterv1.ClusterList{}, &controlplanev1.KubeadmControlPlaneList{}, &kubeadmv1.KubeadmConfigList{},
		&clusterv1.MachineList{}, &labv1.LabMachineList{}, &labv1.LabClusterList{}, &corev1.SecretList{},
	})
	c.Expect(c.apiServers()).To(BeEmpty())
}

func (c cluster) awaitNone(kinds []client.ObjectList, opts ...client.ListOption) {
	c.t.Helper()
	for _, list := range kinds {
		c.Eventually(func() []string { return c.names(list, opts...) }).Should(BeEmpty(), "%T", list)
	}
}
