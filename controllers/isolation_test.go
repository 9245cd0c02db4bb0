package controllers

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
)

// troubledReconciler meets the trouble whenever it reads an object in the namespace "bad".
func troubledReconciler(trouble func(context.Context) error) *Reconciler {
	api := fake.NewClientBuilder().WithScheme(NewScheme()).WithInterceptorFuncs(interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
			if key.Namespace == "bad" {
				return trouble(ctx)
			}
			return c.Get(ctx, key, object, options...)
		},
	}).Build()
	return &Reconciler{Client: api, APIReader: api}
}

func requestFor(namespace string, number int) ctrl.Request {
	return ctrl.Request{NamespacedName: client.ObjectKey{Namespace: namespace, Name: fmt.Sprint("etcd-", number)}}
}

func TestFirstPassesThatPanicGiveUpTheirTurns(t *testing.T) {
	g, r := NewWithT(t), troubledReconciler(func(context.Context) error { panic("a bug") })
	for i := range maxArrivals {
		g.Expect(func() { _, _ = r.Reconcile(t.Context(), requestFor("bad", i)) }).To(Panic())
	}
	g.Expect(r.Reconcile(t.Context(), requestFor("good", 0))).To(BeZero())
}

func TestPassesThatHangHoldUpNoOtherNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, r := NewWithT(t), troubledReconciler(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		var hanging sync.WaitGroup
		for i := range maxArrivals {
			hanging.Go(func() {
				_, err := r.Reconcile(t.Context(), requestFor("bad", i))
				g.Expect(err).To(MatchError(context.DeadlineExceeded))
			})
		}
		time.Sleep(11 * time.Second)
		g.Expect(r.Reconcile(t.Context(), requestFor("good", 0))).To(BeZero())
		g.Expect(r.Reconcile(t.Context(), requestFor("bad", maxArrivals))).NotTo(BeZero(), "its own namespace waits")
		hanging.Wait()
	})
}

func TestAPanicInAGoroutineEndsOnlyItsPass(t *testing.T) {
	cluster := &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "bad", Name: "etcd-0"}}
	api := fake.NewClientBuilder().WithScheme(NewScheme()).WithObjects(cluster).WithInterceptorFuncs(interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { panic("a bug") },
	}).Build()
	var prober lookout[hostAnswer]
	for name, work := range map[string]func(){
		"reading":    func() { _, _ = (&Reconciler{Client: api, APIReader: api}).Reconcile(t.Context(), requestFor("bad", 0)) },
		"inParallel": func() { inParallel([]int{1, 2}, func(int) int { panic("a bug") }) },
		"a probe":    func() { prober.look(t.Context(), func(context.Context) (hostAnswer, bool) { panic("a bug") }) },
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(work).To(PanicWith(MatchRegexp(`(?s)a bug.*isolation_test\.go`)))
		})
	}
	answer := prober.look(t.Context(), func(context.Context) (hostAnswer, bool) { return hostAnswer{err: context.Canceled}, true })
	NewWithT(t).Expect(answer.err).To(MatchError(context.Canceled), "the next probe runs")
}

type panickingMember struct{ Member }

func (panickingMember) Hash(context.Context, int64) (etcd.Hash, error) { panic("a bug") }

func TestAComparisonThatPanicsHasOnlyFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := (&scanningCluster{}).hashing(0, 0, 0)
		h.members[1] = panickingMember{h.members[1]}
		var c comparer
		c.begin(t.Context(), h)
		NewWithT(t).Expect(c.Comparison).To(And(HaveField("Running", false), HaveField("Error", ContainSubstring("a fault in the manager"))))
	})
}
