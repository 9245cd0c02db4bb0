package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

const (
	datasetPrefix = "/registry/pods/"
	// batchKeys keeps the 5,000 entries that etcd holds in memory below 1 GB.
	batchKeys = 32
	loaders   = 16
	// snapshotCount is after how many entries etcd 3.6 cuts its log.
	snapshotCount = 10_000
)

// dataset is what a database was loaded with.
type dataset struct {
	batches atomic.Int64
	// sum is that of every key's checksum.
	sum atomic.Uint64
}

func batchPrefix(batch int64) string { return fmt.Sprintf("%s%08d/", datasetPrefix, batch) }

func checksum(key string, value []byte) uint64 {
	return uint64(crc32.Update(crc32.ChecksumIEEE([]byte(key)), crc32.IEEETable, value))
}

// growLarge loads a cluster of one, which writes every byte twice and not six times, and then scales it to three.
func (t *trial) growLarge(ctx context.Context) (*dataset, error) {
	etcd, err := t.cluster.EtcdClient(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = etcd.Close() }()
	start := time.Now()
	data, size, err := t.load(ctx, etcd)
	if err != nil {
		return nil, errors.WithMessage(err, "loading the database")
	}
	t.results.add(t.kind, figure{name: t.title("the database"), unit: megabytes, note: fmt.Sprint(data.batches.Load()*batchKeys, " keys")}, float64(size)/1e6)
	t.results.add(t.kind, figure{name: t.title("loading one member"), unit: seconds}, time.Since(start).Seconds())
	// Small entries push the load out of the log, so that a joiner is sent the database, as in a cluster of some age.
	err = inParallel(ctx, snapshotCount+1, func(ctx context.Context, _ int64) error {
		_, err := etcd.Delete(ctx, "absent")
		return err
	})
	if err != nil {
		return nil, err
	}
	return data, t.stage("scale 1 to 3", func() error {
		if err := t.cluster.Scale(ctx, 3); err != nil {
			return err
		}
		return t.cluster.WaitSettled(ctx)
	})
}

func (t *trial) load(ctx context.Context, etcd *clientv3.Client) (data *dataset, size int64, err error) {
	data = &dataset{}
	for size < t.size {
		// A batch takes less than 256 KB of the file, so the last round is short.
		err := inParallel(ctx, min((t.size-size)>>18+1, 2000), func(ctx context.Context, _ int64) error { return data.addBatch(ctx, etcd) })
		if err != nil {
			return nil, 0, err
		}
		status, err := etcd.Status(ctx, etcd.Endpoints()[0])
		if err != nil {
			return nil, 0, errors.WithStack(err)
		}
		size = status.DbSize
	}
	return data, size, nil
}

func (d *dataset) addBatch(ctx context.Context, etcd *clientv3.Client) error {
	prefix, puts := batchPrefix(d.batches.Add(1)-1), make([]clientv3.Op, batchKeys)
	for i := range puts {
		key, value := fmt.Sprint(prefix, "app-", i), podLike()
		puts[i] = clientv3.OpPut(key, value)
		d.sum.Add(checksum(key, puts[i].ValueBytes()))
	}
	_, err := etcd.Txn(ctx).Then(puts...).Commit()
	return err
}

// verify reads every key once, from the members in turn.
func (d *dataset) verify(ctx context.Context, etcd *clientv3.Client) error {
	const perRead = 32
	var keys atomic.Int64
	var sum atomic.Uint64
	err := inParallel(ctx, d.batches.Load()/perRead+1, func(ctx context.Context, i int64) error {
		page, err := etcd.Get(ctx, batchPrefix(i*perRead), clientv3.WithRange(batchPrefix((i+1)*perRead)), clientv3.WithSerializable())
		if err != nil {
			return err
		}
		keys.Add(int64(len(page.Kvs)))
		for _, kv := range page.Kvs {
			sum.Add(checksum(string(kv.Key), kv.Value))
		}
		return nil
	})
	if loaded := d.batches.Load() * batchKeys; err == nil && (keys.Load() != loaded || sum.Load() != d.sum.Load()) {
		return errors.Errorf("etcd has %d keys with the checksum %x, and was loaded with %d and %x", keys.Load(), sum.Load(), loaded, d.sum.Load())
	}
	return err
}

func inParallel(ctx context.Context, n int64, work func(context.Context, int64) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(loaders)
	for i := range n {
		group.Go(func() error { return work(ctx, i) })
	}
	return errors.WithStack(group.Wait())
}
