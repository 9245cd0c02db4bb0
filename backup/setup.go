package backup

import (
	"cmp"
	"context"

	"github.com/pkg/errors"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/wakeup"
)

// +kubebuilder:rbac:groups=etcdcluster.cluster.x-k8s.io,resources=etcdsnapshots,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=etcdcluster.cluster.x-k8s.io,resources=etcdsnapshots/status;etcdadmclusters/status,verbs=update
// +kubebuilder:rbac:groups=etcdcluster.cluster.x-k8s.io,resources=etcdadmclusters;etcdmembers;etcdrestores,verbs=get;list;watch
// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=clusters,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;create

// These indexes keep a fleet's cost from growing with the square of its size.
const (
	etcdClusterField = "spec.etcdClusterName"
	clusterIndex     = "backupCluster"
)

func index(indexer client.FieldIndexer) error {
	return cmp.Or(
		indexer.IndexField(context.Background(), &etcdv1.EtcdSnapshot{}, etcdClusterField, func(o client.Object) []string {
			return []string{o.(*etcdv1.EtcdSnapshot).Spec.EtcdClusterName}
		}),
		indexer.IndexField(context.Background(), &etcdv1.EtcdadmCluster{}, clusterIndex, func(o client.Object) []string {
			return []string{o.(*etcdv1.EtcdadmCluster).ClusterName()}
		}))
}

// SetupWithManager starts the controllers that take snapshots, schedule them, record changes, audit those and run drills.
// The queue of each holds EtcdadmClusters, so a cluster has one snapshot under way at most. All of them together have
// concurrency, and as many again for each of pre-restore snapshots, audits and drills.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager, concurrency int) error {
	if concurrency < 1 {
		return errors.New("--snapshot-concurrency must be at least 1")
	}
	if err := index(mgr.GetFieldIndexer()); err != nil {
		return err
	}
	byMember := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []ctrl.Request {
		return request(o.GetNamespace(), o.GetLabels()[etcdv1.EtcdClusterLabel])
	})
	r.workers.size, r.urgent.size, r.auditors.size, r.drillers.size = concurrency, concurrency, concurrency, concurrency
	// With every worker busy, some passes must be left to write status and to keep the line.
	passes := func(workers int) controller.Options { return controller.Options{MaxConcurrentReconciles: workers + 2} }
	return cmp.Or(
		r.controller(mgr, "etcdsnapshot").WatchesRawSource(wokenBy(r.workers.wakeBy, r.urgent.wakeBy)).
			Watches(&etcdv1.EtcdMember{}, byMember).WithOptions(passes(2*concurrency)).Complete(r),
		r.controller(mgr, "etcdsnapshot-schedule").Complete(scheduler{r}),
		r.controller(mgr, "etcdchanges").Watches(&etcdv1.EtcdMember{}, handler.Funcs{UpdateFunc: r.followers.doubtOnDispute}).Complete(recording{r}),
		r.controller(mgr, "etcdchanges-audit").WatchesRawSource(wokenBy(r.auditors.wakeBy, r.followers.wakeBy)).
			WithOptions(passes(concurrency)).Complete(&auditor{Reconciler: r}),
		r.controller(mgr, "etcddrill").WatchesRawSource(wokenBy(r.drillers.wakeBy)).WithOptions(passes(concurrency)).Complete(drilling{r}),
		mgr.Add(&r.followers))
}

// wokenBy gives each of them the means to queue a cluster.
func wokenBy(wakers ...func(wake func(client.ObjectKey))) source.Source {
	return source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		for _, wakeBy := range wakers {
			wakeBy(func(key client.ObjectKey) { queue.Add(ctrl.Request{NamespacedName: key}) })
		}
		return nil
	})
}

func (r *Reconciler) controller(mgr ctrl.Manager, name string) *builder.Builder {
	bySnapshot := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []ctrl.Request {
		return request(o.GetNamespace(), o.(*etcdv1.EtcdSnapshot).Spec.EtcdClusterName)
	})
	return ctrl.NewControllerManagedBy(mgr).Named(name).
		For(&etcdv1.EtcdadmCluster{}, builder.WithPredicates(wakeup.On(wakeup.IntentOrManager))).
		Watches(&etcdv1.EtcdSnapshot{}, bySnapshot).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.etcdClustersOf), builder.WithPredicates(wakeup.OnCluster(wakeup.Pause)))
}

func request(namespace, name string) []ctrl.Request {
	if name == "" {
		return nil
	}
	return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: namespace, Name: name}}}
}

func (r *Reconciler) etcdClustersOf(ctx context.Context, cluster client.Object) (requests []ctrl.Request) {
	var list etcdv1.EtcdadmClusterList
	if err := r.Client.List(ctx, &list, client.InNamespace(cluster.GetNamespace()), client.MatchingFields{clusterIndex: cluster.GetName()}); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list the EtcdadmClusters of a Cluster", "Cluster", client.ObjectKeyFromObject(cluster))
	}
	for i := range list.Items {
		requests = append(requests, request(cluster.GetNamespace(), list.Items[i].Name)...)
	}
	return requests
}
