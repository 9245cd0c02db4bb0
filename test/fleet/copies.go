package main

import (
	"context"
	"time"

	"github.com/pkg/errors"
	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/loopback"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

// runStandIns starts a manager on a fleet that is already there.
func (b *bench) runStandIns(ctx context.Context, original *model, size int, checkout string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	block, err := loopback.Claim()
	if err != nil {
		return err
	}
	defer func() { _ = block.Release() }()
	hosts, err := newStandIns(original)
	if err != nil {
		return err
	}
	defer hosts.close()

	b.say("Making %d copies, with stand-ins for hosts.", size)
	f := fleet{kind: standInKind}
	if checkout == b.release {
		f.kind = "stand-in, last release"
	}
	if f.namespace, err = b.lab.CreateNamespace(ctx, "copies"); err != nil {
		return err
	}
	renamers := make([]func(string) string, size)
	for i := range renamers {
		renamers[i] = original.renamer(f.namespace, i, block.Addr(), hosts.pin)
		members, err := hosts.add(renamers[i])
		if err != nil {
			return err
		}
		f.clusters = append(f.clusters, members)
	}
	if err := b.store(ctx, original, f.namespace, renamers); err != nil {
		return err
	}

	return b.measureCopies(ctx, f, hosts, checkout)
}

// measureCopies lets a first manager claim and seal the copies. Those that are measured find them as after any restart.
func (b *bench) measureCopies(ctx context.Context, f fleet, hosts *standIns, checkout string) (err error) {
	var running []manager
	defer func() {
		for _, m := range running {
			m.Kill()
		}
	}()
	start := func() (m manager, err error) {
		if m, err = startManager(ctx, b.lab, checkout, f.namespace); err == nil {
			running = append(running, m)
		}
		return m, err
	}
	untilProbed := func(m manager, since time.Time) (time.Duration, error) {
		err := m.Await(ctx, func() error { return hosts.probed(since) })
		return time.Since(since), err
	}

	b.say("Starting a first manager.")
	began := time.Now()
	if f.manager, err = start(); err != nil {
		return err
	}
	if f.firstStart, err = untilProbed(f.manager, began); err != nil {
		return err
	}
	if err := b.awaitQuiet(ctx, f.namespace); err != nil {
		return err
	}
	f.restart = func(old manager) (manager, time.Duration, error) {
		old.Stop(ctx)
		began := time.Now()
		next, err := start()
		if err != nil {
			return next, 0, err
		}
		took, err := untilProbed(next, began)
		return next, took, err
	}
	f.kill = func(old manager) (manager, time.Duration, error) {
		standby, err := start()
		if err == nil {
			err = standby.awaitIdle(ctx)
		}
		if err != nil {
			return standby, 0, err
		}
		old.Kill()
		took, err := untilProbed(standby, time.Now())
		return standby, took, err
	}
	return b.measure(ctx, f)
}

// awaitQuiet waits until a whole poll has passed without a write.
func (b *bench) awaitQuiet(ctx context.Context, namespace string) error {
	return wait.PollUntilContextCancel(ctx, measure.RestingPoll, false, func(context.Context) (bool, error) {
		writes, err := b.lab.Writes(namespace)
		return len(writes) == 0 || time.Since(writes[len(writes)-1].Time) > measure.RestingPoll, err
	})
}

// store writes the copies straight into the API server's etcd. Through the API, with a second write for each status,
// a thousand would take minutes.
func (b *bench) store(ctx context.Context, original *model, namespace string, renamers []func(string) string) error {
	storage, err := clientv3.New(clientv3.Config{Endpoints: []string{b.lab.StorageURL}, Context: ctx})
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = storage.Close() }()

	template := &labv1.LabMachineTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: original.template.Name}, Spec: original.template.Spec}
	for _, rename := range renamers {
		// One revision for each object, as the API server's watches expect.
		for key, object := range original.objects {
			if _, err := storage.Put(ctx, rename(key), rename(object)); err != nil {
				return errors.WithStack(err)
			}
		}
		template.OwnerReferences = append(template.OwnerReferences, metav1.OwnerReference{
			APIVersion: clusterv1.GroupVersion.String(), Kind: clusterv1.ClusterKind, Name: rename(original.name), UID: types.UID(rename(string(original.cluster.UID))),
		})
	}
	if err := b.lab.Create(ctx, template); err != nil {
		return err
	}
	// A consistent list returns once the API server's own cache has caught up.
	for kind := range storagePrefixes {
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(kind)
		if err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			return b.lab.Client.List(ctx, &list, client.InNamespace(namespace), client.Limit(1)) == nil, nil
		}); err != nil {
			return errors.Wrapf(err, "listing %ss", kind.Kind)
		}
	}
	return nil
}
