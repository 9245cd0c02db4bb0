package real_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	writeInterval  = 100 * time.Millisecond
	writeTimeout   = 10 * time.Second
	writeNamespace = "writes"
)

// write is a ConfigMap that the API server has acknowledged. Its resourceVersion is etcd's revision.
type write struct {
	name         string
	revision     int64
	acknowledged time.Time
}

// writer creates ConfigMaps at a fixed rate, without waiting for earlier ones, so a call that hangs hides nothing.
type writer struct {
	api  client.Client
	stop func()

	lock   sync.Mutex
	writes []write
	// failed counts the writes that were refused or timed out since the last check.
	failed atomic.Int64
	// undone tells the writes that a restore must have taken back.
	undone func(write) bool
}

func startWriter(t *testing.T, api client.Client) *writer {
	must(t, api.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: writeNamespace}}))
	ctx, cancel := context.WithCancel(context.Background())
	var calls sync.WaitGroup
	w := &writer{api: api, undone: func(write) bool { return false }, stop: func() { cancel(); calls.Wait() }}
	calls.Go(func() {
		tick := time.NewTicker(writeInterval)
		defer tick.Stop()
		for n := 0; ctx.Err() == nil; n++ {
			calls.Go(func() { w.create(ctx, fmt.Sprint("write-", n)) })
			<-tick.C
		}
	})
	return w
}

func (w *writer) create(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: writeNamespace, Name: name}}
	if w.api.Create(ctx, object) != nil {
		w.failed.Add(1)
		return
	}
	revision, _ := strconv.ParseInt(object.ResourceVersion, 10, 64) // With 0, no restore excuses the write.
	w.lock.Lock()
	defer w.lock.Unlock()
	w.writes = append(w.writes, write{name: name, revision: revision, acknowledged: time.Now()})
}

func (w *writer) acknowledged() []write {
	w.lock.Lock()
	defer w.lock.Unlock()
	return slices.Clone(w.writes)
}

// writeReport covers the writes of one step.
type writeReport struct {
	acknowledged, failed, undone int
	// longestOutage is the longest time in which no write was acknowledged.
	longestOutage time.Duration
}

// check waits for one more write, and fails unless the cluster holds every write since the start, but for those undone.
func (w *writer) check(t *testing.T, since time.Time) writeReport {
	t.Helper()
	g := NewWithT(t)
	before := len(w.acknowledged())
	g.Eventually(func() int { return len(w.acknowledged()) }, time.Minute, writeInterval).Should(BeNumerically(">", before), "the API accepts no write")
	writes := w.acknowledged()
	list := &corev1.ConfigMapList{}
	g.Eventually(func() error { return w.api.List(t.Context(), list, client.InNamespace(writeNamespace)) }, time.Minute, time.Second).Should(Succeed())
	stored := map[string]bool{}
	for _, object := range list.Items {
		stored[object.Name] = true
	}
	report := writeReport{failed: int(w.failed.Swap(0))}
	last := since
	for _, write := range writes {
		if stored[write.name] == w.undone(write) {
			t.Fatalf("%s was acknowledged at revision %d. Stored: %t. Due to be undone by the restore: %t.", write.name, write.revision, stored[write.name], w.undone(write))
		}
		if write.acknowledged.After(since) {
			report.acknowledged++
			if !stored[write.name] {
				report.undone++
			}
			report.longestOutage, last = max(report.longestOutage, write.acknowledged.Sub(last)), write.acknowledged
		}
	}
	return report
}
