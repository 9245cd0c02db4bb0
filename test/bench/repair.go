package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

const unhealthyTimeout = 10 * time.Second

// loss is the course of one repair.
type loss struct {
	span
	// shown is when status was no longer ready, and expired when the unhealthy timeout was over.
	shown, expired time.Time
	longestGap     time.Duration
}

// follower returns a host whose member does not lead, at a random moment of the manager's round.
func (t *trial) follower(ctx context.Context) (*host.Host, error) {
	if err := measure.Sleep(ctx, rand.N(measure.RestingPoll)); err != nil {
		return nil, err
	}
	members, err := t.cluster.EtcdMembers(ctx)
	if err != nil {
		return nil, err
	}
	for _, member := range members {
		if member.Status.MemberID != "" && !member.Status.Leader {
			return t.cluster.Host(ctx, member.Name)
		}
	}
	return nil, errors.New("no member follows")
}

// loseFollower powers one off under writes, and waits until the cluster is whole. hasten, if set, runs once status shows the fault.
func (t *trial) loseFollower(ctx context.Context, hasten func(victim string) error) (l loss, err error) {
	victim, err := t.follower(ctx)
	if err != nil {
		return l, err
	}
	writers := startWriters(ctx, t.cluster)
	if err = measure.Sleep(ctx, time.Second); err == nil {
		l.span, err = t.time(ctx, victim.PowerOff, func(ctx context.Context) (_ time.Time, err error) {
			if l.shown, err = t.watcher.until(ctx, "status to show the loss", func(s *state) bool { return !s.etcd.Status.Ready }); err != nil {
				return time.Time{}, err
			}
			_, err = t.watcher.until(ctx, "unhealthySince", func(s *state) bool {
				since, found := s.unhealthySince[victim.Name()]
				l.expired = since.Add(unhealthyTimeout)
				return found
			})
			if err == nil && hasten != nil {
				err = hasten(victim.Name())
			}
			if err != nil {
				return time.Time{}, err
			}
			return t.whole(ctx)
		})
	}
	writers.stop()
	l.longestGap = writers.longestGapIn(l.span)
	return l, err
}

func (t *trial) repair(ctx context.Context) error {
	t.wanted.Spec.Remediation.UnhealthyTimeoutSeconds = new(int32(unhealthyTimeout.Seconds()))
	if err := t.establish(ctx); err != nil {
		return err
	}
	l, err := t.loseFollower(ctx, nil)
	if err != nil {
		return err
	}
	if len(l.newHosts) != 1 {
		return errors.Errorf("the cluster is whole with %d new hosts, after it lost one", len(l.newHosts))
	}
	boot := l.newHosts[0].UpAt().Sub(l.newHosts[0].CreatedAt())
	t.results.add(t.kind, figure{name: "repair: power-off until status is not ready", unit: seconds, limit: new(3.0)}, l.shown.Sub(l.start).Seconds())
	t.results.add(t.kind, figure{name: "repair: the new host's boot", unit: seconds}, boot.Seconds())
	t.results.add(t.kind, figure{name: "repair: timeout until whole, less that boot", unit: seconds, limit: new(8.0), note: "etcd imposes no wait here"},
		(l.end.Sub(l.expired) - boot).Seconds())
	t.results.add(t.kind, figure{name: "repair: power-off until whole", unit: seconds, note: fmt.Sprint("with a timeout of ", unhealthyTimeout)},
		l.end.Sub(l.start).Seconds())
	t.results.add(t.kind, figure{name: "repair: longest time between any two commits", unit: seconds, limit: new(gapLimit)}, l.longestGap.Seconds())
	return nil
}

// removeDead deletes the Machine of a follower as soon as it is unhealthy, while reads fill the leader's buffers for it.
func (t *trial) removeDead(ctx context.Context) error {
	if err := t.establish(ctx); err != nil {
		return err
	}
	stopReads, err := t.startReads(ctx)
	if err != nil {
		return err
	}
	defer stopReads()
	l, err := t.loseFollower(ctx, func(victim string) error {
		machines, err := t.cluster.Machines(ctx)
		if err != nil {
			return err
		}
		return t.lab.Client.Delete(ctx, &machines[slices.IndexFunc(machines, func(m clusterv1.Machine) bool { return m.Name == victim })])
	})
	if err == nil {
		t.results.add(t.kind, figure{name: "deleting a dead follower: longest time between any two commits", unit: seconds, limit: new(gapLimit)}, l.longestGap.Seconds())
	}
	return err
}

// startReads makes about 200 linearizable reads a second on the leader, each of which sends every peer a heartbeat.
func (t *trial) startReads(ctx context.Context) (stop func(), err error) {
	members, err := t.cluster.EtcdMembers(ctx)
	if err != nil {
		return nil, err
	}
	leader := slices.IndexFunc(members, func(m etcdv1.EtcdMember) bool { return m.Status.Leader })
	if leader < 0 {
		return nil, errors.New("no member leads")
	}
	etcd, err := t.cluster.EtcdClient(ctx, members[leader].Status.ClientURL)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	go wait.UntilWithContext(ctx, func(ctx context.Context) { _, _ = etcd.Get(ctx, "key") }, 4*time.Millisecond)
	return func() {
		cancel()
		_ = etcd.Close()
	}, nil
}

func (t *trial) spare(ctx context.Context) error {
	if t.checkout == t.release {
		return nil // it has no spares
	}
	t.wanted.Spec.Remediation = etcdv1.Remediation{Spares: 1, UnhealthyTimeoutSeconds: new(int32(unhealthyTimeout.Seconds()))}
	if err := t.establish(ctx); err != nil {
		return err
	}
	l, err := t.loseFollower(ctx, nil)
	if err == nil {
		t.results.add(t.kind, figure{name: "spare: timeout until whole", unit: seconds, limit: new(3.0)}, l.end.Sub(l.expired).Seconds())
		t.results.add(t.kind, figure{name: "spare: longest time between any two commits", unit: seconds, limit: new(gapLimit)}, l.longestGap.Seconds())
	}
	return err
}
