package lab

import (
	"context"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

const pollInterval = 100 * time.Millisecond

// Wait polls the EtcdadmCluster until check returns nil. If ctx ends first, the error holds check's last words.
func (c *Cluster) Wait(ctx context.Context, check func(*etcdv1.EtcdadmCluster) error) error {
	last := errors.New("never looked")
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		etcd, err := c.Get(ctx)
		if err == nil {
			err = check(etcd)
		}
		if err != nil && ctx.Err() == nil {
			last = err
		}
		return err == nil, nil
	})
	return errors.Wrapf(err, "waiting for %s (%v)", c.Key(c.EtcdName), last)
}

// WaitReady waits until status is ready at the current generation. Released members may still exist then.
func (c *Cluster) WaitReady(ctx context.Context) error { return c.Wait(ctx, ready) }

// WaitSettled waits until the cluster is ready and has exactly as many Machines as replicas and spares.
func (c *Cluster) WaitSettled(ctx context.Context) error {
	return c.Wait(ctx, func(etcd *etcdv1.EtcdadmCluster) error {
		if err := ready(etcd); err != nil {
			return err
		}
		machines, err := c.Machines(ctx)
		if err != nil {
			return err
		}
		if spares := etcd.Spec.Remediation.Spares; etcd.Status.ReadySpares != spares || len(machines) != int(*etcd.Spec.Replicas+spares) {
			return errors.Errorf("%d Machines for %d replicas; %s", len(machines), *etcd.Spec.Replicas, progress(etcd))
		}
		for _, machine := range machines {
			if !machine.DeletionTimestamp.IsZero() {
				return errors.Errorf("%s is being deleted; %s", machine.Name, progress(etcd))
			}
		}
		return nil
	})
}

// WaitCondition waits until a condition has that status at the current generation, and returns it.
func (c *Cluster) WaitCondition(ctx context.Context, conditionType string, status metav1.ConditionStatus) (found metav1.Condition, err error) {
	err = c.Wait(ctx, func(etcd *etcdv1.EtcdadmCluster) error {
		condition := meta.FindStatusCondition(etcd.Status.Conditions, conditionType)
		if condition == nil || condition.ObservedGeneration != etcd.Generation {
			return errors.Errorf("no condition %s for generation %d", conditionType, etcd.Generation)
		}
		if found = *condition; found.Status != status {
			return errors.Errorf("%s is %s: %s", conditionType, found.Status, found.Message)
		}
		return nil
	})
	return found, err
}

func ready(etcd *etcdv1.EtcdadmCluster) error {
	if etcd.Status.ObservedGeneration != etcd.Generation {
		return errors.Errorf("generation %d has not been observed", etcd.Generation)
	}
	if !etcd.Status.Ready {
		return errors.Errorf("not ready; %s", progress(etcd))
	}
	return nil
}

func progress(etcd *etcdv1.EtcdadmCluster) string {
	if condition := meta.FindStatusCondition(etcd.Status.Conditions, etcdv1.ProgressingCondition); condition != nil {
		return condition.Reason + ": " + condition.Message
	}
	return "no progress is reported"
}
