package share

import (
	"context"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

const (
	// readingLife is how long one reading of a Lease serves for all the clusters that name it.
	readingLife = time.Second
	// absentDuration is for a Lease that does not exist. Its holder may still run, and then makes it again.
	absentDuration = 15 * time.Second
)

// Leases tell whether other managers still run. A manager's name is that of its Lease, as namespace/name.
// As in leader election, a Lease has lapsed once this process has seen it unchanged for its duration, so no two clocks
// are compared.
type Leases struct {
	Client coordination.LeasesGetter

	mu       sync.Mutex
	readings map[string]reading
}

type reading struct {
	// version is empty if there is no such Lease.
	version  string
	duration time.Duration
	// since is when it was first seen at this version, and at when last.
	since, at time.Time
}

// Lapsed may go by a reading that is a moment old, so ask LapsedStill after acting on it.
func (l *Leases) Lapsed(ctx context.Context, manager string) (bool, error) {
	return l.lapsed(ctx, manager, readingLife)
}

// LapsedStill reads the Lease now.
func (l *Leases) LapsedStill(ctx context.Context, manager string) (bool, error) {
	return l.lapsed(ctx, manager, 0)
}

func (l *Leases) lapsed(ctx context.Context, manager string, life time.Duration) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.readings[manager]
	if time.Since(last.at) >= life {
		next, err := l.read(ctx, manager)
		if err != nil {
			return false, err
		}
		if next.version == last.version && !last.since.IsZero() {
			next.since = last.since
		}
		if l.readings == nil {
			l.readings = map[string]reading{}
		}
		l.readings[manager], last = next, next
	}
	return last.at.Sub(last.since) >= last.duration, nil
}

func (l *Leases) read(ctx context.Context, manager string) (reading, error) {
	r := reading{at: time.Now()}
	r.since = r.at
	namespace, name, _ := strings.Cut(manager, "/")
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		return r, nil
	}
	lease, err := l.Client.Leases(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		r.duration = absentDuration
		return r, nil
	} else if err != nil {
		return r, err
	}
	// It may have been renewed at any time until the reply came.
	r.version, r.since = lease.ResourceVersion, time.Now()
	r.duration = time.Duration(max(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0), 1)) * time.Second
	return r, nil
}
