package lab

import (
	"context"
	"path/filepath"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/s3"
)

// SnapshotDir is the --snapshot-dir of the lab's managers, and of its siblings'.
func (s *site) SnapshotDir() string { return filepath.Join(s.Dir, "snapshots") }

// S3 returns the S3 server that the lab shares with its siblings, and starts it at the first call.
func (l *Lab) S3(ctx context.Context) (_ *s3.Server, err error) {
	l.s3Lock.Lock()
	defer l.s3Lock.Unlock()
	if l.s3 == nil {
		l.s3, err = s3.Start(ctx, l.Tools(), filepath.Join(l.Dir, "s3"), l.FreeAddress())
	}
	return l.s3, err
}

// S3Storage makes a new bucket, and a Secret in the namespace with the credentials for it.
func (l *Lab) S3Storage(ctx context.Context, namespace string) (etcdv1.Storage, error) {
	server, err := l.S3(ctx)
	if err != nil {
		return etcdv1.Storage{}, err
	}
	bucket, err := server.CreateBucket(ctx)
	if err != nil {
		return etcdv1.Storage{}, err
	}
	storage := etcdv1.Storage{S3: &etcdv1.S3Storage{
		Bucket: bucket, Endpoint: server.Endpoint, PathStyle: true, CABundle: server.CABundle, CredentialsSecretName: bucket,
	}}
	return storage, l.CreateS3Secret(ctx, namespace, storage)
}

// CreateS3Secret makes the Secret that storage names, for another namespace or a sibling.
func (l *Lab) CreateS3Secret(ctx context.Context, namespace string, storage etcdv1.Storage) error {
	server, err := l.S3(ctx)
	if err != nil {
		return err
	}
	return l.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: storage.S3.CredentialsSecretName},
		StringData: map[string]string{"AWS_ACCESS_KEY_ID": server.Credentials.AccessKeyID, "AWS_SECRET_ACCESS_KEY": server.Credentials.SecretAccessKey},
	})
}

// Snapshot creates an EtcdSnapshot and waits until it has ended. If it failed, the error holds its message.
func (c *Cluster) Snapshot(ctx context.Context, name string) (*etcdv1.EtcdSnapshot, error) {
	err := c.Lab.Create(ctx, &etcdv1.EtcdSnapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name}, Spec: etcdv1.EtcdSnapshotSpec{EtcdClusterName: c.EtcdName},
	})
	if err != nil {
		return nil, err
	}
	return c.WaitSnapshot(ctx, name)
}

// WaitSnapshot is Snapshot for an EtcdSnapshot that someone else creates.
func (c *Cluster) WaitSnapshot(ctx context.Context, name string) (*etcdv1.EtcdSnapshot, error) {
	s := &etcdv1.EtcdSnapshot{}
	return s, c.waitEnded(ctx, "EtcdSnapshot", name, s, &s.Status.Phase, &s.Status.Conditions)
}

// waitEnded reads into object, whose phase and conditions those are, until it has ended.
func (c *Cluster) waitEnded(ctx context.Context, kind, name string, object client.Object, phase *etcdv1.Phase, conditions *[]metav1.Condition) error {
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		return c.Lab.Client.Get(ctx, c.Key(name), object) == nil && phase.Ended(), nil
	})
	message := "it has no status"
	if complete := meta.FindStatusCondition(*conditions, etcdv1.CompleteCondition); complete != nil {
		message = complete.Message
	}
	if *phase == etcdv1.FailedPhase {
		return errors.Errorf("the %s %s failed: %s", kind, name, message)
	}
	return errors.Wrapf(err, "waiting for the %s %s (%s)", kind, name, message)
}
