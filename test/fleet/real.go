package main

import (
	"context"
	"fmt"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sync/errgroup"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

// runReal has a checkout's manager create and measure clusters on process hosts, and returns the first as the model for
// the stand-ins. With a count of 0 it makes only that one, and measures nothing.
func (b *bench) runReal(ctx context.Context, checkout string, count int) (*model, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	namespace, err := b.lab.CreateNamespace(ctx, "real")
	if err != nil {
		return nil, err
	}
	m, err := startManager(ctx, b.lab, checkout, namespace)
	if err != nil {
		return nil, err
	}
	defer m.Kill()

	clusters := make([]*lab.Cluster, max(count, 1))
	b.say("Creating real clusters: %d.", len(clusters))
	group, creating := errgroup.WithContext(ctx)
	group.SetLimit(5) // all hosts share the cores, and too many at once would lose elections
	for i := range clusters {
		group.Go(func() (err error) {
			options := lab.ClusterOptions{Namespace: namespace, Name: clusterName(i), Replicas: replicas, Edit: scheduleBackups}
			if i == 0 {
				clusters[i], err = b.createModel(creating, options)
				return err
			}
			if clusters[i], err = b.lab.CreateCluster(creating, options); err != nil {
				return err
			}
			return clusters[i].WaitSettled(creating)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := m.awaitPasses(ctx, 2*len(clusters)); err != nil {
		return nil, err
	}
	original, err := takeModel(ctx, clusters[0])
	if err != nil {
		return nil, err
	}
	if count > 0 {
		f := fleet{kind: "real", namespace: namespace, manager: m}
		for _, c := range clusters {
			hosts, err := c.Hosts(ctx)
			if err != nil {
				return nil, err
			}
			var members []target
			for _, h := range hosts {
				members = append(members, h)
			}
			f.clusters = append(f.clusters, members)
		}
		if err := b.measure(ctx, f); err != nil {
			return nil, err
		}
	}
	m.Kill()
	return original, clusters[0].Discard(ctx) // this destroys every host of the namespace
}

// scheduleBackups sets a daily schedule whose next slot is long after the run.
func scheduleBackups(etcd *etcdv1.EtcdadmCluster) {
	etcd.Spec.Backup = &etcdv1.Backup{
		Schedule: fmt.Sprintf("0 %d * * *", (time.Now().UTC().Hour()+12)%24), Storage: etcdv1.Storage{Folder: &etcdv1.FolderStorage{}},
	}
}

// createModel makes a cluster as it is after days in use: with a control plane that runs on it, and its kept EtcdSnapshots.
func (b *bench) createModel(ctx context.Context, options lab.ClusterOptions) (*lab.Cluster, error) {
	m, err := b.lab.Manifest(options)
	if err != nil {
		return nil, err
	}
	controlPlane, template := b.lab.AddControlPlane(m.Cluster)
	if err := b.lab.Create(ctx, append(m.Objects(), template, controlPlane)...); err != nil {
		return nil, err
	}
	c := &lab.Cluster{Lab: b.lab, Namespace: options.Namespace, Name: m.Cluster.Name, EtcdName: m.Etcd.Name}
	if err := c.WaitSettled(ctx); err != nil {
		return nil, err
	}
	for i := range keptSnapshots {
		if _, err := c.Snapshot(ctx, fmt.Sprint(c.EtcdName, "-snapshot-", i)); err != nil {
			return nil, err
		}
	}
	return c, c.Wait(ctx, func(*etcdv1.EtcdadmCluster) error {
		if err := b.lab.Client.Get(ctx, c.Key(controlPlane.Name), controlPlane); err != nil || !conditions.IsTrue(controlPlane, clusterv1.AvailableCondition) {
			return errors.Errorf("the control plane is not available (%v)", err)
		}
		return nil
	})
}

const keptSnapshots = 5

func clusterName(i int) string { return fmt.Sprintf("fleet-%04d", i) }
