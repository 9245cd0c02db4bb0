package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	agekeys "filippo.io/age"
	"github.com/pkg/errors"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

// snapshot grows one member's database through the sizes, and times an encrypted snapshot into S3 and a defragmentation at each.
func (t *trial) snapshot(ctx context.Context) error {
	if err := t.establishWithBackup(ctx); err != nil {
		return err
	}
	for _, size := range t.sizes {
		if err := t.fill(ctx, size); err != nil {
			return err
		}
		if err := t.timeSnapshot(ctx, size); err != nil {
			return err
		}
		if err := t.timeDefragmentation(ctx, size); err != nil {
			return err
		}
	}
	// The next trial must not be charged with this one's memory.
	return t.restartManager(ctx)
}

func (t *trial) establishWithBackup(ctx context.Context) error {
	if err := t.addBackup(ctx); err != nil {
		return err
	}
	return t.establish(ctx)
}

func (t *trial) addBackup(ctx context.Context) error {
	storage, err := t.lab.S3Storage(ctx, t.cluster.Namespace)
	if err != nil {
		return err
	}
	identity, err := agekeys.GenerateX25519Identity()
	if err != nil {
		return errors.WithStack(err)
	}
	key := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.cluster.Namespace, Name: "age"}, StringData: map[string]string{"identity": identity.String()}}
	t.wanted.Spec.Backup = &etcdv1.Backup{Storage: storage, Encryption: &etcdv1.Encryption{IdentitySecretName: key.Name}, Retention: etcdv1.Retention{Count: 1}}
	return t.lab.Create(ctx, key)
}

// fill writes until the database has that many MB.
func (t *trial) fill(ctx context.Context, size int) error {
	etcd, err := t.cluster.EtcdClient(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = etcd.Close() }()
	for {
		status, err := etcd.Status(ctx, etcd.Endpoints()[0])
		if err != nil || status.DbSize >= int64(size)*1e6 {
			return errors.WithStack(err)
		}
		puts := make([]clientv3.Op, 128)
		for i := range puts {
			puts[i] = clientv3.OpPut(fmt.Sprintf("/registry/pods/team-%d/app-%x", rand.N(100), rand.Uint64()), podLike())
		}
		if _, err := etcd.Txn(ctx).Then(puts...).Commit(); err != nil {
			return errors.WithStack(err)
		}
	}
}

// podLike is about 4 KB in which, as in Kubernetes' objects, field names repeat and identifiers do not.
func podLike() string {
	var value strings.Builder
	for range 6 + rand.N(9) {
		fmt.Fprintf(&value, `{"name":"worker-%x","image":"registry.example/team-%d/app@sha256:%016x%016x","imagePullPolicy":"IfNotPresent",`+
			`"resources":{"requests":{"cpu":"%dm","memory":"%dMi"}},"terminationMessagePath":"/dev/termination-log",`+
			`"volumeMounts":[{"name":"kube-api-access-%x","mountPath":"/var/run/secrets/kubernetes.io/serviceaccount","readOnly":true}],"startedAt":%d}`,
			rand.Uint32(), rand.N(100), rand.Uint64(), rand.Uint64(), rand.N(4000), rand.N(8192), rand.N(1<<20), 1_700_000_000+rand.N(10_000_000))
	}
	return value.String()
}

func (t *trial) timeSnapshot(ctx context.Context, size int) error {
	// A manager that has taken a snapshot before would have grown already.
	if err := t.restartManager(ctx); err != nil {
		return err
	}
	if err := t.age(ctx); err != nil {
		return err
	}
	floor, err := t.etcdctlSave(ctx)
	if err != nil {
		return err
	}
	before, err := memoryOf(t.manager.PID())
	if err != nil {
		return err
	}
	s, took, err := t.takeSnapshot(ctx, fmt.Sprint("at-", size))
	if err != nil {
		return err
	}
	after, err := memoryOf(t.manager.PID())
	if err != nil {
		return err
	}
	name := fmt.Sprintf("snapshot of %d MB: ", size)
	t.results.add(t.kind, figure{name: name + "etcdctl snapshot save", unit: seconds, note: "to a local file"}, floor.Seconds())
	t.results.add(t.kind, figure{name: name + "EtcdSnapshot", unit: seconds, note: "verified, compressed, encrypted, to S3 on this machine"}, took.Seconds())
	t.results.add(t.kind, figure{name: name + "ratio", unit: times, limit: new(ratioLimit)}, took.Seconds()/floor.Seconds())
	t.results.add(t.kind, figure{name: name + "the manager's growth", unit: megabytes, limit: new(64.0), note: "its peak, less what it had before"}, after.peak-before.resident)
	t.results.add(t.kind, figure{name: name + "stored", unit: megabytes}, float64(s.Status.StoredBytes)/1e6)
	return nil
}

// takeSnapshot times from the request to the final status, which it watches for.
func (t *trial) takeSnapshot(ctx context.Context, name string) (*etcdv1.EtcdSnapshot, time.Duration, error) {
	changes, err := t.lab.Client.Watch(ctx, &etcdv1.EtcdSnapshotList{}, client.InNamespace(t.cluster.Namespace), client.MatchingFields{"metadata.name": name})
	if err != nil {
		return nil, 0, errors.WithStack(err)
	}
	defer changes.Stop()
	start := time.Now()
	if err := t.lab.Create(ctx, &etcdv1.EtcdSnapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: t.cluster.Namespace, Name: name}, Spec: etcdv1.EtcdSnapshotSpec{EtcdClusterName: t.cluster.EtcdName},
	}); err != nil {
		return nil, 0, err
	}
	for change := range changes.ResultChan() {
		if s, ok := change.Object.(*etcdv1.EtcdSnapshot); ok && (s.Status.Phase == etcdv1.CompletedPhase || s.Status.Phase == etcdv1.FailedPhase) {
			took := time.Since(start)
			s, err := t.cluster.WaitSnapshot(ctx, name)
			return s, took, err
		}
	}
	return nil, 0, errors.Errorf("the watch on the EtcdSnapshot %s ended", name)
}

func (t *trial) etcdctlSave(ctx context.Context) (time.Duration, error) {
	dir, err := os.MkdirTemp(t.lab.Dir, "etcdctl-")
	if err != nil {
		return 0, errors.WithStack(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	for file, from := range map[string]struct{ secret, key string }{
		"ca.crt": {"-etcd", corev1.TLSCertKey}, "tls.crt": {"-apiserver-etcd-client", corev1.TLSCertKey}, "tls.key": {"-apiserver-etcd-client", corev1.TLSPrivateKeyKey},
	} {
		var secret corev1.Secret
		if err := t.lab.Client.Get(ctx, t.cluster.Key(t.cluster.Name+from.secret), &secret); err != nil {
			return 0, errors.WithStack(err)
		}
		if err := os.WriteFile(filepath.Join(dir, file), secret.Data[from.key], 0o600); err != nil {
			return 0, errors.WithStack(err)
		}
	}
	endpoints, err := t.cluster.Endpoints(ctx)
	if err != nil {
		return 0, err
	}
	save := exec.CommandContext(ctx, filepath.Join(t.lab.Tools(), "etcd-3.6", "etcdctl"),
		"--endpoints", endpoints[0], "--cacert", "ca.crt", "--cert", "tls.crt", "--key", "tls.key", "snapshot", "save", "snapshot.db")
	save.Dir, save.Env = dir, []string{}
	start := time.Now()
	_, err = proc.Output(save)
	return time.Since(start), err
}
