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
)

// runStandIns starts a manager on a fleet that is already there, as after an upgrade of the provider.
func (b *bench) runStandIns(ctx context.Context, original *model, size int) error {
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
	f := fleet{kind: "stand-in"}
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

	b.say("Starting the manager.")
	started := time.Now()
	if f.manager, err = startManager(ctx, b.lab, f.namespace); err != nil {
		return err
	}
	defer f.manager.Kill()
	if err := f.manager.Await(ctx, func() error { return hosts.probed(1) }); err != nil {
		return err
	}
	f.startUp = time.Since(started)
	if err := f.manager.Await(ctx, func() error { return hosts.probed(3) }); err != nil {
		return err
	}
	return b.measure(ctx, f)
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
