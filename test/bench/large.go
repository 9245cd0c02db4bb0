package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/pkg/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
)

// large takes three members with a database of -size through a snapshot, a replacement, an upgrade and a restore.
func (t *trial) large(ctx context.Context) error {
	// The peak is in the restore: three members, the staged snapshot and etcdutl's copy of it. Three stored snapshots
	// add less than half a database, and the logs and programs of four hosts 3 GB.
	stopWatching, err := t.watchDisk(ctx, t.size*11/2+3e9)
	if err != nil {
		return err
	}
	defer stopWatching()
	if err := t.addBackup(ctx); err != nil {
		return err
	}
	t.wanted.Spec.Backup.Retention.Count = 3
	t.wanted.Spec.Rollout.Strategy = etcdv1.InPlaceStrategy
	t.raiseQuota()
	if err := t.establish(ctx); err != nil {
		return err
	}
	data, err := t.growLarge(ctx)
	if err != nil {
		return err
	}
	for _, s := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"snapshot", t.snapshotLarge},
		{"replacement of a member", t.replaceFollower},
		{"upgrade in place, with its snapshot", t.upgradeLarge},
		{"restore, until three members serve", t.restoreLarge},
		{"reading every key back", func(ctx context.Context) error { return t.verifyRestored(ctx, data) }},
	} {
		if err := t.stage(s.name, func() error { return s.run(ctx) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) title(name string) string { return fmt.Sprintf("at %d MB: %s", t.size/1e6, name) }

// raiseQuota keeps the database far from an alarm, and from the share at which it is defragmented.
func (t *trial) raiseQuota() {
	t.wanted.Spec.EtcdadmConfigSpec.ExtraArgs = map[string]string{"quota-backend-bytes": fmt.Sprint(max(t.size*3/2, 2<<30))}
}

func (t *trial) stage(name string, run func() error) error {
	start := time.Now()
	if err := run(); err != nil {
		return errors.WithMessage(err, name)
	}
	s := span{start: start, end: time.Now()}
	t.results.add(t.kind, figure{name: t.title(name), unit: seconds}, s.end.Sub(start).Seconds())
	manager, err := memoryOf(t.manager.PID())
	if err != nil {
		return err
	}
	t.results.add(t.kind, figure{name: t.title(name + ": the manager's peak"), unit: megabytes, note: "since the manager started"}, manager.peak)
	if t.trace {
		return t.printTimeline(os.Stdout, s)
	}
	return nil
}

const (
	largeSnapshot = "large"
	laterKey      = "/after-the-snapshot"
)

func (t *trial) snapshotLarge(ctx context.Context) error {
	s, err := t.cluster.Snapshot(ctx, largeSnapshot)
	if err != nil {
		return err
	}
	t.results.add(t.kind, figure{name: t.title("stored"), unit: megabytes, note: "compressed and encrypted, in S3 on this machine"}, float64(s.Status.StoredBytes)/1e6)
	etcd, err := t.cluster.EtcdClient(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = etcd.Close() }()
	_, err = etcd.Put(ctx, laterKey, "")
	return errors.WithStack(err)
}

// replaceFollower does what kubectl etcd replace does.
func (t *trial) replaceFollower(ctx context.Context) error {
	leader, err := t.cluster.Leader(ctx)
	if err != nil {
		return err
	}
	machines, err := t.cluster.Machines(ctx)
	if err != nil {
		return err
	}
	name := machines[slices.IndexFunc(machines, func(m clusterv1.Machine) bool { return m.Name != leader.Name() })].Name
	err = lab.Update(ctx, t.cluster, name, func(m *clusterv1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.RemediateMachineAnnotation, "")
	})
	if err != nil {
		return err
	}
	err = wait.PollUntilContextCancel(ctx, time.Second/2, true, func(ctx context.Context) (bool, error) {
		return apierrors.IsNotFound(t.lab.Client.Get(ctx, t.cluster.Key(name), &clusterv1.Machine{})), nil
	})
	if err != nil {
		return errors.Wrapf(err, "waiting for %s to go", name)
	}
	return t.cluster.WaitSettled(ctx)
}

// upgradeLarge fails if a Machine was replaced, as one would be whose restart timed out.
func (t *trial) upgradeLarge(ctx context.Context) error {
	before, err := t.cluster.Names(ctx, &clusterv1.MachineList{})
	if err != nil {
		return err
	}
	if err := t.cluster.SetVersion(ctx, release.V37); err != nil {
		return err
	}
	if err := t.cluster.WaitSettled(ctx); err != nil {
		return err
	}
	etcd, err := t.cluster.Get(ctx)
	if err != nil {
		return err
	}
	after, err := t.cluster.Names(ctx, &clusterv1.MachineList{})
	if err == nil && (!slices.Equal(before, after) || !strings.HasPrefix(etcd.Status.Version, "3.7.")) {
		return errors.Errorf("the Machines were %v, and are %v with etcd %s", before, after, etcd.Status.Version)
	}
	return err
}

// restoreLarge deletes old data as soon as it has been set aside, or the disk would have to hold six databases.
func (t *trial) restoreLarge(ctx context.Context) error {
	hosts, err := t.cluster.Hosts(ctx)
	if err != nil {
		return err
	}
	defer repeat(ctx, func() {
		hosts = slices.DeleteFunc(hosts, func(h *host.Host) bool {
			err := h.RemoveAll(agent.DataDir + "/set-aside/member")
			if err != nil {
				fmt.Printf("  The old data of %s stays: %v\n", h.Name(), err)
			}
			return err != nil
		})
	})()
	request := t.cluster.RestoreRequest(largeSnapshot, etcdv1.RestoreSource{Type: etcdv1.SnapshotSource, Name: largeSnapshot})
	if err := t.lab.Create(ctx, request); err != nil {
		return err
	}
	if _, err := t.cluster.WaitRestore(ctx, request.Name); err != nil {
		return err
	}
	return t.cluster.WaitSettled(ctx)
}

func (t *trial) verifyRestored(ctx context.Context, data *dataset) error {
	etcd, err := t.cluster.EtcdClient(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = etcd.Close() }()
	switch later, err := etcd.Get(ctx, laterKey); {
	case err != nil:
		return errors.WithStack(err)
	case later.Count != 0:
		return errors.New("a key that was written after the snapshot is still there")
	}
	return data.verify(ctx, etcd)
}

// watchDisk fails unless that much is free. The function that it returns reports the most that was taken meanwhile.
func (t *trial) watchDisk(ctx context.Context, needed int64) (stop func(), err error) {
	free := func() (int64, error) {
		var disk syscall.Statfs_t
		err := syscall.Statfs(t.lab.Dir, &disk)
		return int64(disk.Bavail) * disk.Frsize, errors.WithStack(err)
	}
	before, err := free()
	if err != nil {
		return nil, err
	}
	if before < needed {
		return nil, errors.Errorf("it needs %d GB in %s, which has %d GB free: lower -size, or set TMPDIR", needed/1e9+1, t.lab.Dir, before/1e9)
	}
	least := before
	stopLooking := repeat(ctx, func() {
		if now, err := free(); err == nil {
			least = min(least, now)
		}
	})
	return func() {
		stopLooking()
		t.results.add(t.kind, figure{name: t.title("disk at the peak"), unit: megabytes, note: "with what other programs wrote"}, float64(before-least)/1e6)
	}, nil
}

// repeat does work twice a second in the background, until stop, which waits for it.
func repeat(ctx context.Context, work func()) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { wait.Until(work, time.Second/2, ctx.Done()) })
	return func() {
		cancel()
		running.Wait()
	}
}
