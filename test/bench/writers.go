package main

import (
	"context"
	"crypto/tls"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"k8s.io/apimachinery/pkg/util/wait"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

const (
	writePause = 20 * time.Millisecond
	// writePatience is short because etcd silently drops a proposal that meets a change of leader.
	writePatience = 400 * time.Millisecond
)

// gaps are the longest times between two acknowledged writes: of any writers, and of the same one.
type gaps struct{ any, single time.Duration }

// writers keeps one writer on each voter, which talks to that member alone.
type writers struct {
	cluster *lab.Cluster
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	last time.Time
	gaps gaps
	// commits are the moments of all acknowledgements, in order, between those of the start and the stop.
	commits []time.Time
}

func startWriters(ctx context.Context, cluster *lab.Cluster) *writers {
	w := &writers{cluster: cluster, last: time.Now()}
	w.commits = append(w.commits, w.last)
	ctx, w.cancel = context.WithCancel(ctx)
	started := map[string]bool{}
	w.running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			members, _ := cluster.EtcdMembers(ctx)
			for _, m := range members {
				if url := m.Status.ClientURL; m.Status.Role == etcdv1.VoterRole && !started[url] {
					started[url] = true
					w.running.Go(func() { w.write(ctx, url) })
				}
			}
		}, 500*time.Millisecond)
	})
	return w
}

// write connects anew after a failure, with the Secrets as they are then, and without gRPC's back-off.
func (w *writers) write(ctx context.Context, url string) {
	var last time.Time
	for ctx.Err() == nil {
		config, err := w.cluster.TLSConfig(ctx)
		if err == nil {
			w.writeUntilFailure(ctx, url, config, &last)
		}
		_ = measure.Sleep(ctx, 5*writePause)
	}
}

func (w *writers) writeUntilFailure(ctx context.Context, url string, config *tls.Config, last *time.Time) {
	conn, err := grpc.NewClient("passthrough:///"+url[len("https://"):], grpc.WithTransportCredentials(credentials.NewTLS(config)))
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	for ctx.Err() == nil {
		attempt, cancel := context.WithTimeout(ctx, writePatience)
		_, err := etcdserverpb.NewKVClient(conn).Put(attempt, &etcdserverpb.PutRequest{Key: []byte(url), Value: []byte("x")})
		if cancel(); err != nil {
			return
		}
		w.acknowledged(last)
		_ = measure.Sleep(ctx, writePause)
	}
}

func (w *writers) acknowledged(last *time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if w.gaps.any = max(w.gaps.any, now.Sub(w.last)); !last.IsZero() {
		w.gaps.single = max(w.gaps.single, now.Sub(*last))
	}
	w.last, *last, w.commits = now, now, append(w.commits, now)
}

// stop counts the time since the last commit too, so that writers which never got through do not pass for fast ones.
func (w *writers) stop() gaps {
	stopped := time.Now()
	w.cancel()
	w.running.Wait()
	w.gaps.any = max(w.gaps.any, stopped.Sub(w.last))
	if stopped.After(w.last) {
		w.commits = append(w.commits, stopped)
	}
	return w.gaps
}

// longestGapIn needs that the writers have stopped. A gap that only reaches into the span counts whole.
func (w *writers) longestGapIn(s span) (longest time.Duration) {
	for i, end := range w.commits[1:] {
		if start := w.commits[i]; end.After(s.start) && start.Before(s.end) {
			longest = max(longest, end.Sub(start))
		}
	}
	return longest
}
