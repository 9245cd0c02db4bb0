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
	for i := range maxFirstPasses {
		g.Expect(func() { _, _ = r.Reconcile(t.Context(), requestFor("bad", i)) }).To(Panic())
	}
	g.Expect(r.Reconcile(t.Context(), requestFor("good", 0))).To(BeZero())
}

func TestPassesThatHangHoldUpNoOtherNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, r := NewWithT(t), troubledReconciler(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		var hanging sync.WaitGroup
		for i := range maxFirstPasses {
			hanging.Go(func() {
				_, err := r.Reconcile(t.Context(), requestFor("bad", i))
				g.Expect(err).To(MatchError(context.DeadlineExceeded))
			})
		}
		time.Sleep(11 * time.Second)
		g.Expect(r.Reconcile(t.Context(), requestFor("good", 0))).To(BeZero())
		g.Expect(r.Reconcile(t.Context(), requestFor("bad", maxFirstPasses))).NotTo(BeZero(), "its own namespace waits")
		hanging.Wait()
	})
}

func TestAPanicWhileReadingEndsOnlyItsPass(t *testing.T) {
	cluster := &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "bad", Name: "etcd-0"}}
	api := fake.NewClientBuilder().WithScheme(NewScheme()).WithObjects(cluster).WithInterceptorFuncs(interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { panic("a bug") },
	}).Build()
	pass := func() { _, _ = (&Reconciler{Client: api, APIReader: api}).Reconcile(t.Context(), requestFor("bad", 0)) }
	NewWithT(t).Expect(pass).To(PanicWith(MatchRegexp(`(?s)a bug.*isolation_test\.go`)))
}
