package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

type operation string

const (
	create   operation = "create"
	scale    operation = "scale"
	rollout  operation = "rollout"
	repair   operation = "repair"
	snapshot operation = "snapshot"
	restore  operation = "restore"
)

// signs are the conditions that show an operation under way. ScalingUp is none: it is true in a repair and a restore too.
var signs = map[operation]string{rollout: clusterv1.RollingOutCondition, repair: clusterv1.RemediatingCondition}

func newDurations() *prometheus.HistogramVec {
	durations := prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: prefix + "operation_duration_seconds", Help: "How long operations took, over all clusters.",
		Buckets: []float64{1, 5, 15, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400},
	}, []string{"operation"})
	// A series that begins at 1 would hide its first operation from rate().
	for _, o := range []operation{create, scale, rollout, repair, snapshot, restore} {
		durations.WithLabelValues(string(o))
	}
	return durations
}

// timeline is what has been seen of one cluster's operations.
type timeline struct {
	running map[operation]time.Time
	took    map[operation]time.Duration
}

// OnAdd picks up the operations that began before this manager led.
func (c *collector) OnAdd(object any, _ bool) { c.OnUpdate(object, object) }

// OnUpdate implements cache.ResourceEventHandler.
func (c *collector) OnUpdate(oldObject, newObject any) {
	before, after := oldObject.(client.Object), newObject.(client.Object)
	if before.GetUID() != after.GetUID() { // the watch has missed a deletion
		c.OnDelete(before)
		before = after
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if cluster, isCluster := after.(*etcdv1.EtcdadmCluster); isCluster {
		c.follow(before.(*etcdv1.EtcdadmCluster), cluster)
	} else if now := taskOf(after); now.phase == etcdv1.CompletedPhase && taskOf(before).phase != now.phase && c.timelines[now.cluster] != nil {
		c.finish(c.timelines[now.cluster], now.operation, after.GetCreationTimestamp().Time)
	}
}

// OnDelete implements cache.ResourceEventHandler.
func (c *collector) OnDelete(object any) {
	if missed, wrapped := object.(toolscache.DeletedFinalStateUnknown); wrapped {
		object = missed.Obj
	}
	if cluster, isCluster := object.(*etcdv1.EtcdadmCluster); isCluster {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.timelines, client.ObjectKeyFromObject(cluster))
	}
}

// follow ends an operation when its sign has gone and the cluster is ready again.
func (c *collector) follow(before, cluster *etcdv1.EtcdadmCluster) {
	key, status := client.ObjectKeyFromObject(cluster), &cluster.Status
	if !c.ours(cluster) {
		delete(c.timelines, key)
		return
	}
	if c.timelines[key] == nil {
		c.timelines[key] = &timeline{running: map[operation]time.Time{}, took: map[operation]time.Duration{}}
	}
	t := c.timelines[key]
	if beingCreated(cluster) {
		t.begin(create, cluster.CreationTimestamp.Time)
	}
	if status.CreationComplete && ptr.Deref(before.Spec.Replicas, 1) != ptr.Deref(cluster.Spec.Replicas, 1) {
		t.begin(scale, c.now())
	}
	for o, kind := range signs {
		if sign := conditions.Get(cluster, kind); sign != nil && sign.Status == metav1.ConditionTrue {
			t.begin(o, sign.LastTransitionTime.Time)
		}
	}
	for o, start := range t.running {
		if status.Ready && status.ObservedGeneration == cluster.Generation && !conditions.IsTrue(cluster, signs[o]) {
			c.finish(t, o, start)
		}
	}
}

// beingCreated is false for a cluster that was moved here, whose first status already shows it complete.
func beingCreated(cluster *etcdv1.EtcdadmCluster) bool {
	status := &cluster.Status
	return !status.CreationComplete && (status.Initialized || conditions.GetReason(cluster, clusterv1.AvailableCondition) == string(plan.ReasonNotInitialized))
}

func (t *timeline) begin(o operation, at time.Time) {
	if _, begun := t.running[o]; !begun {
		t.running[o] = at
	}
}

func (c *collector) finish(t *timeline, o operation, start time.Time) {
	delete(t.running, o)
	t.took[o] = max(c.now().Sub(start), 0) // start may be by the API server's clock
	c.durations.WithLabelValues(string(o)).Observe(t.took[o].Seconds())
}

func (c *collector) collectOperations(s series, cluster client.ObjectKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.timelines[cluster]
	if t == nil {
		return
	}
	for o, start := range t.running {
		s.with(string(o)).set(operationStart, float64(start.Unix()))
	}
	for o, took := range t.took {
		s.with(string(o)).set(lastDuration, took.Seconds())
	}
}
