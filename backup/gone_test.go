package backup

import (
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

func TestLostDataIsNoticedAfterAFailure(t *testing.T) {
	t.Parallel()
	s := newSite(t, keep(2), "a")
	s.must(os.Remove(strings.TrimPrefix(s.run(manual("lost")).Location, "file://")))
	s.members["a"].kill()
	s.Expect(s.run(labelled("failing", etcdv1.PreRestorePurpose)).Phase).To(Equal(etcdv1.FailedPhase))
	s.pass()
	s.Expect(s.statusOf("lost")).To(HaveField("Gone()", true))
	s.Expect(s.health().Status).To(Equal(metav1.ConditionFalse))
}

func TestLostDataIsNoticedWithoutAnotherSnapshot(t *testing.T) {
	t.Parallel()
	s := newSite(t, keep(2), "a")
	data := strings.TrimPrefix(s.run(manual("lost")).Location, "file://")
	hourly := HaveField("RequeueAfter", BeNumerically("~", time.Hour, 21*time.Minute))
	s.Expect(s.Reconcile(s.ctx, ctrl.Request{NamespacedName: prod})).To(hourly)

	before, err := s.snapshotsOf(s.ctx, prod)
	s.must(err)
	s.setCheck(prod, time.Now())
	s.Expect(s.Reconcile(s.ctx, ctrl.Request{NamespacedName: prod})).To(hourly)
	s.Expect(s.snapshotsOf(s.ctx, prod)).To(Equal(before), "nothing is written")

	s.must(os.Remove(data))
	s.pass()
	s.Expect(s.statusOf("lost")).To(HaveField("Gone()", false), "it is not time yet")

	other := prod
	other.Name, s.workers.size = "other", 1
	s.Expect(s.workers.acquire(other)).To(BeTrue())
	s.setCheck(prod, time.Now())
	s.pass()
	s.Expect(s.statusOf("lost")).To(HaveField("Gone()", false), "it waits for a worker")
	s.workers.release(other)
	s.pass()
	s.Expect(s.statusOf("lost")).To(HaveField("Gone()", true))
	s.Expect(s.health().Reason).To(Equal(reasonGone))
}

func TestANewSnapshotOvertakesAStalledCheck(t *testing.T) {
	t.Parallel()
	s := newSite(t, keep(2), "a")
	s.run(manual("kept"))
	var asked atomic.Bool
	s.storeAt(t, func(_ http.ResponseWriter, r *http.Request) {
		asked.Store(true)
		<-r.Context().Done()
	})
	s.setCheck(prod, time.Now())
	passed := make(chan struct{})
	go func() { defer close(passed); s.pass() }()
	s.Eventually(asked.Load, time.Minute).Should(BeTrue())
	s.must(s.Client.Create(s.ctx, manual("new")))
	s.Eventually(passed, 20*time.Second).Should(BeClosed())
	s.Expect(s.statusOf("kept")).To(HaveField("IsBackup()", true))
}
