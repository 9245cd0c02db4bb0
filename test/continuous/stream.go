package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pkg/errors"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/stream"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/plainetcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

const (
	writers  = 64
	paced    = rate.Limit(2000)
	interval = time.Second
)

// load is what the writers saw.
type load struct {
	rate, meanMilliseconds float64
	// lag is the stream's greatest, if there was one.
	lag time.Duration
}

// stream writes to three members with and without a recorder, in turns that begin with either.
func (b *bench) stream(ctx context.Context) error {
	cluster, err := b.startEtcd(ctx, 3)
	if err != nil {
		return err
	}
	defer cluster.Close()
	// The database first grows to its size.
	if _, err := b.write(ctx, cluster, rate.Inf); err != nil {
		return err
	}
	for _, limit := range []rate.Limit{paced, rate.Inf} {
		var rates, means [2]measure.Sample
		var lags, slower, fewer measure.Sample
		for run := range b.runs {
			var loads [2]load
			for turn := range 2 {
				i := (run + turn) % 2
				if loads[i], err = []func(context.Context, *plainetcd.Cluster, rate.Limit) (load, error){b.write, b.writeRecorded}[i](ctx, cluster, limit); err != nil {
					return err
				}
				rates[i], means[i] = append(rates[i], loads[i].rate), append(means[i], loads[i].meanMilliseconds)
			}
			lags = append(lags, loads[1].lag.Seconds())
			slower, fewer = append(slower, 100*(loads[1].meanMilliseconds/loads[0].meanMilliseconds-1)), append(fewer, 100*(1-loads[1].rate/loads[0].rate))
		}
		for i, name := range []string{"Not recorded", "Recorded"} {
			fmt.Printf("%s: %s, each taking %s\n", name, rates[i].Show(perSecond), means[i].Show(milliseconds))
		}
		fmt.Printf("  The greatest lag, with an interval of %s: %s\n", interval, lags.Show(seconds))
		fmt.Printf("  Fewer writes: %s; the target of 5 %% is %s\n", fewer.Show(percent), verdict(fewer.Median() <= 5))
		fmt.Printf("  Slower writes: %s; the target of 5 %% is %s\n", slower.Show(percent), verdict(slower.Median() <= 5))
	}
	return nil
}

func (b *bench) write(ctx context.Context, cluster *plainetcd.Cluster, limit rate.Limit) (l load, err error) {
	// Each load begins with the same history.
	latest, err := cluster.Put(ctx, "start", "")
	if err == nil {
		_, err = cluster.Compact(ctx, latest.Header.Revision-1, clientv3.WithCompactPhysical())
	}
	if err != nil {
		return l, errors.WithStack(err)
	}
	var (
		group  errgroup.Group
		mu     sync.Mutex
		count  int
		waited time.Duration
	)
	pace, began := rate.NewLimiter(limit, writers), time.Now()
	for w := range writers {
		group.Go(func() error {
			for n := w; pace.Wait(ctx) == nil && time.Since(began) < b.period; n += writers {
				key, value := change(n)
				sent := time.Now()
				if _, err := cluster.Put(ctx, key, string(value)); err != nil {
					return errors.WithStack(err)
				}
				mu.Lock()
				count, waited = count+1, waited+time.Since(sent)
				mu.Unlock()
			}
			return ctx.Err()
		})
	}
	err = group.Wait()
	return load{rate: float64(count) / time.Since(began).Seconds(), meanMilliseconds: 1000 * waited.Seconds() / float64(count)}, err
}

// writeRecorded watches a follower, and fails unless every write is stored in the end.
func (b *bench) writeRecorded(ctx context.Context, cluster *plainetcd.Cluster, limit rate.Limit) (l load, err error) {
	open, err := b.newBucket(ctx)
	if err != nil {
		return l, err
	}
	recording, stop := context.WithCancel(ctx)
	r := stream.Start(recording, stream.Config{Interval: interval, Open: open, Budget: new(stream.Budget), Connect: func(ctx context.Context, attempt int) (*etcd.Client, error) {
		member := cluster.Dial(attempt)
		if probe := member.Probe(ctx); probe.Leader == probe.MemberID {
			member.Close()
			return cluster.Dial(attempt + 1), nil
		}
		return member, nil
	}})
	defer func() { stop(); <-r.Ended() }()
	stored := func() error {
		now := time.Now()
		return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return r.State().Tip.CompleteAt.After(now), nil })
	}
	if err := stored(); err != nil {
		return l, errors.Wrapf(err, "%+v", r.State())
	}
	var sampling sync.WaitGroup
	var lag time.Duration
	writing, written := context.WithCancel(ctx)
	sampling.Go(func() {
		wait.UntilWithContext(writing, func(context.Context) { lag = max(lag, time.Since(r.State().Tip.CompleteAt)) }, 50*time.Millisecond)
	})
	l, err = b.write(ctx, cluster, limit)
	written()
	sampling.Wait()
	if l.lag = lag; err == nil && (stored() != nil || r.State().Gap != "") {
		err = errors.Errorf("the stream has not kept up: %+v", r.State())
	}
	return l, err
}
