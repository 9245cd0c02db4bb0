package controllers

import (
	"context"
	"reflect"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// listLife bounds how far a list can be behind other writers.
const listLife = 2 * time.Second

// freshness makes a quick run of steps cheap. A consistent list waits up to 100 ms for the API server's own cache
// to prove that it is current. So for listLife after one, a list need only be as new as that one and as our own
// writes since. A write whose resourceVersion we do not learn must call forget.
type freshness struct {
	mu    sync.Mutex
	marks map[string]mark
}

type mark struct {
	version      string
	consistentAt time.Time
}

func (f *freshness) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.marks = nil
}

// wrote records the outcome of a write to one object.
func (f *freshness) wrote(object client.Object, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	kind := reflect.TypeOf(object).Elem().Name() + "List"
	m := f.marks[kind]
	switch order, invalid := resourceversion.CompareResourceVersion(object.GetResourceVersion(), m.version); {
	case err != nil || invalid != nil:
		delete(f.marks, kind)
	case order > 0:
		f.marks[kind] = mark{version: object.GetResourceVersion(), consistentAt: m.consistentAt}
	}
}

// freshReader reads from the API server.
type freshReader struct {
	client.Reader
	*freshness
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
		options = append(options, &client.ListOptions{Raw: &metav1.ListOptions{
			ResourceVersion: m.version, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan,
		}})
	} else {
		m.consistentAt = now
	}
	if err := r.Reader.List(ctx, list, options...); err != nil {
		r.forget()
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.marks == nil {
		r.marks = map[string]mark{}
	}
	r.marks[kind] = mark{version: list.GetResourceVersion(), consistentAt: m.consistentAt}
	return nil
}
