package backup

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pkg/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

const (
	maxAttempts = 3
	// retryPause, times the attempts so far, lets an election or a restart end.
	retryPause = 3 * time.Second
)

// Reconciler takes a cluster's EtcdSnapshots, oldest first.
type Reconciler struct {
	// Client may read from a cache. No snapshot is taken on the word of a cache alone.
	Client    client.Client
	APIReader client.Reader
	Recorder  events.EventRecorder
	Stores    Stores
	// ClientTLS returns what the members of a cluster accept.
	ClientTLS        func(context.Context, *etcdv1.EtcdadmCluster) (*tls.Config, error)
	WatchFilterValue string

	mu sync.Mutex
	// setbacks may be lost at any time, which only allows more attempts.
	setbacks map[client.ObjectKey]setback
}

// setback counts the failed attempts of the EtcdSnapshot whose turn it is.
type setback struct {
	uid      types.UID
	attempts int
	retryAt  time.Time
}

// Reconcile makes at most one attempt for the EtcdadmCluster that the request names.
func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	pause, err := r.reconcile(ctx, request.NamespacedName)
	return result(pause, err)
}

// result keeps a lost race with another writer out of the log: the next pass sees who won.
func result(pause time.Duration, err error) (ctrl.Result, error) {
	switch {
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		return ctrl.Result{RequeueAfter: 100 * time.Millisecond}, nil
	case err != nil:
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: pause}, nil
}

func (r *Reconciler) reconcile(ctx context.Context, key client.ObjectKey) (time.Duration, error) {
	t, err := readTarget(ctx, r.Client, key)
	if err != nil || t.etcd != nil && !r.watches(t.etcd) {
		return 0, err
	}
	open, err := r.settle(ctx, key, t)
	if err != nil {
		return 0, err
	}
	if len(open) == 0 {
		r.remember(key, setback{})
		return 0, nil
	}

	if t, err = readTarget(ctx, r.APIReader, key); err != nil || t.etcd != nil && !r.watches(t.etcd) {
		return 0, err
	}
	if t.hold != "" {
		return 0, r.wait(ctx, t.hold, open...)
	}
	next := open[0]
	if err := r.APIReader.Get(ctx, client.ObjectKeyFromObject(next), next); err != nil {
		return 0, err
	}
	if _, ended := outcomeOf(next); ended || next.Spec.EtcdClusterName != key.Name {
		return 0, nil // The cache is about to say so.
	}
	if t.etcd.Spec.Backup == nil {
		return 0, r.fail(ctx, next, fmt.Sprintf("The EtcdadmCluster %s has no storage. Set its spec.backup.storage, and create another EtcdSnapshot.", key.Name))
	}
	voters, err := healthyVoters(ctx, r.Client, key)
	if err != nil {
		return 0, err
	}
	if len(voters) == 0 {
		return 0, r.wait(ctx, fmt.Sprintf("%s has no healthy voter. The snapshot is taken once it has.", key.Name), open...)
	}
	if err := r.wait(ctx, "An earlier EtcdSnapshot of this cluster comes first.", open[1:]...); err != nil {
		return 0, err
	}
	return r.attempt(ctx, t.etcd, next, voters)
}

// settle restores the status that a move has dropped, and returns the EtcdSnapshots that have not ended.
func (r *Reconciler) settle(ctx context.Context, key client.ObjectKey, t target) (open []*etcdv1.EtcdSnapshot, err error) {
	snapshots, err := r.snapshotsOf(ctx, key)
	if t.etcd == nil {
		snapshots = slices.DeleteFunc(snapshots, func(s etcdv1.EtcdSnapshot) bool { return !r.watches(&s) })
	}
	for i := 0; i < len(snapshots) && err == nil; i++ {
		s := &snapshots[i]
		if t.hold == "" && t.etcd.DeletionTimestamp.IsZero() {
			err = r.adopt(ctx, t.etcd, s)
		}
		if o, ended := outcomeOf(s); !ended {
			open = append(open, s)
		} else if err == nil {
			err = r.setStatus(ctx, s, o.Status)
		}
	}
	return open, err
}

func (r *Reconciler) attempt(ctx context.Context, etcd *etcdv1.EtcdadmCluster, s *etcdv1.EtcdSnapshot, voters []etcdv1.EtcdMember) (time.Duration, error) {
	key := client.ObjectKeyFromObject(etcd)
	earlier := r.recall(key, s.UID)
	if pause := time.Until(earlier.retryAt); pause > 0 {
		return pause, nil
	}
	member := &voters[earlier.attempts%len(voters)]
	if err := r.setStatus(ctx, s, progress(s, etcdv1.RunningPhase, reasonRunning, fmt.Sprintf("Copying from %s.", member.Name))); err != nil {
		return 0, err
	}

	status, err := r.take(ctx, etcd, s, member)
	switch attempts := earlier.attempts + 1; {
	case ctx.Err() != nil:
		return 0, nil // The manager is stopping, and the next one goes on.
	case err == nil:
		return 0, r.end(ctx, s, status)
	case errors.Is(err, snapshot.ErrUnusable):
		return 0, r.fail(ctx, s, fmt.Sprintf("Nothing was stored: %s.", err))
	case attempts >= maxAttempts:
		return 0, r.fail(ctx, s, fmt.Sprintf("Nothing was stored in %d attempts. The last: %s.", attempts, err))
	default:
		pause := time.Duration(attempts) * retryPause
		r.remember(key, setback{uid: s.UID, attempts: attempts, retryAt: time.Now().Add(pause)})
		return pause, r.setStatus(ctx, s, progress(s, etcdv1.RunningPhase, reasonRunning, fmt.Sprintf("Attempt %d of %d failed: %s.", attempts, maxAttempts, err)))
	}
}

func (r *Reconciler) recall(key client.ObjectKey, uid types.UID) setback {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.setbacks[key]; s.uid == uid {
		return s
	}
	return setback{}
}

func (r *Reconciler) remember(key client.ObjectKey, s setback) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.attempts == 0 {
		delete(r.setbacks, key)
		return
	}
	if r.setbacks == nil {
		r.setbacks = map[client.ObjectKey]setback{}
	}
	r.setbacks[key] = s
}
