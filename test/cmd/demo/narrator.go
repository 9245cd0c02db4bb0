package main

import (
	"context"
	"maps"
	"slices"
	"time"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

// narrator tells of voters that come and go.
type narrator struct {
	cluster *lab.Cluster
	voters  map[string]bool
}

// until narrates while wait runs, and then says where the cluster stands.
func (n *narrator) until(ctx context.Context, wait func(context.Context) error) error {
	done := make(chan error, 1)
	go func() { done <- wait(ctx) }()
	tick := time.NewTicker(200 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			n.look(ctx)
		case err := <-done:
			if err != nil {
				return err
			}
			n.look(ctx)
			etcd, err := n.cluster.Get(ctx)
			if err == nil {
				say("Ready: %d members run etcd %s", etcd.Status.ReadyReplicas, etcd.Status.Version)
			}
			return err
		}
	}
}

func (n *narrator) look(ctx context.Context) {
	members, err := n.cluster.EtcdMembers(ctx)
	if err != nil {
		return // The next look catches up.
	}
	voters := map[string]bool{}
	for _, member := range members {
		if member.Status.Role != etcdv1.VoterRole {
			continue
		}
		voters[member.Name] = true
		if !n.voters[member.Name] {
			say("  %s is a voter at %s", member.Name, member.Status.ClientURL)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(n.voters)) {
		if !voters[name] {
			say("  %s has left", name)
		}
	}
	n.voters = voters
}
