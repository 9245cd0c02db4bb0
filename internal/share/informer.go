package share

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/controlplane"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
)

// NewInformer keeps the objects of other shards out of a cache. A selector cannot do that, because users make some
// of them without any label. Clusters and control planes name no EtcdadmCluster, so all of those stay.
func (s *Shard) NewInformer(all toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	_, isCluster := kind.(*clusterv1.Cluster)
	if s.Count <= 1 || isCluster || controlplane.Is(inventory.ControlPlanes, kind.(client.Object)) {
		return toolscache.NewSharedIndexInformer(all, kind, resync, indexers)
	}
	f := &filter{shard: s, source: toolscache.ToListerWatcherWithContext(all)}
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{ListWithContextFunc: f.list, WatchFuncWithContext: f.watch}, kind, resync, indexers)
}

// filter does as a selector would, for one kind.
type filter struct {
	shard  *Shard
	source toolscache.ListerWatcherWithContext
	// passed has the UIDs of the objects that the cache may hold.
	passed sync.Map
}

// admit notes an object of the shard as passed.
func (f *filter) admit(o client.Object) bool {
	name := inventory.EtcdClusterOf(o)
	if _, isCluster := o.(*etcdv1.EtcdadmCluster); isCluster {
		name = o.GetName()
	}
	if !f.shard.Has(client.ObjectKey{Namespace: o.GetNamespace(), Name: name}) {
		return false
	}
	f.passed.Store(o.GetUID(), true)
	return true
}

func (f *filter) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	list, err := f.source.ListWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return nil, err
	}
	return list, meta.SetList(list, slices.DeleteFunc(items, func(item runtime.Object) bool { return !f.admit(item.(client.Object)) }))
}

func (f *filter) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	all, err := f.source.WatchWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	out := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(out)
	go func() {
		<-proxy.StopChan()
		all.Stop()
	}()
	go func() {
		defer close(out)
		for event := range all.ResultChan() {
			if !f.forward(event, out, proxy.StopChan()) {
				return
			}
		}
	}()
	return proxy, nil
}

// forward turns the change of an object that has left the shard into its deletion. It is false once the watch is stopped.
func (f *filter) forward(event watch.Event, out chan<- watch.Event, stopped <-chan struct{}) bool {
	o, isObject := event.Object.(client.Object)
	if isObject && event.Type != watch.Bookmark && (event.Type == watch.Deleted || !f.admit(o)) {
		if _, held := f.passed.Load(o.GetUID()); !held {
			return true
		}
		event.Type = watch.Deleted
	}
	select {
	case <-stopped:
		return false
	case out <- event:
	}
	// Only now, because the next watch repeats an event that was not delivered.
	if event.Type == watch.Deleted {
		f.passed.Delete(o.GetUID())
	}
	return true
}
