package controllers

import (
	"cmp"
	"context"
	"runtime/debug"
	"time"

	"github.com/pkg/errors"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/backup"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// A failed transfer is shown for firstTransferPause before it is tried again, and twice as long each further time.
const (
	firstTransferPause = 5 * time.Second
	maxTransferPause   = 2 * time.Minute
)

// transfer reads a restore's source beside the passes. It only feeds a host's staging area: it stops and starts nothing.
type transfer struct {
	// key names the token and the seed that it is for.
	key    string
	cancel context.CancelFunc
	// pending delivers the outcome. It is nil once that has been taken.
	pending chan error
	err     error
	retryAt time.Time
	pause   time.Duration
	// generation is the EtcdadmCluster's. A new one may have put the fault right, and so ends the pause.
	generation int64
}

func (t *transfer) begin(ctx context.Context, work func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	pending := make(chan error, 1)
	t.cancel, t.pending, t.err = cancel, pending, nil
	go func() {
		defer cancel()
		// Outside a pass, nothing else keeps one cluster's panic from ending the manager.
		defer func() {
			if cause := recover(); cause != nil {
				ctrl.LoggerFrom(ctx).Error(nil, "A transfer has panicked", "cause", cause, "stack", string(debug.Stack()))
				pending <- errors.New("the transfer met a fault in the manager: see its log")
			}
		}()
		pending <- work(ctx)
	}()
}

func (t *transfer) fail(err error) {
	t.pause = min(max(2*t.pause, firstTransferPause), maxTransferPause)
	t.err, t.retryAt = err, time.Now().Add(t.pause)
}

func (t *transfer) stop() {
	if t.cancel != nil {
		t.cancel()
	}
	*t = transfer{}
}

// collect is called before the hosts are probed, so that a transfer is not seen to end before its host can say so.
func (t *transfer) collect() {
	select {
	case err := <-t.pending:
		if t.pending = nil; err != nil {
			t.fail(err)
		}
	default:
		if time.Now().After(t.retryAt) {
			t.err = nil
		}
	}
}

// state gives up a transfer that is not for key.
func (t *transfer) state(key string, generation int64) plan.Transfer {
	if t.key != key || (t.generation != generation && t.pending == nil) {
		t.stop()
		t.key, t.generation = key, generation
	}
	if t.err == nil {
		return plan.Transfer{Running: t.pending != nil}
	}
	hopeless := errors.As(t.err, &finalError{}) || errors.Is(t.err, snapshot.ErrUnusable) || errors.Is(t.err, agent.ErrRefused)
	return plan.Transfer{Error: t.err.Error(), Final: hopeless}
}

// finalError is one that another try would meet again.
type finalError struct{ error }

func final(err error) error { return finalError{err} }

func (o *objects) transferKey() string {
	if r := o.record.Restore; r.Name != "" {
		return r.Token + "/" + r.Seed
	}
	return o.record.Token + "/" + o.record.Seed
}

// shelf says where the snapshot to restore is.
type shelf struct {
	stores     backup.Stores
	namespace  string
	storage    *etcdv1.Storage
	encryption *etcdv1.Encryption
	of         client.ObjectKey
	// name is empty for the latest.
	name    string
	caution snapshot.Caution
}

func (p *pass) shelf() shelf {
	spec := p.etcd.Spec.DeepCopy()
	s := shelf{stores: p.Stores, namespace: p.etcd.Namespace, of: client.ObjectKeyFromObject(p.etcd), name: cmp.Or(p.record.Restore.Source.ID, p.record.Restore.Source.Name)}
	if spec.Backup != nil {
		s.storage, s.encryption = &spec.Backup.Storage, spec.Backup.Encryption
	}
	if initial := spec.InitialSnapshot; initial != nil && p.record.Restore.Name == "" {
		s.storage, s.encryption, s.name = cmp.Or(initial.Storage, s.storage), cmp.Or(initial.Encryption, s.encryption), initial.Name
		s.of = client.ObjectKey{Namespace: cmp.Or(initial.Namespace, s.of.Namespace), Name: cmp.Or(initial.EtcdClusterName, s.of.Name)}
	}
	s.caution = p.caution()
	return s
}

// caution holds a restore to what its status says, so that the snapshot cannot be exchanged once that is written.
func (p *pass) caution() snapshot.Caution {
	request, initial := p.runningRequest(), p.etcd.Spec.InitialSnapshot
	switch {
	case request != nil && p.record.Restore.Source.ID != "" && conditions.IsTrue(request, etcdv1.AuthenticatedCondition):
		return snapshot.OnlyAuthentic
	case request != nil && request.Spec.Source.AllowUnauthenticated,
		p.record.Restore.Name == "" && initial != nil && initial.AllowUnauthenticated:
		return snapshot.AllowUnauthenticated
	}
	return snapshot.AuthenticOrOlder
}

// runningRequest is nil without a restore, and for one that runs on after its EtcdRestore was deleted.
func (p *pass) runningRequest() *etcdv1.EtcdRestore {
	for _, request := range p.restores {
		if request.Name == p.record.Restore.Name {
			return request
		}
	}
	return nil
}

func (s shelf) open(ctx context.Context) (*snapshot.Archive, snapshot.Choice, error) {
	if s.storage == nil {
		return nil, snapshot.Choice{}, final(errors.New("the EtcdadmCluster has no spec.backup.storage to take a snapshot from"))
	}
	archive, err := s.stores.Open(ctx, s.namespace, *s.storage, s.encryption, s.of)
	if err != nil {
		return nil, snapshot.Choice{}, err
	}
	found, err := archive.Choose(ctx, s.name, s.caution)
	if err != nil {
		archive.Close()
		return nil, found, err
	}
	return archive, found, nil
}
