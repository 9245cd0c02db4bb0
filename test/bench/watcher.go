package main

import (
	"context"
	"sync"
	"time"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// state is what the watches have shown of a namespace with one cluster.
type state struct {
	cluster *clusterv1.Cluster
	etcd    *etcdv1.EtcdadmCluster
	// unhealthySince outlives the EtcdMembers that it comes from.
	unhealthySince map[string]time.Time
}

// watcher follows a namespace, so that no interval of polling enters a figure.
type watcher struct {
	lock    sync.Mutex
	state   state
	broken  error
	changed chan struct{}
}

// watchNamespace watches until ctx ends.
func watchNamespace(ctx context.Context, c client.WithWatch, namespace string) (*watcher, error) {
	w := &watcher{state: state{unhealthySince: map[string]time.Time{}}, changed: make(chan struct{}, 1)}
	for _, list := range []client.ObjectList{&clusterv1.ClusterList{}, &etcdv1.EtcdadmClusterList{}, &etcdv1.EtcdMemberList{}} {
		// The namespace is still empty, so the list gives only the version to start from.
		if err := c.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, errors.WithStack(err)
		}
		from := &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}}
		events, err := c.Watch(ctx, list, from)
		if err != nil {
			return nil, errors.WithStack(err)
		}
		go func() {
			defer events.Stop()
			for event := range events.ResultChan() {
				w.change(func() { w.state.apply(event) })
			}
			w.change(func() { w.broken = errors.Errorf("the watch of %T has ended", list) })
		}()
	}
	return w, nil
}

func (w *watcher) change(edit func()) {
	w.lock.Lock()
	defer w.lock.Unlock()
	edit()
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (s *state) apply(event watch.Event) {
	switch object := event.Object.(type) {
	case *clusterv1.Cluster:
		s.cluster = object
	case *etcdv1.EtcdadmCluster:
		if s.etcd = object; event.Type == watch.Deleted {
			s.etcd = nil
		}
	case *etcdv1.EtcdMember:
		// The earliest counts, so a timer that starts again shows as a slow repair.
		if since := object.Status.UnhealthySince; since != nil && s.unhealthySince[object.Name].IsZero() {
			s.unhealthySince[object.Name] = since.Time
		}
	}
}

// until returns the moment at which it saw the condition hold. It is for one goroutine at a time.
func (w *watcher) until(ctx context.Context, what string, holds func(*state) bool) (time.Time, error) {
	for {
		w.lock.Lock()
		done, broken := holds(&w.state), w.broken
		w.lock.Unlock()
		if done || broken != nil {
			return time.Now(), errors.WithMessagef(broken, "waiting for %s", what)
		}
		select {
		case <-w.changed:
		case <-ctx.Done():
			return time.Time{}, errors.Wrapf(ctx.Err(), "waiting for %s", what)
		}
	}
}
