package controlplane

import (
	"context"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

// The steps of docs/migration.md that the test has a part in, counted from 0.
const (
	installStep = 4
	rollStep    = 6
)

// guide returns the commands of docs/migration.md, one script for each step.
func (c cluster) guide() (steps []string) {
	c.t.Helper()
	text, err := os.ReadFile(filepath.Join(c.Lab.Checkout, "docs", "migration.md"))
	c.must(err)
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		steps = append(steps, block[1])
	}
	c.Expect(steps).To(HaveLen(rollStep + 1))
	return steps
}

// startSite starts a lab without a manager, for a test that changes the CRDs.
func startSite(t *testing.T) (s site) {
	t.Helper()
	g := NewWithT(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var err error
	s.Lab, err = lab.Start(ctx)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() {
		if t.Failed() {
			s.Keep()
		}
		g.Expect(s.Close()).To(Succeed())
	})
	s.controlPlanes, err = s.StartControlPlanes(ctx)
	g.Expect(err).NotTo(HaveOccurred())
	return s
}

// The hosts are containers so that the old members run under systemd, and check their peers' addresses.
func TestTakeover(t *testing.T) {
	t.Parallel()
	prerequisite.Require(t, lab.ContainersAvailable())
	c := startSite(t).draft(t, lab.ClusterOptions{
		Name: "old", Replicas: 3, Etcd: release.V35, Edit: asPredecessorsUser,
		Host: labv1.LabMachineSpec{HostKind: labv1.Container, Image: labv1.Image{InstalledEtcd: string(release.V35)}},
	})
	ca, predecessor := c.newAuthority(), c.installPredecessor()
	c.buildInherited(ca)
	endpoints, machines, secrets := c.endpoints(), c.etcdMachines(), c.etcdSecrets()
	c.awaitControlPlane(endpoints)
	c.upgradePredecessor()
	writer := c.startWriter()

	c.step("the guide's commands work", func(c cluster) { c.migrate(predecessor) })
	c.step("it is adopted as it is", func(c cluster) {
		c.awaitHandedOver()
		c.Consistently(c.etcdMachines).Should(Equal(machines))
		c.Expect(c.endpoints()).To(ConsistOf(endpoints))
		c.Expect(c.configured()).To(Equal(endpoints))
		c.expectMachinesWith(endpoints)
		c.Expect(c.etcdSecrets()).To(Equal(secrets))
		status := read[etcdv1.EtcdadmCluster](c, c.EtcdName).Status
		c.Expect(status.CertificateExpiry).To(HaveField("Time", BeTemporally("==", ca.membersEnd())))
		c.Expect(status.Conditions).To(HaveEach(HaveField("ObservedGeneration", status.ObservedGeneration)))
		for _, name := range machines {
			machine := read[clusterv1.Machine](c, name)
			c.Expect(machine.Annotations).To(HaveKey(etcdv1.MemberHookAnnotation))
			c.awaitOnMachine(name, etcdv1.MachineMemberHealthyCondition, is(metav1.ConditionTrue))
			c.awaitOnMachine(name, clusterv1.BootstrapConfigReadyCondition, is(metav1.ConditionTrue))
			c.Expect(read[bootstrapv1.EtcdadmConfig](c, machine.Spec.Bootstrap.ConfigRef.Name).Status.DataSecretName).To(Equal(*machine.Spec.Bootstrap.DataSecretName))
		}
		c.Expect(c.hostsWithAgent()).To(BeEmpty())
	})
	c.step("a dead member is repaired", func(c cluster) {
		c.must(c.etcdHosts()[0].PowerOff())
		c.setRepairTimeout(new(shortTimeout))
		c.Eventually(c.etcdMachines).ShouldNot(ContainElement(machines[0]))
		c.setRepairTimeout(nil)
		c.awaitHandedOver()
		c.Expect(c.etcdMachines()).To(ContainElements(machines[1:]))
		c.Expect(c.hostsWithAgent()).To(HaveLen(1))
	})
	c.step("a member without an agent is rolled once its certificates are due, and no other", func(c cluster) {
		staying := slices.DeleteFunc(c.etcdMachines(), func(name string) bool { return name == machines[1] })
		c.must(c.Update(c.ctx, func(etcd *etcdv1.EtcdadmCluster) { etcd.Spec.Certificates.RenewBeforeDays = 180 }))
		c.awaitHandedOver()
		c.Expect(c.etcdMachines()).To(And(ContainElements(staying), Not(ContainElement(machines[1]))))
		c.Expect(c.hostsWithAgent()).To(HaveLen(2))
		c.Expect(read[etcdv1.EtcdadmCluster](c, c.EtcdName).Status.CertificateExpiry).To(HaveField("Time", BeTemporally("==", ca.membersEnd().Add(30*day))))
	})
	c.step("the next rollout brings the agent", func(c cluster) {
		earlier, witness := c.configs.all(), c.witnessRemovals()
		c.shell(c.guide()[rollStep])
		c.awaitHandedOver()
		c.expectAllLeftUnlisted(witness)
		c.expectMachinesWith(append(earlier, c.endpoints())...)
		c.Expect(c.hostsWithAgent()).To(HaveLen(3))
		c.Expect(c.etcdSecrets()).To(Equal(secrets))
		c.Expect(read[etcdv1.EtcdadmCluster](c, c.EtcdName).Status.CertificateExpiry).To(HaveField("Time", BeTemporally(">", ca.membersEnd().Add(30*day))))
	})
	c.step("the API server's certificate is renewed too", func(c cluster) {
		testRenewal(c)
		for suffix, certificate := range c.etcdSecrets() {
			c.Expect(certificate != secrets[suffix]).To(Equal(suffix == "-apiserver-etcd-client"), "whether %s is renewed", suffix)
		}
		c.expectNoneLost(writer)
	})
}

// migrate follows the guide, and does what a kubelet would: it ends and starts the managers.
func (c cluster) migrate(predecessor *httptest.Server) {
	c.t.Helper()
	for i, script := range c.guide()[:rollStep] {
		c.shell(script)
		if !c.predecessorRuns() {
			predecessor.Close()
		}
		if i == installStep {
			c.Expect(c.predecessorRuns()).To(BeFalse())
			_, err := c.Lab.StartManager(c.bounded())
			c.must(err)
		}
	}
	deployments := &appsv1.DeploymentList{}
	c.must(c.Lab.Client.List(c.ctx, deployments))
	c.Expect(deployments.Items).To(BeEmpty())
	for _, name := range predecessorCRDs {
		crd := &apiextensionsv1.CustomResourceDefinition{}
		c.must(c.Lab.Client.Get(c.ctx, client.ObjectKey{Name: name}, crd))
		c.Expect(crd.Spec.Versions).To(ConsistOf(HaveField("Name", "v1beta1")))
		c.Expect(crd.Spec.Conversion.Strategy).To(Equal(apiextensionsv1.NoneConverter))
	}
}

// etcdSecrets holds the certificates of the CA and of the API servers, by Secret.
func (c cluster) etcdSecrets() map[string]string {
	c.t.Helper()
	certificates := map[string]string{}
	for _, suffix := range []string{"-managed-etcd", "-etcd", "-apiserver-etcd-client"} {
		certificates[suffix] = string(read[corev1.Secret](c, c.Name+suffix).Data[corev1.TLSCertKey])
	}
	return certificates
}

func (c cluster) hostsWithAgent() (names []string) {
	c.t.Helper()
	for _, h := range c.etcdHosts() {
		if len(h.Processes("etcd-agent")) > 0 {
			names = append(names, h.Name())
		}
	}
	return names
}
