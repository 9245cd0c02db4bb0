package metrics

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/pkg/errors"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// scene is a collector with a cache that tells it of changes, as an informer does, and a clock that starts at 1000.
type scene struct {
	*WithT
	*collector
	store client.Client
	clock time.Time
}

func newScene(t *testing.T, watchFilter string) *scene {
	s, scheme := &scene{WithT: NewWithT(t), clock: time.Unix(1000, 0)}, runtime.NewScheme()
	s.Expect(etcdv1.AddToScheme(scheme)).To(Succeed())
	s.store = fake.NewClientBuilder().WithScheme(scheme).Build()
	s.collector = newCollector(s.store, watchFilter)
	s.now = func() time.Time { return s.clock }
	return s
}

func (s *scene) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: map[string]string{}, CreationTimestamp: metav1.NewTime(s.clock)}
}

func (s *scene) add(objects ...client.Object) {
	for _, object := range objects {
		s.Expect(s.store.Create(context.Background(), object)).To(Succeed())
		s.OnAdd(object, false)
	}
}

// after lets that many seconds pass, and then changes an object.
func (s *scene) after(seconds time.Duration, object client.Object, change func()) {
	s.clock = s.clock.Add(seconds * time.Second)
	before := object.DeepCopyObject()
	change()
	s.Expect(s.store.Update(context.Background(), object)).To(Succeed())
	s.OnUpdate(before, object)
}

func (s *scene) set(conditions *[]metav1.Condition, kind string, status metav1.ConditionStatus, reason string) {
	meta.SetStatusCondition(conditions, metav1.Condition{Type: kind, Status: status, Reason: reason, LastTransitionTime: metav1.NewTime(s.clock)})
}

// scrape returns the samples whose names, less the prefix, begin so.
func (s *scene) scrape(beginning string) (samples []string) {
	registry := prometheus.NewPedanticRegistry()
	s.Expect(registry.Register(s.collector)).To(Succeed())
	families, err := registry.Gather()
	s.Expect(err).NotTo(HaveOccurred())
	var text strings.Builder
	for _, family := range families {
		s.Expect(expfmt.MetricFamilyToText(&text, family)).Error().NotTo(HaveOccurred())
	}
	for line := range strings.SplitSeq(text.String(), "\n") {
		if strings.HasPrefix(line, prefix+beginning) {
			samples = append(samples, strings.TrimPrefix(line, prefix))
		}
	}
	return samples
}

// took is the last duration of each operation of the cluster "prod", in seconds.
func (s *scene) took() map[operation]float64 {
	seconds := map[operation]float64{}
	for o, took := range s.timelines[client.ObjectKey{Namespace: "ns", Name: "prod"}].took {
		seconds[o] = took.Seconds()
	}
	return seconds
}

func (s *scene) running() *etcdv1.EtcdadmCluster {
	return &etcdv1.EtcdadmCluster{
		ObjectMeta: s.meta("prod"), Spec: etcdv1.EtcdadmClusterSpec{Replicas: new(int32(3))},
		Status: etcdv1.EtcdadmClusterStatus{Ready: true, Initialized: true, CreationComplete: true},
	}
}

func (s *scene) member(name string, healthy metav1.ConditionStatus) *etcdv1.EtcdMember {
	member := &etcdv1.EtcdMember{ObjectMeta: s.meta(name)}
	member.Labels[etcdv1.EtcdClusterLabel] = "prod"
	s.set(&member.Status.Conditions, etcdv1.HealthyCondition, healthy, "Any")
	return member
}

// fill adds a cluster for which every metric has a series.
func (s *scene) fill() *etcdv1.EtcdadmCluster {
	at := func(seconds int64) *metav1.Time { return new(metav1.Unix(seconds, 0)) }
	cluster := s.running()
	cluster.Labels[clusterv1.ClusterNameLabel], cluster.Labels[clusterv1.WatchLabel] = "workload", "blue"
	status := &cluster.Status
	status.Version, status.ReadyReplicas, status.UpToDateReplicas, status.FailuresTolerated = "3.6.18", 2, 1, new(int32(0))
	cluster.Spec.Remediation.Spares, status.ReadySpares = 2, 1
	status.CertificateExpiry, status.CAExpiry, status.LastBackupTime = at(5000), at(9000), at(900)
	cluster.Spec.Backup, status.LastDrill = &etcdv1.Backup{Continuous: &etcdv1.Continuous{}}, &etcdv1.DrillResult{StartedAt: *at(800), Passed: true, Milliseconds: 2500}
	s.lag = func(client.ObjectKey) (time.Duration, bool) { return 4 * time.Second, true }
	s.set(&status.Conditions, clusterv1.AvailableCondition, metav1.ConditionUnknown, "Unreachable")
	s.set(&status.Conditions, etcdv1.BlockedCondition, metav1.ConditionTrue, "LastEndpoint")
	s.set(&status.Conditions, etcdv1.ProgressingCondition, metav1.ConditionFalse, "LastEndpoint")
	s.set(&status.Conditions, clusterv1.RollingOutCondition, metav1.ConditionTrue, "RollingOut")

	leader := s.member("a", metav1.ConditionTrue)
	leader.Status = etcdv1.EtcdMemberStatus{
		Conditions: leader.Status.Conditions, MemberID: "a1", Role: etcdv1.VoterRole, Leader: true, Version: "3.6.18",
		DatabaseSize: new(resource.MustParse("16Ki")), DatabaseQuota: new(resource.MustParse("64Ki")), CertificateExpiry: at(6000),
	}
	spare := s.member("spare", metav1.ConditionTrue)
	spare.Status.Spare = true
	taken := &etcdv1.EtcdSnapshot{ObjectMeta: s.meta("one"), Spec: etcdv1.EtcdSnapshotSpec{EtcdClusterName: "prod"}}
	s.add(cluster, leader, spare, s.member("b", metav1.ConditionFalse), s.member("c", metav1.ConditionUnknown),
		taken, &etcdv1.EtcdRestore{ObjectMeta: s.meta("back"), Spec: etcdv1.EtcdRestoreSpec{EtcdClusterName: "prod"}})
	s.after(7, taken, func() { taken.Status.Phase = etcdv1.CompletedPhase })
	return cluster
}

func TestNamesLabelsAndValues(t *testing.T) {
	s := newScene(t, "")
	s.fill()
	s.Expect(slices.Concat(s.scrape("cluster"), s.scrape("member"))).To(Equal(strings.Split(
		`cluster_backup_interval_seconds{etcd_cluster="prod",namespace="ns"} 10
cluster_backup_lag_seconds{etcd_cluster="prod",namespace="ns"} 4
cluster_ca_expiration_timestamp_seconds{etcd_cluster="prod",namespace="ns"} 9000
cluster_certificate_expiration_timestamp_seconds{etcd_cluster="prod",namespace="ns"} 5000
cluster_condition{condition="Available",etcd_cluster="prod",namespace="ns",reason="Unreachable",status="unknown"} 1
cluster_condition{condition="Blocked",etcd_cluster="prod",namespace="ns",reason="LastEndpoint",status="true"} 1
cluster_desired_replicas{etcd_cluster="prod",namespace="ns"} 3
cluster_desired_spares{etcd_cluster="prod",namespace="ns"} 2
cluster_failures_tolerated{etcd_cluster="prod",namespace="ns"} 0
cluster_info{cluster_name="workload",etcd_cluster="prod",namespace="ns",version="3.6.18"} 1
cluster_last_backup_timestamp_seconds{etcd_cluster="prod",namespace="ns"} 900
cluster_last_drill_duration_seconds{etcd_cluster="prod",namespace="ns"} 2.5
cluster_last_drill_timestamp_seconds{etcd_cluster="prod",namespace="ns"} 800
cluster_last_operation_duration_seconds{etcd_cluster="prod",namespace="ns",operation="snapshot"} 7
cluster_operation_start_timestamp_seconds{etcd_cluster="prod",namespace="ns",operation="rollout"} 1000
cluster_ready_replicas{etcd_cluster="prod",namespace="ns"} 2
cluster_ready_spares{etcd_cluster="prod",namespace="ns"} 1
cluster_restores{etcd_cluster="prod",namespace="ns",phase="Pending"} 1
cluster_snapshots{etcd_cluster="prod",namespace="ns",phase="Completed"} 1
cluster_step_info{etcd_cluster="prod",namespace="ns",reason="LastEndpoint"} 1
cluster_up_to_date_replicas{etcd_cluster="prod",namespace="ns"} 1
member_certificate_expiration_timestamp_seconds{etcd_cluster="prod",member="a",namespace="ns"} 6000
member_database_quota_bytes{etcd_cluster="prod",member="a",namespace="ns"} 65536
member_database_size_bytes{etcd_cluster="prod",member="a",namespace="ns"} 16384
member_healthy{etcd_cluster="prod",member="a",namespace="ns"} 1
member_healthy{etcd_cluster="prod",member="b",namespace="ns"} 0
member_info{etcd_cluster="prod",member="a",member_id="a1",namespace="ns",role="Voter",version="3.6.18"} 1
member_info{etcd_cluster="prod",member="b",member_id="",namespace="ns",role="",version=""} 1
member_info{etcd_cluster="prod",member="c",member_id="",namespace="ns",role="",version=""} 1
member_leader{etcd_cluster="prod",member="a",namespace="ns"} 1
member_leader{etcd_cluster="prod",member="b",namespace="ns"} 0
member_leader{etcd_cluster="prod",member="c",namespace="ns"} 0`, "\n")))
	s.Expect(testutil.CollectAndLint(s.collector)).To(BeEmpty())
}

func TestWhatIsNotKnownIsLeftOut(t *testing.T) {
	s := newScene(t, "")
	s.add(&etcdv1.EtcdadmCluster{ObjectMeta: s.meta("prod")})
	s.Expect(s.scrape("cluster")).To(HaveEach(MatchRegexp(`^cluster_(info|\w+_replicas)\{`)))
}

func TestSeriesGoWithTheCluster(t *testing.T) {
	for name, leave := range map[string]func(*scene, *etcdv1.EtcdadmCluster){
		"when it is deleted": func(s *scene, cluster *etcdv1.EtcdadmCluster) {
			s.Expect(s.store.Delete(context.Background(), cluster)).To(Succeed())
			s.OnDelete(toolscache.DeletedFinalStateUnknown{Obj: cluster})
		},
		"when it goes to another manager": func(s *scene, cluster *etcdv1.EtcdadmCluster) {
			s.after(1, cluster, func() { cluster.Labels[clusterv1.WatchLabel] = "green" })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "blue")
			cluster := s.fill()
			s.Expect(s.scrape("member")).NotTo(BeEmpty())
			leave(s, cluster)
			s.Expect(s.scrape("")).To(HaveEach(HavePrefix("operation_duration_seconds")))
			s.Expect(s.timelines).To(BeEmpty())
		})
	}
}

type unreadable struct{ client.Reader }

func (unreadable) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return errors.New("not synced")
}

func TestAnUnreadableCacheFailsTheScrape(t *testing.T) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(newCollector(unreadable{}, ""))
	_, err := registry.Gather()
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("not synced")))
}

func TestEachOperationIsTimedOnce(t *testing.T) {
	s := newScene(t, "")
	cluster := &etcdv1.EtcdadmCluster{ObjectMeta: s.meta("prod")}
	status := &cluster.Status
	flag := func(kind string, value metav1.ConditionStatus) func() {
		return func() { s.set(&status.Conditions, kind, value, "Any") }
	}
	ready := func() {
		status.Ready, status.CreationComplete, status.ObservedGeneration = true, true, cluster.Generation
	}
	notReady := func() { status.Ready = false }
	s.add(cluster)

	s.after(1, cluster, func() {
		s.set(&status.Conditions, clusterv1.AvailableCondition, metav1.ConditionFalse, "NotInitialized")
	})
	s.after(10, cluster, ready)

	// Status still says ready, of the generation before.
	s.after(100, cluster, func() { cluster.Spec.Replicas, cluster.Generation = new(int32(3)), 2 })
	s.after(20, cluster, ready)

	// The dead member goes before its replacement has joined.
	s.after(100, cluster, notReady)
	s.after(150, cluster, flag(clusterv1.RemediatingCondition, metav1.ConditionTrue))
	s.after(25, cluster, flag(clusterv1.RemediatingCondition, metav1.ConditionFalse))
	s.after(1, cluster, flag(clusterv1.ScalingUpCondition, metav1.ConditionTrue))
	s.after(4, cluster, ready)

	// The cluster is ready before the old members have gone.
	s.after(100, cluster, flag(clusterv1.RollingOutCondition, metav1.ConditionTrue))
	s.after(1, cluster, notReady)
	s.after(9, cluster, ready)
	s.after(30, cluster, flag(clusterv1.RollingOutCondition, metav1.ConditionFalse))

	back := &etcdv1.EtcdRestore{ObjectMeta: s.meta("back"), Spec: etcdv1.EtcdRestoreSpec{EtcdClusterName: "prod"}}
	failed := &etcdv1.EtcdSnapshot{ObjectMeta: s.meta("one"), Spec: etcdv1.EtcdSnapshotSpec{EtcdClusterName: "prod"}}
	s.add(back, failed)
	s.after(50, back, func() { back.Status.Phase = etcdv1.CompletedPhase })
	s.after(1, back, func() { back.Labels["later"] = "edit" })
	s.after(1, failed, func() { failed.Status.Phase = etcdv1.FailedPhase })
	s.after(1, cluster, ready)

	s.Expect(s.took()).To(Equal(map[operation]float64{create: 11, scale: 20, repair: 30, rollout: 40, restore: 50}))
	s.Expect(s.scrape("cluster_operation_start")).To(BeEmpty())
	s.Expect(s.scrape("operation_duration_seconds_count")).To(HaveEach(Or(HaveSuffix("} 1"), HaveSuffix(`"snapshot"} 0`))))
}

func TestANewLeaderTimesWhatIsUnderWayButNotWhatIsOver(t *testing.T) {
	s := newScene(t, "")
	cluster := s.running()
	s.set(&cluster.Status.Conditions, clusterv1.RollingOutCondition, metav1.ConditionTrue, "Any")
	s.clock = s.clock.Add(time.Minute)
	s.add(cluster, &etcdv1.EtcdSnapshot{
		ObjectMeta: s.meta("old"), Spec: etcdv1.EtcdSnapshotSpec{EtcdClusterName: "prod"}, Status: etcdv1.EtcdSnapshotStatus{Phase: etcdv1.CompletedPhase},
	})
	s.after(5, cluster, func() { cluster.Status.Conditions = nil })
	s.Expect(s.took()).To(Equal(map[operation]float64{rollout: 65}))
}

func TestAMoveIsNoCreation(t *testing.T) {
	s := newScene(t, "")
	cluster := &etcdv1.EtcdadmCluster{ObjectMeta: s.meta("prod")}
	s.add(cluster)
	s.after(5, cluster, func() { cluster.Status = s.running().Status })
	s.Expect(s.took()).To(BeEmpty())
}

func TestANamesakeInheritsNothing(t *testing.T) {
	s := newScene(t, "")
	cluster := s.fill()
	s.Expect(slices.Collect(maps.Keys(s.took()))).To(ConsistOf(snapshot))
	namesake := s.running()
	namesake.UID = "another"
	s.OnUpdate(cluster, namesake)
	s.Expect(s.took()).To(BeEmpty())
}
