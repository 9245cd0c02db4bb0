package inventory

import (
	"context"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// freshReader reads from the API server. It takes a list from the cache only if that is as new as Freshness demands.
type freshReader struct {
	client.Reader
	*Freshness
	cache client.Reader
}

func (r freshReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	return getWhole(ctx, r.Reader, key, object, options...)
}

func (r freshReader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	kind, now := reflect.TypeOf(list).Elem().Name(), time.Now()
	r.mu.Lock()
	m := r.marks[kind]
	r.mu.Unlock()

	if now.Sub(m.consistentAt) < listLife {
		if versions, asNew := r.listCached(ctx, m, list, options); asNew {
			r.setMark(kind, m.with(versions))
			return nil
		}
		options = append(options, &client.ListOptions{Raw: &metav1.ListOptions{
			ResourceVersion: m.version, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
		}})
	} else {
		m.consistentAt = now
	}
	if err := r.Reader.List(ctx, list, options...); err != nil {
		r.ForgetLists()
		return err
	}
	m.version, m.listed, m.known = list.GetResourceVersion(), list.GetResourceVersion(), versionsIn(list)
	r.setMark(kind, m)
	return nil
}

func (r freshReader) setMark(kind string, m mark) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.marks == nil {
		r.marks = map[string]mark{}
	}
	r.marks[kind] = m
}

// listCached leaves the list empty unless the cache is as new as the mark.
func (r freshReader) listCached(ctx context.Context, m mark, list client.ObjectList, options []client.ListOption) (versions map[string]string, asNew bool) {
	if _, wholeNamespace := list.(*etcdv1.EtcdRestoreList); wholeNamespace {
		return nil, false
	}
	if r.cache.List(ctx, list, options...) == nil {
		if versions = versionsIn(list); m.reachedBy(versions) {
			return versions, true
		}
	}
	reflect.ValueOf(list).Elem().SetZero()
	return nil, false
}

// reachedBy is true if a cache has every known object, none in an older version, and none that had gone by the last list.
func (m mark) reachedBy(cached map[string]string) bool {
	for name, version := range m.known {
		if cached[name] != version && !newer(cached[name], version) {
			return false
		}
	}
	for name, version := range cached {
		if m.known[name] == "" && !newer(version, m.listed) {
			return false
		}
	}
	return true
}

func versionsIn(list client.ObjectList) map[string]string {
	versions := map[string]string{}
	_ = meta.EachListItem(list, func(item runtime.Object) error { // It fails only for what is no list.
		object := item.(client.Object)
		versions[object.GetName()] = object.GetResourceVersion()
		return nil
	})
	return versions
}
