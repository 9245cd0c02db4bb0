package backup

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/stream"
)

// follower records the changes of one cluster.
type follower struct {
	*stream.Recorder
	// etcd is the cluster as it was when the recorder started.
	etcd    *etcdv1.EtcdadmCluster
	started time.Time
	cancel  context.CancelFunc
	stopped atomic.Bool
	// unusableAt is when a drill last found that the newest snapshot and its changes cannot be restored.
	unusableAt atomic.Pointer[time.Time]
}

func (f *follower) stop() {
	f.stopped.Store(true)
	f.cancel()
}

// lag counts from the start while nothing is known to be stored.
func (f *follower) lag(state stream.State) time.Duration {
	if state.Tip.CompleteAt.IsZero() {
		return time.Since(f.started)
	}
	return time.Since(state.Tip.CompleteAt)
}

// followers are all of a manager's. The zero value has none.
type followers struct {
	budget stream.Budget

	mu        sync.Mutex
	byCluster map[client.ObjectKey]*follower
	wakeAudit func(client.ObjectKey)
	closed    bool
}

func (fs *followers) get(key client.ObjectKey) *follower {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.byCluster[key]
}

func (fs *followers) wakeBy(wake func(client.ObjectKey)) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.wakeAudit = wake
}

func (fs *followers) wake(key client.ObjectKey) {
	fs.mu.Lock()
	wake := fs.wakeAudit
	fs.mu.Unlock()
	if wake != nil {
		wake(key)
	}
}

// start takes a cluster that has no follower. It has one until its recorder has ended.
func (fs *followers) start(ctx context.Context, etcd *etcdv1.EtcdadmCluster, config stream.Config) {
	key := client.ObjectKeyFromObject(etcd)
	defer fs.wake(key)
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.closed {
		return
	}
	if fs.byCluster == nil {
		fs.byCluster = map[client.ObjectKey]*follower{}
	}
	config.Budget, config.Changed = &fs.budget, func() { fs.wake(key) }
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	f := &follower{Recorder: stream.Start(ctx, config), etcd: etcd, started: time.Now(), cancel: cancel}
	fs.byCluster[key] = f
	go func() {
		<-f.Ended()
		defer fs.wake(key)
		fs.mu.Lock()
		defer fs.mu.Unlock()
		delete(fs.byCluster, key)
	}()
}

// Start waits for the manager's end, and then lets every recorder store what it has.
func (fs *followers) Start(ctx context.Context) error {
	<-ctx.Done()
	fs.mu.Lock()
	var ends []<-chan struct{}
	for _, f := range fs.byCluster {
		f.stop()
		ends = append(ends, f.Ended())
	}
	fs.closed = true
	fs.mu.Unlock()
	for _, ended := range ends {
		<-ended
	}
	return nil
}

// doubtOnDispute ends a stream once a member that may have fed it is found to hold other data than a majority.
func (fs *followers) doubtOnDispute(_ context.Context, e event.UpdateEvent, _ workqueue.TypedRateLimitingInterface[ctrl.Request]) {
	suspect := func(o client.Object) bool {
		s := side(*o.(*etcdv1.EtcdMember))
		return s != "" && s != etcdv1.InMajorityReason
	}
	f := fs.get(client.ObjectKey{Namespace: e.ObjectNew.GetNamespace(), Name: e.ObjectNew.GetLabels()[etcdv1.EtcdClusterLabel]})
	if f != nil && suspect(e.ObjectNew) && !suspect(e.ObjectOld) {
		f.EndStream("the members were found to hold different data")
	}
}

// Lag is the age of the newest moment that a cluster's continuous backup has stored, if that runs.
func (r *Reconciler) Lag(cluster client.ObjectKey) (behind time.Duration, running bool) {
	if f := r.followers.get(cluster); f != nil {
		return f.lag(f.State()), true
	}
	return 0, false
}
