package main

import (
	"context"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/controllers"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	stored "github.com/capi-etcd/cluster-api-provider-etcd/internal/record"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
)

// planned takes three members through every planned operation, with a writer on each.
func (t *trial) planned(ctx context.Context) error {
	t.wanted.Spec.Rollout.Strategy = etcdv1.InPlaceStrategy
	if err := t.establish(ctx); err != nil {
		return err
	}
	for _, o := range []struct {
		name string
		run  func() error
	}{
		{"in place", func() error { return t.upgradeInPlace(ctx) }},
		{"roll", func() error { return t.cluster.SetTemplate(ctx, labv1.LabMachineSpec{HostKind: t.kind}) }},
		{"scale 3 to 5", func() error { return t.cluster.Scale(ctx, 5) }},
		{"scale 5 to 3", func() error { return t.cluster.Scale(ctx, 3) }},
		{"CA rotation", func() error { return t.rotateCA(ctx) }},
	} {
		writers := startWriters(ctx, t.cluster)
		err := errors.WithMessage(o.run(), o.name)
		if err == nil {
			err = t.age(ctx)
		}
		gaps := writers.stop()
		if err != nil {
			return err
		}
		t.results.add(t.kind, figure{name: o.name + ": longest time between any two commits", unit: seconds, limit: new(gapLimit)}, gaps.any.Seconds())
		t.results.add(t.kind, figure{name: o.name + ": longest stall of one writer", unit: seconds}, gaps.single.Seconds())
	}
	return nil
}

// upgradeInPlace is timed from the record of the first restart, which the manager writes once every host has staged.
func (t *trial) upgradeInPlace(ctx context.Context) error {
	asked := time.Now()
	if err := t.cluster.SetVersion(ctx, release.V37); err != nil {
		return err
	}
	var record plan.Record
	err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		object := &corev1.ConfigMap{}
		if err := t.lab.Client.Get(ctx, t.cluster.Key(controllers.RecordName(t.cluster.EtcdName)), object); err != nil {
			return false, err
		}
		var err error
		record, err = stored.Decode(object.Data["record"])
		return record.Restart.Machine != "", err
	})
	if err != nil {
		return errors.Wrap(err, "waiting for the first restart")
	}
	end, err := t.ready(ctx)
	if err != nil {
		return err
	}
	t.results.add(t.kind, figure{name: "in place: staging on three hosts", unit: seconds}, record.Restart.At.Sub(asked).Seconds())
	t.results.add(t.kind, figure{name: "in place: from staged until ready", unit: seconds, limit: new(15.0)}, end.Sub(record.Restart.At).Seconds())
	return nil
}

func (t *trial) rotateCA(ctx context.Context) error {
	before, err := t.cluster.Get(ctx)
	if err != nil {
		return err
	}
	if err := t.cluster.Update(ctx, func(etcd *etcdv1.EtcdadmCluster) { etcd.Spec.Certificates.RotateCAAfter = new(metav1.Now()) }); err != nil {
		return err
	}
	_, err = t.watcher.until(ctx, "the rotation to end", func(s *state) bool {
		return !s.etcd.Status.CAExpiry.Equal(before.Status.CAExpiry) && meta.IsStatusConditionTrue(s.etcd.Status.Conditions, etcdv1.CertificatesCurrentCondition)
	})
	return err
}
