package inventory

import (
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// listLife bounds how far a list can be behind other writers.
const listLife = 2 * time.Second

// Freshness remembers, for one cluster, whether the cache can be trusted, and how new a list must be.
// The zero value trusts the cache only for a cluster that it shows at rest.
//
// It makes a quick run of steps cheap. A consistent list waits up to 100 ms for the API server's own cache
// to prove that it is current. So for listLife after one, a list need only be as new as that one and as our own
// writes since, and it may come from the cache if that is. A write whose resourceVersion we do not learn must call
// ForgetLists.
type Freshness struct {
	// cacheBehind is set after a write, which a cache cannot have seen yet.
	cacheBehind atomic.Bool
	// uid and recordVersion are the last that are known. A cache that differs is behind.
	uid           types.UID
	recordVersion string
	unfinished    bool

	mu    sync.Mutex
	marks map[string]mark
}

type mark struct {
	version      string
	consistentAt time.Time
	// listed is the version of the API server's last list. known has the newest that was seen of each object since.
	listed string
	known  map[string]string
}

// trusts is true if cached objects are not known to be behind. A manager that has just started has a new cache,
// and reading a whole fleet from the API server again would take it minutes.
func (f *Freshness) trusts(o *Objects) bool {
	if f.uid == "" && o.AtRest() {
		f.uid, f.recordVersion = o.Etcd.UID, o.Record.Version()
	}
	return o.Etcd.UID == f.uid && o.Record.Version() == f.recordVersion
}

// DistrustCache has the next pass read the API server.
func (f *Freshness) DistrustCache() { f.cacheBehind.Store(true) }

// RetrySoon is DistrustCache for work that was left undone, so that the next pass also comes soon.
func (f *Freshness) RetrySoon() {
	f.DistrustCache()
	f.unfinished = true
}

// TakeRetry is true once after RetrySoon.
func (f *Freshness) TakeRetry() bool {
	unfinished := f.unfinished
	f.unfinished = false
	return unfinished
}

// StartOver returns an error that ends a pass without a report. The next follows at once, and reads the API server.
func (f *Freshness) StartOver(etcdClusterName string) error {
	f.DistrustCache()
	clusters := etcdv1.GroupVersion.WithResource("etcdadmclusters").GroupResource()
	return apierrors.NewConflict(clusters, etcdClusterName, errors.New("the cache may be behind"))
}

// WroteRecord must see every write of the record.
func (f *Freshness) WroteRecord(record *corev1.ConfigMap) { f.recordVersion = record.ResourceVersion }

// ForgetLists makes the next lists consistent ones.
func (f *Freshness) ForgetLists() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.marks = nil
}

// Wrote records the outcome of a write to one object.
func (f *Freshness) Wrote(object client.Object, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	kind := reflect.TypeOf(object).Elem().Name() + "List"
	if m, listed := f.marks[kind]; listed && err == nil && validVersion(object.GetResourceVersion()) && validVersion(m.version) {
		f.marks[kind] = m.with(map[string]string{object.GetName(): object.GetResourceVersion()})
	} else {
		delete(f.marks, kind)
	}
}

// with returns the mark after these versions of objects, by name, have been seen.
func (m mark) with(versions map[string]string) mark {
	m.known = Merged(m.known, versions)
	for _, version := range versions {
		if newer(version, m.version) {
			m.version = version
		}
	}
	return m
}

// newer is false if either version is invalid.
func newer(a, b string) bool {
	order, invalid := resourceversion.CompareResourceVersion(a, b)
	return invalid == nil && order > 0
}

func validVersion(version string) bool {
	_, invalid := resourceversion.CompareResourceVersion(version, version)
	return invalid == nil
}
