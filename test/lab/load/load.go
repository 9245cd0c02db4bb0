// Package load writes to etcd without pause, and checks afterwards that every acknowledged write is still there.
package load

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	writeInterval = 20 * time.Millisecond
	// writeTimeout is short because etcd silently drops a proposal that meets a change of leader.
	writeTimeout   = 500 * time.Millisecond
	followInterval = 200 * time.Millisecond
	readTimeout    = 5 * time.Second
	pageSize       = 5000
)

// Report is what a writer has seen.
type Report struct {
	Acknowledged int
	// Failed writes timed out or were refused. They may or may not have taken effect.
	Failed int
	// LongestGap is the longest time without an acknowledgement, from the first one to the end.
	LongestGap time.Duration
}

// Writer puts a new key, one at a time, up to 50 times a second.
type Writer struct {
	etcd         *clientv3.Client
	endpoints    func(context.Context) ([]string, error)
	prefix       string
	stop         func()
	acknowledged atomic.Int64

	// Only the writing goroutine touches these until stop returns.
	written map[string]string
	report  Report
	last    time.Time
}

// Start takes over the client, and keeps it pointed at what endpoints returns. It returns after the first
// acknowledged write. The writer runs until ctx ends, or until Finish.
func Start(ctx context.Context, etcd *clientv3.Client, endpoints func(context.Context) ([]string, error)) (*Writer, error) {
	w := &Writer{etcd: etcd, endpoints: endpoints, prefix: "/load/" + rand.Text() + "/", written: map[string]string{}}
	context.AfterFunc(ctx, func() { _ = etcd.Close() })
	writing, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	w.stop = func() { cancel(); running.Wait() }
	running.Go(func() { wait.UntilWithContext(writing, w.follow, followInterval) })
	running.Go(func() { wait.NonSlidingUntilWithContext(writing, w.write, writeInterval) })
	if err := w.WaitForWrites(ctx, 1); err != nil {
		w.stop()
		return nil, err
	}
	return w, nil
}

// WaitForWrites returns once n more writes have been acknowledged.
func (w *Writer) WaitForWrites(ctx context.Context, n int) error {
	target := w.acknowledged.Load() + int64(n)
	err := wait.PollUntilContextCancel(ctx, writeInterval, true, func(context.Context) (bool, error) {
		return w.acknowledged.Load() >= target, nil
	})
	return errors.Wrapf(err, "waiting for etcd to acknowledge %d writes", n)
}

// follow keeps the last list when it cannot get one, as a client does whose management cluster is away.
func (w *Writer) follow(ctx context.Context) {
	if endpoints, err := w.endpoints(ctx); err == nil && !slices.Equal(endpoints, w.etcd.Endpoints()) {
		w.etcd.SetEndpoints(endpoints...)
	}
}

func (w *Writer) write(ctx context.Context) {
	key, value := fmt.Sprintf("%s%09d", w.prefix, w.report.Acknowledged+w.report.Failed), rand.Text()
	attempt, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, err := w.etcd.Put(attempt, key, value)
	now := time.Now()
	if !w.last.IsZero() {
		w.report.LongestGap = max(w.report.LongestGap, now.Sub(w.last))
	}
	switch {
	case err == nil:
		w.written[key], w.last = value, now
		w.report.Acknowledged++
		w.acknowledged.Add(1)
	case ctx.Err() == nil:
		w.report.Failed++
	}
}

// Finish stops writing and reads everything back, until that works or ctx ends. It fails if an acknowledged write
// is missing or differs.
func (w *Writer) Finish(ctx context.Context) (Report, error) {
	w.stop()
	defer func() { _ = w.etcd.Close() }()
	var stored map[string]string
	var last error
	err := wait.PollUntilContextCancel(ctx, followInterval, true, func(ctx context.Context) (bool, error) {
		w.follow(ctx)
		stored, last = w.read(ctx)
		return last == nil, nil
	})
	if err != nil {
		return w.report, errors.Wrapf(err, "reading the writes back (%v)", last)
	}
	var lost []string
	for key, value := range w.written {
		if stored[key] != value {
			lost = append(lost, key)
		}
	}
	if len(lost) > 0 {
		return w.report, errors.Errorf("%d of %d acknowledged writes are lost, from %s on", len(lost), len(w.written), slices.Min(lost))
	}
	return w.report, nil
}

func (w *Writer) read(ctx context.Context) (map[string]string, error) {
	stored := map[string]string{}
	for from := w.prefix; ; {
		attempt, cancel := context.WithTimeout(ctx, readTimeout)
		page, err := w.etcd.Get(attempt, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(w.prefix)), clientv3.WithLimit(pageSize))
		cancel()
		if err != nil {
			return nil, errors.WithStack(err)
		}
		for _, kv := range page.Kvs {
			stored[string(kv.Key)] = string(kv.Value)
			from = string(kv.Key) + "\x00"
		}
		if !page.More {
			return stored, nil
		}
	}
}
