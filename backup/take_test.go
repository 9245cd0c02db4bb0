package backup

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// yearly has no slot while a test runs, but for one second a year.
const yearly = "0 0 1 1 *"

func keep(count int32) etcdv1.Backup {
	return etcdv1.Backup{Schedule: yearly, Retention: etcdv1.Retention{Count: count}}
}

func TestNoOtherSnapshotEvictsAScheduledOne(t *testing.T) {
	t.Parallel()
	s, scheduled := newSite(t, keep(1), "a"), forSlot(midnight)
	s.Expect(s.run(scheduled)).To(completed("Stored"))
	for i := range 2 {
		s.Expect(s.run(manual(fmt.Sprint("manual-", i)))).To(completed("Stored"))
		s.Expect(s.run(labelled(fmt.Sprint("upgrade-", i), etcdv1.PreUpgradePurpose))).To(completed("Stored"))
		s.Expect(s.run(labelled(fmt.Sprint("label-", i), "scheduled"))).To(completed("Stored"))
		s.Expect(s.run(forSlot(at(float64(1+i))))).To(And(completed("Stored"), HaveField("Purpose", "manual")), "its slot has been served")
	}
	s.Expect(s.storedNames()).To(ConsistOf(scheduled.Name, "upgrade-1", forSlot(at(2)).Name))
}

func TestNoSnapshotIsMadeOrTakenUntilTheClaimIsConfirmed(t *testing.T) {
	t.Parallel()
	s := newSite(t, etcdv1.Backup{Schedule: "* * * * *"}, "a")
	var confirmed bool
	s.Unconfirmed = func(client.ObjectKey) bool { return !confirmed }
	for _, step := range []struct {
		controller reconcile.Reconciler
		outcome    OmegaMatcher
	}{
		{scheduler{s.Reconciler}, HaveLen(1)},
		{s.Reconciler, ConsistOf(HaveField("Status", completed("Stored")))},
	} {
		confirmed = false
		s.Expect(step.controller.Reconcile(s.ctx, reconcile.Request{NamespacedName: prod})).To(Equal(reconcile.Result{RequeueAfter: time.Second}))
		s.Expect(s.snapshotsOf(s.ctx, prod)).NotTo(step.outcome)
		confirmed = true
		s.Expect(step.controller.Reconcile(s.ctx, reconcile.Request{NamespacedName: prod})).Error().NotTo(HaveOccurred())
		s.Expect(s.snapshotsOf(s.ctx, prod)).To(step.outcome)
	}
}

func TestASnapshotWhoseDataIsGoneSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t, keep(2), "a")
	gone := And(completed("no longer in the storage"), HaveField("Gone()", true))
	s.run(manual("evicted"))
	removed := strings.TrimPrefix(s.run(manual("removed")).Location, "file://")
	s.run(manual("third"))
	s.Expect(s.statusOf("evicted")).To(gone)
	s.Expect(s.statusOf("removed")).To(HaveField("IsBackup()", true))

	s.editBackup(func(b *etcdv1.Backup) { b.Retention.Count = 0 })
	s.must(os.Rename(removed, removed+".away"))
	s.run(manual("fourth"))
	s.pass()
	s.Expect(s.statusOf("removed")).To(gone)
	s.Expect(s.health()).To(HaveField("Reason", reasonHealthy))

	s.must(os.Rename(removed+".away", removed))
	s.run(manual("fifth"))
	s.Expect(s.statusOf("removed")).To(HaveField("IsBackup()", true))

	s.editBackup(func(b *etcdv1.Backup) { b.Storage = folder("elsewhere") })
	s.run(manual("sixth"))
	s.Expect(s.statusOf("fifth")).To(HaveField("IsBackup()", true), "another storage says nothing of it")
}

func TestADisputeCostsNoGoodSnapshot(t *testing.T) {
	t.Parallel()
	s := newSite(t, keep(1), "a", "b", "c")
	s.Expect(s.run(manual("good"))).To(completed("Stored"))

	s.dispute(map[string]string{"a": etcdv1.OutvotedReason, "b": etcdv1.UndecidedReason, "c": etcdv1.InMajorityReason})
	for i := range 3 {
		s.Expect(s.run(manual(fmt.Sprint("majority-", i)))).To(completed(`from c\.$`))
	}
	s.Expect(s.health()).To(HaveField("Reason", reasonHealthy))

	s.dispute(map[string]string{"a": etcdv1.UndecidedReason, "b": etcdv1.UndecidedReason, "c": etcdv1.UndecidedReason})
	s.Expect(s.run(forSlot(midnight))).To(in(etcdv1.FailedPhase, "hold different data"))
	s.Expect(s.run(labelled("upgrade", etcdv1.PreUpgradePurpose))).To(in(etcdv1.FailedPhase, "hold different data"))
	s.Expect(s.run(manual("doubtful"))).To(And(completed("may be the damaged one"), HaveField("IsBackup()", false)))
	s.Expect(s.health()).To(And(HaveField("Status", metav1.ConditionFalse), HaveField("Reason", "SnapshotDisputed")))
	s.Expect(s.storedNames()).To(HaveLen(5), "nothing is pruned")

	s.dispute(nil)
	for _, name := range []string{"a", "b"} {
		s.raiseCorruptAlarm(name)
	}
	for i := range 3 {
		s.Expect(s.run(manual(fmt.Sprint("alarm-", i)))).To(completed(`from c\.$`))
	}
	s.raiseCorruptAlarm("c")
	s.Expect(s.run(manual("none-left"))).To(in(etcdv1.FailedPhase, "CORRUPT"))
	s.Expect(s.storedNames()).To(HaveLen(8), "nothing is pruned")
}

func (s site) raiseCorruptAlarm(name string) {
	m := s.members[name]
	_, err := pb.NewMaintenanceClient(m.ActiveConnection()).Alarm(s.ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, MemberID: m.id, Alarm: pb.AlarmType_CORRUPT})
	s.must(err)
}

func TestAPreRestoreSnapshotNeedsNoQuorum(t *testing.T) {
	t.Parallel()
	s := newSite(t, keep(1), "a", "b", "c")
	saving := func(name string) etcdv1.EtcdSnapshotStatus { return s.run(labelled(name, etcdv1.PreRestorePurpose)) }
	s.Expect(s.run(manual("good"))).To(completed("Stored"))

	// a leaves, and so falls behind. Then b is left without quorum, and a comes back cut off from it.
	s.members["a"].kill()
	var revision int64
	s.Eventually(func() error {
		ctx, cancel := context.WithTimeout(s.ctx, 2*time.Second)
		defer cancel()
		put, err := s.members["b"].Put(ctx, "key", "value")
		if err == nil {
			revision = put.Header.Revision
		}
		return err
	}, time.Minute).Should(Succeed())
	s.members["c"].kill()
	s.restartAlone("a")
	for name := range s.members {
		s.setCondition(name, etcdv1.HealthyCondition, metav1.ConditionFalse, "NoQuorum")
	}
	s.Expect(s.run(manual("earlier"))).To(in(etcdv1.PendingPhase, "no healthy voter"))

	s.Expect(saving("furthest")).To(And(completed(`from b\.$`), HaveField("Revision", BeNumerically(">=", revision)), HaveField("IsBackup()", false)))
	s.dispute(map[string]string{"a": etcdv1.InMajorityReason, "b": etcdv1.OutvotedReason, "c": etcdv1.InMajorityReason})
	s.Expect(saving("not-outvoted")).To(completed(`from a\.$`))
	s.members["a"].kill()
	s.Expect(saving("last-resort")).To(completed(`from b\. .*may be the damaged one`))
	s.dispute(nil)
	s.Expect(saving("again")).To(completed(`from b\.$`))
	s.Expect(s.storedNames()).To(HaveLen(5), "nothing is pruned")

	s.members["b"].kill()
	s.must(s.Client.Create(s.ctx, labelled("too-late", etcdv1.PreRestorePurpose)))
	s.pass()
	s.Expect(s.statusOf("too-late")).To(in(etcdv1.FailedPhase, "no voter answers; a: connection refused"))
	s.Expect(s.health()).To(HaveField("Reason", reasonHealthy), "it says nothing of the backups")
}

func (s site) storeAt(t *testing.T, store http.HandlerFunc) {
	server := httptest.NewServer(store)
	t.Cleanup(server.Close)
	credentials := &corev1.Secret{ObjectMeta: meta("s3"), Data: map[string][]byte{accessKeyIDKey: []byte("a"), secretAccessKeyKey: []byte("b")}}
	s.must(s.Client.Create(s.ctx, credentials))
	s.editBackup(func(b *etcdv1.Backup) {
		b.Storage = etcdv1.Storage{S3: &etcdv1.S3Storage{Bucket: "bucket", Endpoint: server.URL, PathStyle: true, CredentialsSecretName: "s3"}}
	})
}

func TestAStoreThatKeepsNothingGetsNoBackupAndLosesNone(t *testing.T) {
	t.Parallel()
	s := newSite(t, keep(1), "a")
	var lists, pruned atomic.Bool
	old := "ns/prod/20200101T000000.000Z_" + s.clusterID("a") + "_old.json"
	s.storeAt(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch {
		case r.URL.Query().Has("list-type") && lists.Load():
			fmt.Fprintf(w, "<ListBucketResult><Contents><Key>%s</Key><LastModified>2020-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>", old)
		case r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, old):
			pruned.Store(true)
		}
	})
	for _, c := range []struct {
		add   int
		words string
	}{{1, "does not give back what it was sent"}, {39, "gives an upload no ID"}} {
		s.fill("a", c.add)
		lists.Store(false)
		s.Expect(s.run(manual(fmt.Sprint("empty-", c.add)))).To(in(etcdv1.FailedPhase, "does not answer as S3 does"))
		lists.Store(true)
		s.Expect(s.run(manual(fmt.Sprint("listing-", c.add)))).To(in(etcdv1.FailedPhase, c.words))
		s.Expect(s.health()).To(HaveField("Reason", reasonFailed))
	}
	s.Expect(pruned.Load()).To(BeFalse())
}

func (s site) clusterID(member string) string {
	reply, err := s.members[member].Get(s.ctx, "key")
	s.must(err)
	return fmt.Sprintf("%x", reply.Header.ClusterId)
}

func TestAPreRestoreSnapshotOvertakesAStalledCopy(t *testing.T) {
	t.Parallel()
	s := newSite(t, keep(1), "a")
	var asked atomic.Int32
	s.storeAt(t, func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1) == 1 {
			<-r.Context().Done()
		}
		w.WriteHeader(http.StatusRequestTimeout)
	})
	s.must(s.Client.Create(s.ctx, manual("stalled")))
	passed := make(chan struct{})
	go func() { defer close(passed); s.pass() }()
	s.Eventually(asked.Load, time.Minute).ShouldNot(BeZero())

	s.must(s.Client.Create(s.ctx, labelled("urgent", etcdv1.PreRestorePurpose)))
	s.Eventually(passed, 20*time.Second).Should(BeClosed())
	s.pass()
	s.Expect(s.statusOf("urgent")).To(in(etcdv1.FailedPhase, "the store answers 408"), "it has one attempt")
	s.Expect(s.statusOf("stalled")).To(in(etcdv1.PendingPhase, "comes first"))
}

func TestAnImpossibleScheduleNeverLooksBackedUp(t *testing.T) {
	for _, c := range []struct{ schedule, zone, field string }{
		{"61 25 * * *", "", "schedule"}, {"0 0 31 2 *", "", "schedule"}, {"@daily", "europe/oslo", "timeZone"}, {"", "europe/oslo", "timeZone"},
	} {
		etcd := onSchedule(c.schedule)
		etcd.Spec.Backup.TimeZone = c.zone
		condition, _ := Health(etcd, attempts{stored(1)}, at(1.1))
		NewWithT(t).Expect(condition).To(And(HaveField("Status", metav1.ConditionFalse), HaveField("Message", HavePrefix("spec.backup."+c.field))), "%+v", c)
	}
}

func TestASnapshotNamedForTheFutureDoesNotStopTheSchedule(t *testing.T) {
	NewWithT(t).Expect(dueWorkOf(onSchedule("@hourly"), attempts{failed(9000)}, at(1)).create).To(HaveField("Name", "prod-20260301-0100"))
}
