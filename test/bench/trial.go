package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/pkg/errors"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

const (
	trialTimeout = 10 * time.Minute
	timeoutPerMB = 300 * time.Millisecond
	// age is just over the 5 s for which etcd wants its peers connected before it accepts a change.
	age = 6 * time.Second
	// membershipPoll is short because etcd has no watch for its members.
	membershipPoll = 20 * time.Millisecond
)

// trial is one run of one scenario, in a namespace of its own.
type trial struct {
	*bench
	kind    labv1.HostKind
	cluster *lab.Cluster
	// wanted is the EtcdadmCluster that create sends.
	wanted  *etcdv1.EtcdadmCluster
	watcher *watcher
	// readyAt is what ready last returned.
	readyAt time.Time
}

func (b *bench) try(ctx context.Context, s scenario, kind labv1.HostKind) error {
	timeout := trialTimeout
	if s.sized() {
		timeout += time.Duration(b.size/1e6) * timeoutPerMB
	}
	running, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	t := &trial{bench: b, kind: kind}
	if err := t.provision(running, s); err != nil {
		return err
	}
	if err := s.run(t, running); err != nil {
		if ctx.Err() == nil {
			fmt.Fprint(os.Stderr, t.cluster.Dump())
		}
		return err
	}
	if err := t.cluster.Discard(running); err != nil {
		return err
	}
	// The next trial must not share the manager with this cluster's deletion.
	_, err := t.watcher.until(running, "the cluster to be deleted", func(s *state) bool { return s.etcd == nil })
	return err
}

// provision makes all but the EtcdadmCluster, and waits until Cluster API would make Machines.
func (t *trial) provision(ctx context.Context, s scenario) error {
	namespace, err := t.lab.CreateNamespace(ctx, s.name)
	if err != nil {
		return err
	}
	m, err := t.lab.Manifest(lab.ClusterOptions{
		Name: "bench", Namespace: namespace, Replicas: s.replicas,
		Host: labv1.LabMachineSpec{HostKind: t.kind}, FailureDomains: []string{"a", "b", "c"},
	})
	if err != nil {
		return err
	}
	t.wanted = m.Etcd
	t.cluster = &lab.Cluster{Lab: t.lab, Namespace: namespace, Name: m.Cluster.Name, EtcdName: m.Etcd.Name}
	if t.watcher, err = watchNamespace(ctx, t.lab.Client, namespace); err != nil {
		return err
	}
	if err := t.lab.Create(ctx, m.LabCluster, m.Cluster, m.Template); err != nil {
		return err
	}
	_, err = t.watcher.until(ctx, "the Cluster to be provisioned", func(s *state) bool {
		return s.cluster != nil && meta.IsStatusConditionTrue(s.cluster.Status.Conditions, clusterv1.ClusterInfrastructureReadyCondition)
	})
	return err
}

// establish creates the cluster for a scenario that measures something else.
func (t *trial) establish(ctx context.Context) error {
	if err := t.lab.Create(ctx, t.wanted); err != nil {
		return err
	}
	return t.age(ctx)
}

// age keeps what is left of one operation, in the manager and in etcd, out of the time of the next.
func (t *trial) age(ctx context.Context) error {
	if err := t.cluster.WaitSettled(ctx); err != nil {
		return err
	}
	return measure.Sleep(ctx, age)
}

// span is the course of one operation.
type span struct {
	start, end time.Time
	newHosts   []*host.Host
}

// hostsUp is the time from the start until the last new host was up.
func (s span) hostsUp() (last time.Duration) {
	for _, h := range s.newHosts {
		last = max(last, h.UpAt().Sub(s.start))
	}
	return last
}

// time measures from just before begin until done, which returns the moment of the end.
func (t *trial) time(ctx context.Context, begin func() error, done func(context.Context) (time.Time, error)) (s span, err error) {
	s.start = time.Now()
	if err := begin(); err != nil {
		return s, err
	}
	if s.end, err = done(ctx); err != nil {
		return s, err
	}
	hosts, err := t.cluster.Hosts(ctx)
	if err != nil {
		return s, err
	}
	s.newHosts = slices.DeleteFunc(hosts, func(h *host.Host) bool { return h.CreatedAt().Before(s.start) })
	for _, h := range s.newHosts {
		if err := h.WaitUp(ctx); err != nil {
			return s, err
		}
	}
	if t.trace {
		err = t.printTimeline(os.Stdout, s)
	}
	return s, err
}

// ready returns when status said ready for the spec as it is now.
func (t *trial) ready(ctx context.Context) (time.Time, error) {
	etcd, err := t.cluster.Get(ctx)
	if err != nil {
		return time.Time{}, err
	}
	t.readyAt, err = t.watcher.until(ctx, "status.ready", func(s *state) bool {
		return s.etcd != nil && s.etcd.Status.Ready && s.etcd.Status.ObservedGeneration >= etcd.Generation
	})
	return t.readyAt, err
}

// whole returns when status was ready and etcd itself listed no more members than replicas. A ready cluster has
// that many up-to-date voters, so all others have left by then.
func (t *trial) whole(ctx context.Context) (time.Time, error) {
	if _, err := t.ready(ctx); err != nil {
		return time.Time{}, err
	}
	wanted, err := t.cluster.Get(ctx)
	if err != nil {
		return time.Time{}, err
	}
	etcd, err := t.cluster.EtcdClient(ctx)
	if err != nil {
		return time.Time{}, err
	}
	defer func() { _ = etcd.Close() }()
	var members []*etcdserverpb.Member
	err = wait.PollUntilContextCancel(ctx, membershipPoll, true, func(ctx context.Context) (bool, error) {
		// A read that meets a change of leader may hang for seconds, while the next one is answered at once.
		ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		if list, err := etcd.MemberList(ctx); err == nil {
			members = list.Members
		}
		return len(members) == int(*wanted.Spec.Replicas), nil
	})
	return time.Now(), errors.Wrapf(err, "waiting for the old members to leave %v", members)
}
