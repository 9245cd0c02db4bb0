package action

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestWithoutItsClusterOnlyADeletedMachineThatRunsNoMemberIsLetGo(t *testing.T) {
	for name, test := range map[string]struct {
		change                    func(*clusterv1.Machine)
		notDeleted, clusterExists bool
		unhooked                  bool
	}{
		"it was never enrolled": {unhooked: true},
		"it is not deleted":     {notDeleted: true},
		"its cluster exists":    {clusterExists: true},
		"it was enrolled":       {change: func(m *clusterv1.Machine) { m.Annotations[etcdv1.AddressAnnotation] = "127.0.0.1" }},
		"it names a member":     {change: func(m *clusterv1.Machine) { m.Annotations[etcdv1.MemberIDAnnotation] = "3" }},
		"it has been a voter":   {change: func(m *clusterv1.Machine) { m.Labels[etcdv1.EtcdReadyLabel] = "true" }},
		"another controls it":   {change: func(m *clusterv1.Machine) { m.OwnerReferences[0].Kind = "MachineSet" }},
		"it was taken over":     {change: func(m *clusterv1.Machine) { m.Annotations[etcdv1.TakenOverAnnotation] = "true" }},
	} {
		t.Run(name, func(t *testing.T) {
			g, f := NewWithT(t), newFixture(t)
			api, m := f.Editor.Client, &clusterv1.Machine{ObjectMeta: f.Objects.Dependent("late")}
			m.Finalizers, m.Annotations = []string{clusterv1.MachineFinalizer}, map[string]string{etcdv1.RevisionAnnotation: "r"}
			if protect(m); test.change != nil {
				test.change(m)
			}
			g.Expect(api.Create(t.Context(), m)).To(Succeed())
			if !test.notDeleted {
				g.Expect(api.Delete(t.Context(), m)).To(Succeed())
			}
			if test.clusterExists {
				g.Expect(api.Create(t.Context(), &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Name: "prod"}})).To(Succeed())
			}

			g.Expect(UnhookWithoutCluster(t.Context(), f.Editor, client.ObjectKey{Name: "prod"})).To(Succeed())
			g.Expect(api.Get(t.Context(), client.ObjectKeyFromObject(m), m)).To(Succeed())
			g.Expect(inventory.Annotated(m, etcdv1.MemberHookAnnotation)).To(Equal(!test.unhooked))
		})
	}
}

func TestFinalizeLeavesOrDeletesWhatWasGenerated(t *testing.T) {
	for name, test := range map[string]struct {
		teardown plan.Teardown
		secrets  OmegaMatcher
		owners   OmegaMatcher
	}{
		"an orphaning deletion": {plan.Orphan, And(Not(BeEmpty()), HaveEach(HaveField("OwnerReferences", BeEmpty()))), BeEmpty()},
		"any other":             {plan.Destroy, BeEmpty(), HaveLen(1)},
	} {
		t.Run(name, func(t *testing.T) {
			g, f := NewWithT(t), newFixture(t)
			api, etcd, m := f.Editor.Client, f.Objects.Etcd, f.Objects.Machine("a")
			etcd.Finalizers, f.View.Teardown = []string{etcdv1.Finalizer}, test.teardown
			g.Expect(api.Create(t.Context(), etcd)).To(Succeed())

			g.Expect(f.Run(t.Context(), plan.Step{Action: plan.Finalize})).To(BeTrue())
			var secrets corev1.SecretList
			g.Expect(api.List(t.Context(), &secrets)).To(Succeed())
			g.Expect(secrets.Items).To(test.secrets)
			g.Expect(api.Get(t.Context(), client.ObjectKeyFromObject(m), m)).To(Succeed())
			g.Expect(m.OwnerReferences).To(test.owners)
			g.Expect(api.Get(t.Context(), client.ObjectKeyFromObject(etcd), etcd)).To(Succeed())
			g.Expect(etcd.Finalizers).To(BeEmpty())
		})
	}
}
