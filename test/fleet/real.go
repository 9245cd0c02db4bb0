package main

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

// runReal has the manager create clusters on process hosts, and returns the first as the model for the stand-ins.
func (b *bench) runReal(ctx context.Context) (*model, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	namespace, err := b.lab.CreateNamespace(ctx, "real")
	if err != nil {
		return nil, err
	}
	m, err := startManager(ctx, b.lab, namespace)
	if err != nil {
		return nil, err
	}
	defer m.Kill()

	clusters := make([]*lab.Cluster, max(b.real, 1))
	b.say("Creating real clusters: %d.", len(clusters))
	group, creating := errgroup.WithContext(ctx)
	group.SetLimit(5) // all hosts share the cores, and too many at once would lose elections
	for i := range clusters {
		group.Go(func() (err error) {
			if clusters[i], err = b.lab.CreateCluster(creating, lab.ClusterOptions{Namespace: namespace, Name: clusterName(i), Replicas: replicas}); err != nil {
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
	if b.real > 0 {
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

func clusterName(i int) string { return fmt.Sprintf("fleet-%04d", i) }
