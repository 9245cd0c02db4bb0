package e2e

import (
	"slices"
	"strings"

	. "github.com/onsi/gomega"
	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/controllers"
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

func isTrue(words ...string) OmegaMatcher  { return is(metav1.ConditionTrue, words...) }
func isFalse(words ...string) OmegaMatcher { return is(metav1.ConditionFalse, words...) }

func is(status metav1.ConditionStatus, words ...string) OmegaMatcher {
	return And(HaveField("Status", status), HaveField("Message", saying(words...)))
}

func hasReason(reason plan.Reason, words ...string) OmegaMatcher {
	return And(HaveField("Reason", string(reason)), HaveField("Message", saying(words...)))
}

// condition polls a condition of the EtcdadmCluster. One that answers an earlier spec is an error.
func (c cluster) condition(kind string) func() (metav1.Condition, error) {
	return func() (metav1.Condition, error) {
		etcd, err := c.Get(c.ctx)
		if err != nil {
			return metav1.Condition{}, err
		}
		return findCondition(etcd.Status.Conditions, kind, etcd.Generation)
	}
}

// memberCondition is condition for an EtcdMember.
func (c cluster) memberCondition(name, kind string) func() (metav1.Condition, error) {
	return func() (metav1.Condition, error) {
		member := &etcdv1.EtcdMember{}
		if err := shared.Client.Get(c.ctx, c.Key(name), member); err != nil {
			return metav1.Condition{}, err
		}
		return findCondition(member.Status.Conditions, kind, member.Generation)
	}
}

func findCondition(conditions []metav1.Condition, kind string, generation int64) (metav1.Condition, error) {
	found := meta.FindStatusCondition(conditions, kind)
	if found == nil || found.ObservedGeneration != generation {
		return metav1.Condition{}, errors.Errorf("no condition %s for generation %d", kind, generation)
	}
	return *found, nil
}

func (c cluster) await(kind string, want OmegaMatcher) (found metav1.Condition) {
	c.t.Helper()
	c.Eventually(func() (_ metav1.Condition, err error) { found, err = c.condition(kind)(); return found, err }).Should(want, kind)
	return found
}

func (c cluster) awaitMember(name, kind string, want OmegaMatcher) {
	c.t.Helper()
	c.Eventually(c.memberCondition(name, kind)).Should(want, "%s of %s", kind, name)
}

// awaitNewMachines waits until there are n Machines beside the known ones, and returns them.
func (c cluster) awaitNewMachines(n int, known ...string) (added []string) {
	c.t.Helper()
	c.Eventually(func() []string { added = without(c.machineNames(), known...); return added }).Should(HaveLen(n))
	return added
}

func (c cluster) awaitGone(machines ...string) {
	c.t.Helper()
	c.Eventually(c.machineNames).ShouldNot(ContainElement(BeElementOf(machines)))
}

// awaitReplaced waits until the Machines are gone and the cluster is whole without them.
func (c cluster) awaitReplaced(machines ...string) []string {
	c.t.Helper()
	c.awaitGone(machines...)
	return c.awaitWhole()
}

// awaitWhole waits until the cluster is ready, and etcd and the API server hold exactly what its replicas need:
// no extra Machine, no ghost member and no orphan. It returns the Machines' names.
func (c cluster) awaitWhole() (names []string) {
	c.t.Helper()
	c.Eventually(func(g Gomega) {
		etcd := c.etcd()
		step, err := findCondition(etcd.Status.Conditions, etcdv1.ProgressingCondition, etcd.Generation)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(step).To(hasReason(plan.ReasonReady), "%s", step.Message)
		g.Expect(etcd.Status.Ready).To(BeTrue(), "status.ready")

		machines, err := c.Machines(c.ctx)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(machines).To(HaveLen(int(*etcd.Spec.Replicas)))
		names = nil
		for _, m := range machines {
			names = append(names, m.Name)
			g.Expect(m.DeletionTimestamp).To(BeNil(), m.Name)
			g.Expect(metav1.IsControlledBy(&m, etcd)).To(BeTrue(), "%s is owned", m.Name)
			g.Expect(m.Labels).To(HaveKeyWithValue(etcdv1.EtcdReadyLabel, "true"))
			g.Expect(m.Annotations).To(HaveKey(etcdv1.MemberHookAnnotation))
		}
		for kind, parts := range c.machineParts() {
			g.Expect(parts).To(Equal(names), kind)
		}
		c.expectVoters(g, names, etcd.Status.Endpoints)
	}).Should(Succeed())
	return names
}

// expectVoters compares etcd's own list with the EtcdMembers and the published endpoints.
func (c cluster) expectVoters(g Gomega, names []string, endpoints string) {
	members, err := c.Members(c.ctx)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(members).To(HaveLen(len(names)))
	shown, err := c.EtcdMembers(c.ctx)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(shown).To(HaveLen(len(names)))
	var urls []string
	for i, member := range members {
		g.Expect(member.Name).To(Equal(names[i]))
		g.Expect(member.IsLearner).To(BeFalse(), "%s is a learner", member.Name)
		g.Expect(shown[i].Status).To(And(HaveField("MemberID", plan.ID(member.ID).String()), HaveField("Role", etcdv1.VoterRole)))
		urls = append(urls, member.ClientURLs...)
	}
	slices.Sort(urls)
	g.Expect(endpoints).To(Equal(strings.Join(urls, ",")))
}

// machineParts lists, by kind, the objects that each belong to one Machine and have its name.
func (c cluster) machineParts() map[string][]string {
	c.t.Helper()
	userData := slices.DeleteFunc(c.names(&corev1.SecretList{}), func(name string) bool {
		return !strings.HasPrefix(name, c.EtcdName+"-") || name == bootstrap.AgentCASecretName(c.Name) || name == c.EtcdName+"-snapshot-key"
	})
	return map[string][]string{
		"Machines":       c.machineNames(),
		"EtcdadmConfigs": c.names(&bootstrapv1.EtcdadmConfigList{}),
		"LabMachines":    c.names(&labv1.LabMachineList{}),
		"EtcdMembers":    c.names(&etcdv1.EtcdMemberList{}),
		"user data":      userData,
	}
}

// awaitNothingLeft waits until the EtcdadmCluster and all that was made for it are gone.
func (c cluster) awaitNothingLeft(usersSecrets ...string) {
	c.t.Helper()
	c.Eventually(func(g Gomega) {
		g.Expect(c.names(&etcdv1.EtcdadmClusterList{})).To(BeEmpty(), "EtcdadmClusters")
		g.Expect(c.machineParts()).To(HaveEach(BeEmpty()))
		g.Expect(c.names(&corev1.SecretList{})).To(ConsistOf(usersSecrets), "Secrets")
		g.Expect(c.names(&corev1.ServiceList{})).To(BeEmpty(), "Services")
		g.Expect(c.names(&corev1.ConfigMapList{})).NotTo(ContainElement(controllers.RecordName(c.EtcdName)))
	}).Should(Succeed())
}

// expectUntouched shows for a while that exactly these Machines exist, and that none is being deleted.
func (c cluster) expectUntouched(names []string) {
	c.t.Helper()
	c.Consistently(func(g Gomega) {
		g.Expect(c.Machines(c.ctx)).To(HaveEach(HaveField("DeletionTimestamp", BeNil())))
		g.Expect(c.machineNames()).To(ConsistOf(names))
	}).Should(Succeed())
}
