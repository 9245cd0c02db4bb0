package preview

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestWhatAProposalAsksOfTheCAs(t *testing.T) {
	now := time.Now()
	at := func(hours time.Duration) *metav1.Time { return &metav1.Time{Time: now.Add(hours * time.Hour)} }
	for name, test := range map[string]struct {
		current, next *metav1.Time
		want          plan.Rotation
		caveat        string
	}{
		"nothing":                       {},
		"a time that has passed":        {next: at(-1), want: plan.RotationDue, caveat: "If you brought"},
		"one that was asked for before": {current: at(-1), next: at(-1)},
		"one from before the cluster":   {next: at(-48)},
		"one that is to come":           {next: at(1), caveat: "not part of the forecast"},
	} {
		g := NewWithT(t)
		proposal, api := proposalOf(at(-24))
		proposal.Current.Spec.Certificates.RotateCAAfter, proposal.Next.Spec.Certificates.RotateCAAfter = test.current, test.next
		v, caveats, err := Preview(t.Context(), api, proposal)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(v.Credentials.Rotation).To(Equal(test.want), name)
		if test.caveat == "" {
			g.Expect(caveats).To(BeEmpty(), name)
		} else {
			g.Expect(caveats).To(ConsistOf(ContainSubstring(test.caveat)), name)
		}
	}
}

func TestWhatCannotBeForeseen(t *testing.T) {
	blocked := func(reason plan.Reason) func(Proposal) {
		return func(p Proposal) {
			conditions.Set(p.Current, metav1.Condition{Type: etcdv1.BlockedCondition, Status: metav1.ConditionTrue, Reason: string(reason), Message: string(reason)})
		}
	}
	for want, change := range map[string]func(Proposal){
		"is being deleted": func(p Proposal) { p.Next.DeletionTimestamp = new(metav1.Now()) },
		"now: Alarm":       blocked(plan.ReasonAlarm),
		"now: DataDiffers": blocked(plan.ReasonDataDiffers),
	} {
		proposal, api := proposalOf(new(metav1.Now()))
		change(proposal)
		_, _, err := Preview(t.Context(), api, proposal)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)))
	}
}

// proposalOf changes nothing. Its client may read no Secret.
func proposalOf(created *metav1.Time) (Proposal, client.Client) {
	etcd := &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Name: "prod", CreationTimestamp: *created}}
	etcd.Spec.ClusterName, etcd.Status.CreationComplete = "prod", true
	api := fake.NewClientBuilder().WithScheme(inventory.NewScheme()).WithInterceptorFuncs(interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			if _, isSecret := object.(*corev1.Secret); isSecret {
				return apierrors.NewForbidden(corev1.Resource("secrets"), key.Name, nil)
			}
			return c.Get(ctx, key, object)
		},
	}).Build()
	return Proposal{Current: etcd, Next: etcd.DeepCopy()}, api
}
