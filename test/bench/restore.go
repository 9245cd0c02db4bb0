package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/pkg/errors"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

const restoreRatioLimit = 1.3

// restore grows one member's database through the sizes, and times a restore from S3 at each.
func (t *trial) restore(ctx context.Context) error {
	if err := t.establishWithBackup(ctx); err != nil {
		return err
	}
	for _, size := range t.sizes {
		if err := t.fill(ctx, size); err != nil {
			return err
		}
		if err := t.timeRestore(ctx, size); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) timeRestore(ctx context.Context, size int) error {
	name := fmt.Sprint("at-", size)
	if _, err := t.cluster.Snapshot(ctx, name); err != nil {
		return err
	}
	etcd, err := t.cluster.EtcdClient(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = etcd.Close() }()
	floor, err := t.restoreByHand(ctx, etcd)
	if err != nil {
		return err
	}
	old, err := etcd.MemberList(ctx)
	if err != nil {
		return errors.WithStack(err)
	}
	request := t.cluster.RestoreRequest(name, etcdv1.RestoreSource{Type: etcdv1.SnapshotSource, Name: name})
	s, err := t.time(ctx, func() error { return t.lab.Create(ctx, request) },
		func(ctx context.Context) (time.Time, error) { return firstWrite(ctx, etcd, old.Header.ClusterId) })
	if err != nil {
		return err
	}
	took, title := s.end.Sub(s.start), fmt.Sprintf("restore of %d MB: ", size)
	t.results.add(t.kind, figure{name: title + "by hand", unit: seconds, note: "a plain download, etcdutl snapshot restore and a start"}, floor.Seconds())
	t.results.add(t.kind, figure{name: title + "EtcdRestore", unit: seconds, note: "decrypted, verified and fenced, until the first write"}, took.Seconds())
	t.results.add(t.kind, figure{name: title + "ratio", unit: times, limit: new(restoreRatioLimit)}, took.Seconds()/floor.Seconds())
	_, err = t.cluster.WaitRestore(ctx, name)
	return err
}

// firstWrite returns when a cluster other than the old one accepted a write.
func firstWrite(ctx context.Context, etcd *clientv3.Client, old uint64) (time.Time, error) {
	err := wait.PollUntilContextCancel(ctx, membershipPoll, true, func(ctx context.Context) (bool, error) {
		// The client's own pause between connections must not count as the outage.
		etcd.ActiveConnection().ResetConnectBackoff()
		ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		put, err := etcd.Put(ctx, "first", "")
		return err == nil && put.Header.ClusterId != old, nil
	})
	return time.Now(), errors.Wrap(err, "waiting for the restored cluster to accept a write")
}

// restoreByHand starts from a snapshot in the same bucket that is neither compressed nor encrypted.
func (t *trial) restoreByHand(ctx context.Context, source *clientv3.Client) (time.Duration, error) {
	dir, err := os.MkdirTemp(t.lab.Dir, "by-hand-")
	if err != nil {
		return 0, errors.WithStack(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := t.lab.S3(ctx)
	if err != nil {
		return 0, err
	}
	object := &awss3.GetObjectInput{Bucket: &t.wanted.Spec.Backup.Storage.S3.Bucket, Key: new("plain.db")}
	stored := store.Path("s3://" + *object.Bucket + "/" + *object.Key)
	defer func() { _ = os.Remove(stored) }()
	plain, err := source.Snapshot(ctx)
	if err == nil {
		err = save(plain, stored)
	}
	if err != nil {
		return 0, errors.WithStack(err)
	}
	clientURL, peerURL, tools := "http://"+t.lab.FreeAddress(), "http://"+t.lab.FreeAddress(), filepath.Join(t.lab.Tools(), "etcd-3.6")
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{clientURL}, Logger: zap.NewNop()})
	if err != nil {
		return 0, errors.WithStack(err)
	}
	defer func() { _ = etcd.Close() }()
	if err := t.age(ctx); err != nil {
		return 0, err
	}

	start, file := time.Now(), filepath.Join(dir, "snapshot.db")
	download, err := store.Client.GetObject(ctx, object)
	if err == nil {
		err = save(download.Body, file)
	}
	if err != nil {
		return 0, errors.WithStack(err)
	}
	member := []string{"--data-dir=" + filepath.Join(dir, "data"), "--initial-advertise-peer-urls=" + peerURL, "--initial-cluster=default=" + peerURL}
	if err := proc.Run(filepath.Join(tools, "etcdutl"), append([]string{"snapshot", "restore", file}, member...)...); err != nil {
		return 0, err
	}
	server, err := t.lab.Run("by-hand", exec.Command(filepath.Join(tools, "etcd"),
		append(member, "--listen-peer-urls="+peerURL, "--listen-client-urls="+clientURL, "--advertise-client-urls="+clientURL)...))
	if err != nil {
		return 0, err
	}
	defer server.Kill()
	end, err := firstWrite(ctx, etcd, 0)
	return end.Sub(start), err
}

func save(from io.ReadCloser, path string) error {
	defer func() { _ = from.Close() }()
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = io.Copy(file, from)
	return err
}
