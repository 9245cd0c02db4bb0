package lab

import (
	"context"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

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
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		found := c.Lab.Client.Get(ctx, c.Key(name), r) == nil
		return found && (r.Status.Phase == etcdv1.CompletedPhase || r.Status.Phase == etcdv1.FailedPhase), nil
	})
	message := "it has no status"
	if complete := meta.FindStatusCondition(r.Status.Conditions, etcdv1.CompleteCondition); complete != nil {
		message = complete.Message
	}
	if r.Status.Phase == etcdv1.FailedPhase {
		return r, errors.Errorf("the EtcdRestore %s failed: %s", name, message)
	}
	return r, errors.Wrapf(err, "waiting for the EtcdRestore %s (%s)", name, message)
}
