package main

import (
	"context"
	"slices"
	"time"

	"github.com/pkg/errors"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

func quorumOf(voters int) int { return voters/2 + 1 }

// checkLoss returns nil if the cluster keeps a quorum without the lost hosts, which are off already.
//
// The provider probes before each change, so only one change can rest on a probe from before the loss. The margin
// allows for that one. Any loss of quorum beyond it is the provider's doing.
func checkLoss(ctx context.Context, cluster *lab.Cluster, lost sets.Set[string]) error {
	// etcd is asked last, so a removal shows in one of the two answers.
	removals, err := removalsInFlight(ctx, cluster, lost)
	if err != nil {
		return err
	}
	var members []*etcdserverpb.Member
	// The first tries may meet the election that the loss has caused, or a member that is cut off.
	for range 3 {
		attempt, cancel := context.WithTimeout(ctx, 1500*time.Millisecond)
		members, err = cluster.Members(attempt)
		cancel()
		if err == nil {
			return checkMargin(members, lost, removals)
		}
	}
	return err
}

// removalsInFlight is 1 if the provider has a reason to remove a member that is not lost, and else 0.
func removalsInFlight(ctx context.Context, cluster *lab.Cluster, lost sets.Set[string]) (int, error) {
	machines, err := cluster.Machines(ctx)
	if err != nil {
		return 0, err
	}
	members, err := cluster.EtcdMembers(ctx)
	if err != nil {
		return 0, err
	}
	leaving := func(m clusterv1.Machine) bool {
		_, released := m.Annotations[etcdv1.ReleasedAnnotation]
		return !lost.Has(m.Name) && (released || !m.DeletionTimestamp.IsZero())
	}
	failing := func(m etcdv1.EtcdMember) bool { return !lost.Has(m.Name) && m.Status.UnhealthySince != nil }
	if slices.ContainsFunc(machines, leaving) || slices.ContainsFunc(members, failing) {
		return 1, nil
	}
	return 0, nil
}

// checkMargin assumes the worst: the removals take voters that are not lost, and a lost learner is promoted.
func checkMargin(members []*etcdserverpb.Member, lost sets.Set[string], removals int) error {
	left, gone := -removals, 0
	for _, member := range members {
		switch {
		case lost.Has(member.Name):
			gone++
		case !member.IsLearner:
			left++
		}
	}
	if left < quorumOf(left+gone) {
		return errors.Errorf("only %d of %d voters might be left", left, left+gone)
	}
	return nil
}
