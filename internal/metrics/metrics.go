// Package metrics shows clusters and members to Prometheus. docs/monitoring.md describes each metric.
//
// A scrape reads the manager's cache, so a series goes when its object does, and no pass has to keep one current.
package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/pkg/errors"
	"github.com/prometheus/client_golang/prometheus"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
)

const readTimeout = 5 * time.Second

// Lag tells how far a cluster's continuous backup is behind, if it has one that runs.
type Lag func(cluster client.ObjectKey) (behind time.Duration, running bool)

// Setup has the manager report on the clusters that it reconciles. Only the leader does, so that none counts twice.
func Setup(mgr manager.Manager, watchFilter, managerName string, lag Lag) error {
	c := newCollector(mgr.GetCache(), watchFilter)
	c.managerName, c.lag = managerName, lag
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		for _, kind := range []client.Object{&etcdv1.EtcdadmCluster{}, &etcdv1.EtcdSnapshot{}, &etcdv1.EtcdRestore{}} {
			informer, err := mgr.GetCache().GetInformer(ctx, kind)
			if err == nil {
				_, err = informer.AddEventHandler(c)
			}
			if err != nil && ctx.Err() == nil {
				return errors.WithMessagef(err, "watching %T for metrics", kind)
			}
		}
		return metrics.Registry.Register(c)
	}))
}

type collector struct {
	cache                    client.Reader
	watchFilter, managerName string
	now                      func() time.Time
	lag                      Lag
	durations                *prometheus.HistogramVec

	mu        sync.Mutex
	timelines map[client.ObjectKey]*timeline
}

var _ toolscache.ResourceEventHandler = (*collector)(nil)

func newCollector(cache client.Reader, watchFilter string) *collector {
	return &collector{
		cache: cache, watchFilter: watchFilter, now: time.Now, durations: newDurations(), timelines: map[client.ObjectKey]*timeline{},
		lag: func(client.ObjectKey) (time.Duration, bool) { return 0, false },
	}
}

// ours is asked of the cluster alone: its members, snapshots and restores follow it, whatever their own labels.
func (c *collector) ours(cluster *etcdv1.EtcdadmCluster) bool {
	return inventory.Manages(cluster, c.watchFilter, c.managerName)
}

// Describe implements prometheus.Collector.
func (c *collector) Describe(out chan<- *prometheus.Desc) {
	c.durations.Describe(out)
	for _, gauge := range gauges {
		out <- gauge
	}
}

// Collect implements prometheus.Collector. It fails the scrape rather than show a part of the fleet as the whole.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	var (
		clusters  etcdv1.EtcdadmClusterList
		members   etcdv1.EtcdMemberList
		snapshots etcdv1.EtcdSnapshotList
		restores  etcdv1.EtcdRestoreList
	)
	for _, list := range []client.ObjectList{&clusters, &members, &snapshots, &restores} {
		if err := c.cache.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			out <- prometheus.NewInvalidMetric(clusterInfo, err)
			return
		}
	}

	reported := map[client.ObjectKey]series{}
	for i := range clusters.Items {
		if cluster := &clusters.Items[i]; c.ours(cluster) {
			key, s := client.ObjectKeyFromObject(cluster), series{out: out, labels: []string{cluster.Namespace, cluster.Name}}
			reported[key] = s
			s.cluster(cluster)
			if behind, running := c.lag(key); running {
				s.set(backupLag, behind.Seconds())
			}
			c.collectOperations(s, key)
		}
	}
	for i := range members.Items {
		member := &members.Items[i]
		if s, ours := reported[client.ObjectKey{Namespace: member.Namespace, Name: member.Labels[etcdv1.EtcdClusterLabel]}]; ours && !member.Status.Spare {
			s.with(member.Name).member(member)
		}
	}
	for t, count := range countTasks(snapshots.Items, restores.Items) {
		if s, ours := reported[t.cluster]; ours {
			s.with(string(t.phase)).set(taskGauges[t.operation], count)
		}
	}
	c.durations.Collect(out)
}
