package main

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

const maxVictims = 20

type inTrouble struct {
	unreachable int
	// allShown is the time until status showed that of the last of their hosts.
	allShown time.Duration
	// shown is, for each victim, the time until its Healthy condition was no longer true, and confirmed until it was false.
	shown, confirmed []time.Duration
}

// measureTrouble freezes a tenth of the clusters at once. Once the manager knows of them all, it freezes one follower
// in each of some others, at even steps through one poll, so that some die just after they were probed.
func (b *bench) measureTrouble(ctx context.Context, f fleet) (r inTrouble, err error) {
	var list etcdv1.EtcdMemberList
	if err := b.lab.Client.List(ctx, &list, client.InNamespace(f.namespace)); err != nil {
		return r, errors.WithStack(err)
	}
	changes, err := b.lab.Client.Watch(ctx, &list, client.InNamespace(f.namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	if err != nil {
		return r, errors.WithStack(err)
	}
	defer changes.Stop()

	r.unreachable = len(f.clusters) / 10
	unreported, began := map[string]bool{}, time.Now()
	for _, h := range slices.Concat(f.clusters[:r.unreachable]...) {
		if err := h.Freeze(); err != nil {
			return r, err
		}
		unreported[h.Name()] = true
	}
	victims := followers(f.clusters[r.unreachable:], list.Items)
	next := time.NewTicker(measure.RestingPoll / time.Duration(len(victims)))
	defer next.Stop()

	for unconfirmed := map[string]time.Time{}; len(victims)+len(unconfirmed)+len(unreported) > 0; {
		select {
		case <-next.C:
			if len(victims) > 0 && (r.unreachable == 0 || r.allShown > 0) {
				unconfirmed[victims[0].Name()], unreported[victims[0].Name()] = time.Now(), true
				if err := victims[0].Freeze(); err != nil {
					return r, err
				}
				victims = victims[1:]
			}
		case change := <-changes.ResultChan():
			member, isMember := change.Object.(*etcdv1.EtcdMember)
			if !isMember {
				return r, errors.Errorf("the watch ended before status showed the faults of %v", slices.Concat(slices.Sorted(maps.Keys(unconfirmed)), slices.Sorted(maps.Keys(unreported))))
			}
			if meta.IsStatusConditionTrue(member.Status.Conditions, etcdv1.HealthyCondition) {
				continue
			}
			died, victim := unconfirmed[member.Name]
			if victim && unreported[member.Name] {
				r.shown = append(r.shown, time.Since(died))
			}
			if delete(unreported, member.Name); len(unreported) == 0 && r.unreachable > 0 && r.allShown == 0 {
				r.allShown = time.Since(began)
			}
			if victim && meta.IsStatusConditionFalse(member.Status.Conditions, etcdv1.HealthyCondition) {
				r.confirmed = append(r.confirmed, time.Since(died))
				delete(unconfirmed, member.Name)
			}
		}
	}
	return r, nil
}

// followers picks one from each of up to maxVictims clusters, evenly through the fleet.
func followers(clusters [][]target, members []etcdv1.EtcdMember) []target {
	leads := map[string]bool{}
	for _, member := range members {
		leads[member.Name] = member.Status.Leader
	}
	picked := make([]target, min(maxVictims, len(clusters)))
	for i := range picked {
		hosts := clusters[i*len(clusters)/len(picked)]
		picked[i] = hosts[slices.IndexFunc(hosts, func(h target) bool { return !leads[h.Name()] })]
	}
	return picked
}
