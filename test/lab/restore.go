package lab

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/pkg/errors"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// RestoreRequest returns an EtcdRestore for the cluster, and does not create it.
func (c *Cluster) RestoreRequest(name string, source etcdv1.RestoreSource) *etcdv1.EtcdRestore {
	return &etcdv1.EtcdRestore{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name},
		Spec:       etcdv1.EtcdRestoreSpec{EtcdClusterName: c.EtcdName, Source: source},
	}
}

// WaitRestore waits until an EtcdRestore has ended. If it failed, the error holds its message.
func (c *Cluster) WaitRestore(ctx context.Context, name string) (*etcdv1.EtcdRestore, error) {
	r := &etcdv1.EtcdRestore{}
	return r, c.waitEnded(ctx, "EtcdRestore", name, r, &r.Status.Phase, &r.Status.Conditions)
}

// StartGuest starts a sibling whose API server keeps its state in the cluster.
func (c *Cluster) StartGuest(ctx context.Context) (*Lab, error) { return c.StartGuestWith(ctx) }

// StartGuestWith gives that API server more flags.
func (c *Cluster) StartGuestWith(ctx context.Context, flags ...string) (*Lab, error) {
	endpoints, err := c.Endpoints(ctx)
	if err != nil {
		return nil, err
	}
	flags = append(flags, "--etcd-servers="+strings.Join(endpoints, ","))
	for flag, from := range map[string]struct{ secret, key string }{
		"etcd-cafile":   {"-etcd", corev1.TLSCertKey},
		"etcd-certfile": {"-apiserver-etcd-client", corev1.TLSCertKey},
		"etcd-keyfile":  {"-apiserver-etcd-client", corev1.TLSPrivateKeyKey},
	} {
		secret, path := &corev1.Secret{}, filepath.Join(c.Lab.Dir, c.Namespace+"-"+flag)
		if err := c.Lab.Client.Get(ctx, c.Key(c.Name+from.secret), secret); err != nil {
			return nil, errors.WithStack(err)
		}
		if err := os.WriteFile(path, secret.Data[from.key], 0o600); err != nil {
			return nil, errors.WithStack(err)
		}
		flags = append(flags, "--"+flag+"="+path)
	}
	return c.Lab.startLab(ctx, flags...)
}

// MoveInto makes the cluster self-hosted: it copies the whole namespace from one API server's storage to its guest's,
// in one transaction. The Cluster stays paused where it was.
func (c *Cluster) MoveInto(ctx context.Context, guest *Lab) (*Cluster, error) {
	if err := Update(ctx, c, c.Name, func(o *clusterv1.Cluster) { o.Spec.Paused = new(true) }); err != nil {
		return nil, err
	}
	if _, err := c.WaitCondition(ctx, clusterv1.PausedCondition, metav1.ConditionTrue); err != nil {
		return nil, err
	}
	source, err := clientv3.New(clientv3.Config{Endpoints: []string{c.Lab.StorageURL}, Logger: zap.NewNop()})
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer func() { _ = source.Close() }()
	all, err := source.Get(ctx, "/registry/", clientv3.WithPrefix())
	if err != nil {
		return nil, errors.WithStack(err)
	}
	var puts []clientv3.Op
	for _, kv := range all.Kvs {
		if key := string(kv.Key); strings.Contains(key+"/", "/"+c.Namespace+"/") && !strings.HasPrefix(key, "/registry/events/") {
			puts = append(puts, clientv3.OpPut(key, string(kv.Value)))
		}
	}
	target, err := c.EtcdClient(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = target.Close() }()
	if _, err := target.Txn(ctx).Then(puts...).Commit(); err != nil {
		return nil, errors.WithStack(err)
	}
	moved := &Cluster{Lab: guest, Namespace: c.Namespace, Name: c.Name, EtcdName: c.EtcdName}
	return moved, Update(ctx, moved, c.Name, func(o *clusterv1.Cluster) { o.Spec.Paused = nil })
}
