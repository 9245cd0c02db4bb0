package main

import (
	"cmp"
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/pkg/errors"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/offline"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/keyspace"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/plainetcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

// replay compares with an etcd at its fastest: one member that never flushes, and is not recorded meanwhile.
func (b *bench) replay(ctx context.Context) error {
	etcd, err := b.startEtcd(ctx, 1, "--unsafe-no-fsync", "--quota-backend-bytes=8000000000")
	if err != nil {
		return err
	}
	defer etcd.Close()
	open, err := b.newBucket(ctx)
	if err != nil {
		return err
	}
	archive, err := open(ctx)
	if err != nil {
		return err
	}
	defer archive.Close()
	began := snapshot.RoundUp(time.Now().Add(-time.Second))
	base, err := etcd.Save(ctx, 0, archive, "base")
	if err == nil {
		err = b.storeChanges(ctx, archive, snapshot.Stream{Began: began, ClusterID: base.ClusterID}, base.Revision)
	}
	if err != nil {
		return err
	}

	var took [2]measure.Sample
	var peak [2]measure.Sample
	var replayed digest
	for range b.runs {
		for i, count := range []int{b.changes / 10, b.changes} {
			r, err := b.replayOnce(ctx, archive, base.Revision+int64(count))
			if err != nil {
				return err
			}
			took[i], peak[i], replayed = append(took[i], r.took.Seconds()), append(peak[i], float64(r.peakBytes)/1e6), r.digest
		}
	}
	for i, count := range []int{b.changes / 10, b.changes} {
		fmt.Printf("Replaying %d changes of %d keys: %s, with at most %s resident\n", count, keyCount, took[i].Show(seconds), peak[i].Show(megabytes))
	}
	applying, applied, err := b.apply(ctx, etcd)
	if err == nil && applied != replayed {
		err = errors.Errorf("the replay has %v, and etcd %v", replayed, applied)
	}
	if ratio := applying.Seconds() / took[1].Median(); err == nil {
		fmt.Printf("Applying them to etcd, one transaction each: %.0f s, to the same keys. That is %.1f times as long; the target of 20 is %s\n", applying.Seconds(), ratio, verdict(ratio >= 20))
	}
	return err
}

// storeChanges writes the segments that recording them would give.
func (b *bench) storeChanges(ctx context.Context, archive *snapshot.Archive, stream snapshot.Stream, revision int64) error {
	const segmentBytes = 2 << 20
	last, s := map[string]mvccpb.KeyValue{}, snapshot.Segment{Stream: stream, After: revision}
	var records []byte
	for n := range b.changes {
		key, value := change(n)
		revision++
		kv := mvccpb.KeyValue{CreateRevision: cmp.Or(last[key].CreateRevision, revision), ModRevision: revision, Version: last[key].Version + 1}
		last[key], kv.Key, kv.Value = kv, []byte(key), value
		row, err := kv.Marshal()
		if err != nil {
			return errors.WithStack(err)
		}
		s.Until, s.Last = snapshot.RoundUp(time.Now()), revision
		if records = changes.Append(changes.AppendStamp(records, s.Until), changes.Put, row); len(records) < segmentBytes && n < b.changes-1 {
			continue
		}
		if err := archive.Append(ctx, snapshot.NewDraft(snapshot.Tip{Segment: s, CompleteAt: s.Until}, records)); err != nil {
			return err
		}
		s.After, records = revision, records[:0]
	}
	return nil
}

// digest is the same for the same keys, in any order.
type digest struct{ keys, sum uint64 }

func (d *digest) add(encoded []byte) {
	d.keys, d.sum = d.keys+1, d.sum+uint64(crc32.ChecksumIEEE(encoded))
}

type replay struct {
	took      time.Duration
	peakBytes int64
	digest    digest
}

// replayOnce does in one process what the manager and an agent do, from the first listing to the finished database.
func (b *bench) replayOnce(ctx context.Context, archive *snapshot.Archive, revision int64) (r replay, err error) {
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		return r, errors.WithStack(err)
	}
	bundle, database, began := filepath.Join(b.dir, "bundle"), filepath.Join(b.dir, "replayed.db"), time.Now()
	chain, err := plainetcd.Download(ctx, archive, snapshot.Target{Revision: revision}, bundle)
	if err == nil {
		_, err = offline.ApplyChanges(ctx, bundle, chain.ChangeBytes(), keyspace.Cut{Revision: revision, Compacted: revision}, database)
	}
	if r.took = time.Since(began); err == nil {
		r.peakBytes, err = proc.PeakBytes(os.Getpid())
	}
	if err != nil {
		return r, err
	}
	file, err := keyspace.Open(database, 0)
	if err != nil {
		return r, err
	}
	defer file.Close()
	err = file.Keys(ctx, revision, func(row changes.Row) error {
		r.digest.add(row.Encoded)
		return nil
	})
	return r, err
}

// apply counts only the time spent in etcd's calls.
func (b *bench) apply(ctx context.Context, etcd *plainetcd.Cluster) (took time.Duration, d digest, err error) {
	for n := 0; n < b.changes && err == nil; n++ {
		key, value := change(n)
		began := time.Now()
		_, err = etcd.Txn(ctx).Then(clientv3.OpPut(key, string(value))).Commit()
		took += time.Since(began)
	}
	if err != nil {
		return took, d, errors.WithStack(err)
	}
	all, err := etcd.Get(ctx, "/", clientv3.WithPrefix())
	for i := 0; err == nil && i < len(all.Kvs); i++ {
		var encoded []byte
		encoded, err = all.Kvs[i].Marshal()
		d.add(encoded)
	}
	return took, d, errors.WithStack(err)
}
