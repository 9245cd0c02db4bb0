// Command continuous measures the recording of changes and their replay, with real etcd and a real S3 server.
// It fails if a replay gives other data than etcd has, but not if a target is missed. docs/performance.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/loopback"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/plainetcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/s3"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

const (
	keyCount   = 50_000
	valueBytes = 1_000
)

var (
	seconds      = measure.Unit{Decimals: 2, Suffix: " s"}
	milliseconds = measure.Unit{Decimals: 2, Suffix: " ms"}
	megabytes    = measure.Unit{Suffix: " MB"}
	perSecond    = measure.Unit{Suffix: " a second"}
	percent      = measure.Unit{Decimals: 1, Suffix: " %"}
)

type bench struct {
	runs, changes int
	period        time.Duration

	tools, dir string
	store      *s3.Server
	key        plainetcd.Key
}

func main() {
	lab.Isolate()
	b := &bench{}
	flag.IntVar(&b.runs, "runs", 5, "How often each figure is measured. etcd applies the changes once.")
	flag.IntVar(&b.changes, "changes", 1_000_000, "How many changes are replayed.")
	flag.DurationVar(&b.period, "period", 10*time.Second, "How long each load is written, in each run.")
	only := flag.String("only", "replay,stream", "What to measure, with commas.")
	flag.Parse()
	parts := map[string]func(context.Context) error{"replay": b.replay, "stream": b.stream}
	lab.Main("benchmark", func(ctx context.Context) error {
		if b.runs < 1 || b.changes < 10 || b.period < time.Second {
			return errors.New("-runs must be at least 1, -changes 10, and -period 1s")
		}
		return b.with(ctx, func() error {
			for name := range strings.SplitSeq(*only, ",") {
				if parts[name] == nil {
					return errors.Errorf("-only: %q is neither replay nor stream", name)
				}
				if err := parts[name](ctx); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// with runs work while there is a store.
func (b *bench) with(ctx context.Context, work func() error) (err error) {
	if b.tools, err = filepath.Abs("bin/tools"); err != nil {
		return errors.WithStack(err)
	}
	if b.key, err = plainetcd.NewKey(); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "etcd-bench-"); err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = os.RemoveAll(b.dir) }()
	addresses, err := loopback.Claim()
	if err != nil {
		return err
	}
	defer func() { _ = addresses.Release() }()
	if b.store, err = s3.Start(ctx, b.tools, filepath.Join(b.dir, "s3"), addresses.AddrPort(9000)); err != nil {
		return err
	}
	defer b.store.Kill()
	return work()
}

func (b *bench) startEtcd(ctx context.Context, members int, flags ...string) (*plainetcd.Cluster, error) {
	dir, err := os.MkdirTemp(b.dir, "etcd-")
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return plainetcd.Start(ctx, plainetcd.Options{Programs: filepath.Join(b.tools, "etcd-3.6"), Dir: dir, Members: members, Flags: flags})
}

// newBucket returns the means to open an archive in it.
func (b *bench) newBucket(ctx context.Context) (func(context.Context) (*snapshot.Archive, error), error) {
	name, err := b.store.CreateBucket(ctx)
	at := snapshot.S3{Bucket: name, Region: s3.Region, Endpoint: b.store.Endpoint, PathStyle: true, Roots: b.store.Roots, Credentials: &b.store.Credentials}
	return func(ctx context.Context) (*snapshot.Archive, error) {
		return snapshot.OpenS3(ctx, at, "ns/etcd", b.key)
	}, err
}

// change is the same for the same number. As in Kubernetes' objects, field names repeat and identifiers do not.
func change(n int) (key string, value []byte) {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	for len(value) < valueBytes {
		value = fmt.Appendf(value, `{"type":"Ready","status":"True","containerID":"containerd://%016x%016x","lastTransitionTime":%d}`, random.Uint64(), random.Uint64(), random.Int32())
	}
	return fmt.Sprint("/registry/pods/team/app-", random.IntN(keyCount)), value[:valueBytes]
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
