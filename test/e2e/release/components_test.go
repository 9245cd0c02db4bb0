package release_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func testComponents(t *testing.T, m *management) {
	g := NewWithT(t)
	components, err := os.ReadFile(m.user.released("infrastructure-components.yaml"))
	must(t, err)
	g.Expect(strings.Count(string(components), "${")).To(BeZero(), "clusterctl would substitute what kubectl does not")

	template := m.deployment(t).Spec.Template
	g.Expect(template.Spec.Containers[0].Image).To(Equal("localhost/cluster-api-provider-etcd:" + firstVersion))
	manager := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: m.namespace, Name: "manager"}, Spec: template.Spec}
	g.Expect(m.Client.Create(t.Context(), manager.DeepCopy(), client.DryRunAll)).To(Succeed())
	manager.Spec.Containers[0].SecurityContext = nil
	g.Expect(m.Client.Create(t.Context(), manager, client.DryRunAll)).To(MatchError(ContainSubstring(`violates PodSecurity "restricted`)))

	expectAStandby(t, m)

	p := m.runManager(t)
	metrics := "https://" + p.port(t, "metrics") + "/metrics"
	g.Eventually(expectStatus).WithArguments(t.Context(), metrics, m.Admin.Config.BearerToken, http.StatusOK).Should(Succeed())
	g.Expect(expectStatus(t.Context(), metrics, "", http.StatusUnauthorized)).To(Succeed())
}

// expectAStandby requires of the installed objects that one drain or one lost Node leaves a manager.
func expectAStandby(t *testing.T, m *management) {
	g := NewWithT(t)
	deployment, budget := m.deployment(t), &policyv1.PodDisruptionBudget{}
	must(t, m.Client.Get(t.Context(), client.ObjectKeyFromObject(deployment), budget))
	pods, pod := deployment.Spec.Selector, deployment.Spec.Template.Spec
	g.Expect(deployment.Spec.Replicas).To(HaveValue(BeEquivalentTo(2)))
	g.Expect(budget.Spec).To(And(HaveField("Selector", pods), HaveField("MaxUnavailable.IntVal", BeEquivalentTo(1))))
	g.Expect(pod.TopologySpreadConstraints).To(ContainElement(And(HaveField("TopologyKey", corev1.LabelHostname), HaveField("LabelSelector", pods))))
	g.Expect(pod.Containers[0].Resources.Limits).To(HaveKey(corev1.ResourceMemory))
}

func testDeleteAndPlainApply(t *testing.T, m *management) {
	g := NewWithT(t)
	components := m.user.released("infrastructure-components.yaml")
	remaining := func() string { return output(t, m.kubectl("get", "--ignore-not-found", "-o=name", "-f", components)) }

	output(t, m.clusterctl("delete", "--infrastructure", "etcd"))
	g.Expect(strings.Fields(remaining())).To(And(
		ContainElement(ContainSubstring("etcdadmclusters")),
		HaveEach(Or(HavePrefix("customresourcedefinition"), HavePrefix("namespace"))),
	))
	output(t, m.kubectl("delete", "--ignore-not-found", "-f", components))
	g.Expect(remaining()).To(BeEmpty())

	output(t, m.kubectl("apply", "-f", components))
	m.runManager(t)
	cluster := m.createFromLabTemplate(t, "ETCD_MACHINE_COUNT=1")
	must(t, cluster.WaitSettled(bounded(t)))
	m.expectPolicies(t)
}
