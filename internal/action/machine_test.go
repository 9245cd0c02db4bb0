package action

import (
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestALeftoverIsDeletedOnlyAsItWasRead(t *testing.T) {
	for name, test := range map[string]struct{ written, hasMachine, deleted bool }{
		"nothing has changed":                {deleted: true},
		"it has been written since":          {written: true},
		"a Machine without our label has it": {hasMachine: true},
	} {
		t.Run(name, func(t *testing.T) {
			g, f := NewWithT(t), newFixture(t)
			api, config := f.Editor.Client, &bootstrapv1.EtcdadmConfig{ObjectMeta: f.Objects.Dependent("left")}
			g.Expect(api.Create(t.Context(), config)).To(Succeed())
			f.Objects.Configs = map[string]*bootstrapv1.EtcdadmConfig{"left": config.DeepCopy()}
			if test.written {
				config.OwnerReferences = nil
				g.Expect(api.Update(t.Context(), config)).To(Succeed())
			}
			if test.hasMachine {
				g.Expect(api.Create(t.Context(), &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "left"}})).To(Succeed())
			}

			g.Expect(f.Run(t.Context(), plan.Step{Action: plan.DiscardLeftover, Machine: "left"})).To(Equal(test.deleted))
			g.Expect(apierrors.IsNotFound(api.Get(t.Context(), client.ObjectKeyFromObject(config), config))).To(Equal(test.deleted))
		})
	}
}

func TestAMachineThatIsTakenOverGetsTheRevisionOfItsFirstStep(t *testing.T) {
	for first, want := range map[string]OmegaMatcher{
		"first": HaveKeyWithValue(etcdv1.RevisionAnnotation, "first"),
		"":      Not(HaveKey(etcdv1.RevisionAnnotation)),
	} {
		g, f := NewWithT(t), newFixture(t)
		m := f.Objects.Machine("a")
		g.Expect(f.Editor.Edit(t.Context(), m, func() { m.Annotations = nil })).To(Succeed())
		for _, revision := range []string{first, "second"} {
			g.Expect(f.Run(t.Context(), plan.Step{Action: plan.Hook, Machine: "a", Revision: revision})).To(BeTrue())
		}
		g.Expect(f.Editor.Client.Get(t.Context(), client.ObjectKeyFromObject(m), m)).To(Succeed())
		g.Expect(m.Annotations).To(And(HaveKey(etcdv1.TakenOverAnnotation), want))
	}
}
