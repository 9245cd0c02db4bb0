package restore

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/conditions"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

func TestAPanicFailsOnlyItsTransfer(t *testing.T) {
	var running Transfer
	running.begin(t.Context(), func(context.Context) error { panic("a reply was not expected") })
	NewWithT(t).Eventually(running.pending, "1m").Should(Receive(MatchError(ContainSubstring("a fault in the manager"))))
}

func TestOnlyItsOwnRequestRelaxesARestore(t *testing.T) {
	g, request := NewWithT(t), &etcdv1.EtcdRestore{ObjectMeta: metav1.ObjectMeta{Name: "undo"}}
	lax := &etcdv1.EtcdRestore{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Spec: etcdv1.EtcdRestoreSpec{Source: etcdv1.RestoreSource{AllowUnauthenticated: true}}}
	o := &inventory.Objects{Etcd: &etcdv1.EtcdadmCluster{}, Restores: []*etcdv1.EtcdRestore{lax, request}}
	g.Expect(caution(o)).To(Equal(snapshot.AuthenticOrOlder))
	o.Etcd.Spec.InitialSnapshot = &etcdv1.InitialSnapshot{AllowUnauthenticated: true}
	g.Expect(caution(o)).To(Equal(snapshot.AllowUnauthenticated))
	o.Record.Restore.Name = request.Name
	g.Expect(caution(o)).To(Equal(snapshot.AuthenticOrOlder))
	request.Spec.Source.AllowUnauthenticated = true
	g.Expect(caution(o)).To(Equal(snapshot.AllowUnauthenticated))

	o.Record.Restore.Source.ID = "found"
	conditions.Set(request, metav1.Condition{Type: etcdv1.AuthenticatedCondition, Status: metav1.ConditionTrue, Reason: "Signed"})
	g.Expect(caution(o)).To(Equal(snapshot.OnlyAuthentic))
}

func TestWhatEndsTheFailureOfATransfer(t *testing.T) {
	for name, test := range map[string]struct {
		change        func(*inventory.Objects)
		shown, counts bool
	}{
		"nothing":           {func(*inventory.Objects) {}, true, true},
		"a new spec":        {func(o *inventory.Objects) { o.Etcd.Generation++ }, false, true},
		"another seed":      {func(o *inventory.Objects) { o.Record.Restore.Seed = "b" }, false, false},
		"the restore's end": {func(o *inventory.Objects) { o.Record.Restore = plan.Restore{} }, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, first, o := NewWithT(t), time.Now(), &inventory.Objects{Etcd: &etcdv1.EtcdadmCluster{}}
				o.Record.Restore = plan.Restore{Name: "undo", Token: "t", Seed: "a"}
				var transfer Transfer
				transfer.Follow(o)
				transfer.Fail(io.ErrUnexpectedEOF)
				time.Sleep(time.Second)
				test.change(o)
				transfer.Follow(o)
				g.Expect(transfer.State().Error != "").To(Equal(test.shown))
				transfer.Fail(io.ErrUnexpectedEOF)
				g.Expect(transfer.State().FailingSince.Equal(first)).To(Equal(test.counts), "the time of the first failure")
			})
		})
	}
}
