package main

import (
	"context"
	"log"
	"path/filepath"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
)

type injection func(*injector, context.Context, scene) (injury, error)

type fault struct {
	kind   string
	inject injection
}

const (
	lastingPowerLoss = "power loss for good"
	briefPowerLoss   = "power loss for a while"
)

// faults is the deck, in which a kind that is listed twice is drawn twice as often.
var faults = []fault{
	{lastingPowerLoss, (*injector).loseForGood},
	{lastingPowerLoss, (*injector).loseForGood},
	{briefPowerLoss, holdDown((*host.Host).PowerOff, (*host.Host).PowerOn)},
	{"reboot", strike((*host.Host).Reboot)},
	{"frozen host", holdDown((*host.Host).Freeze, (*host.Host).Thaw)},
	{"frozen etcd", holdDown(ifRunning("etcd", (*host.Host).FreezeEtcd), (*host.Host).Thaw)},
	{"full disk", holdDown((*host.Host).FillDisk, (*host.Host).FreeDisk)},
	{"killed etcd", strike(kill("etcd"))},
	{"killed agent", strike(kill("etcd-agent"))},
	{"partition of a host from all others", (*injector).isolate},
	{"partition between two voters", (*injector).cutLink},
	{"partition of the managers", (*injector).cutOffManagers},
	{"power loss of a quorum for a while", (*injector).loseQuorum},
	{"deleted Machine", (*injector).deleteMachine},
	{"killed leading manager", (*injector).killManager},
}

// strike is a fault that the host gets over by itself.
func strike(do func(*host.Host) error) injection {
	return func(in *injector, ctx context.Context, s scene) (injury, error) {
		h, err := in.victim(s)
		if err != nil {
			return injury{}, err
		}
		return injury{target: h.Name()}, in.apply(ctx, h, do)
	}
}

// holdDown is a fault that lasts until it is undone.
func holdDown(do, undo func(*host.Host) error) injection {
	return func(in *injector, ctx context.Context, s scene) (injury, error) {
		h, err := in.victim(s)
		if err != nil {
			return injury{}, err
		}
		return in.downUntil(ctx, undo, h), in.apply(ctx, h, do)
	}
}

func (in *injector) downUntil(ctx context.Context, undo func(*host.Host) error, hosts ...*host.Host) injury {
	return injury{target: names(hosts), down: hosts, heal: func() error {
		for _, h := range hosts {
			if err := in.apply(ctx, h, undo); err != nil && !errors.Is(err, errUnfit) {
				return err
			}
		}
		return nil
	}}
}

func kill(program string) func(*host.Host) error {
	return ifRunning(program, func(h *host.Host) error { return h.Kill(program) })
}

// ifRunning makes a fault unfit for a host that is still booting, or whose program is between two starts.
func ifRunning(program string, do func(*host.Host) error) func(*host.Host) error {
	return func(h *host.Host) error {
		if len(h.Processes(program)) == 0 {
			return errUnfit
		}
		err := do(h)
		if err != nil && len(h.Processes(program)) == 0 {
			return errUnfit
		}
		return err
	}
}

// loseForGood cuts the power first and counts afterwards, because until then the provider may rightly remove any
// number of other members. If the cluster cannot be shown to do without the host, the power comes back.
func (in *injector) loseForGood(ctx context.Context, s scene) (injury, error) {
	done, err := holdDown((*host.Host).PowerOff, (*host.Host).PowerOn)(in, ctx, s)
	if err != nil {
		return injury{}, err
	}
	name := done.down[0].Name()
	if err := checkLoss(ctx, in.cluster, in.lost.Clone().Insert(name)); err != nil {
		log.Printf("%s must come back: %v", name, err)
		done.kind = briefPowerLoss
		return done, nil
	}
	in.lost.Insert(name)
	return injury{target: name}, nil
}

func (in *injector) loseVoterForGood(ctx context.Context, s scene) (injury, error) {
	s.spared = s.voters
	return in.loseForGood(ctx, s)
}

func (in *injector) loseQuorum(ctx context.Context, s scene) (injury, error) {
	if s.tolerance < 0 {
		return injury{}, errUnfit
	}
	hosts := in.some(s.voters, s.tolerance+1)
	for _, h := range hosts {
		if err := in.apply(ctx, h, (*host.Host).PowerOff); err != nil && !errors.Is(err, errUnfit) {
			return injury{}, err
		}
	}
	return in.downUntil(ctx, (*host.Host).PowerOn, hosts...), nil
}

func (in *injector) isolate(_ context.Context, s scene) (injury, error) {
	h, err := in.victim(s)
	if err != nil {
		return injury{}, err
	}
	side := []*host.Host{h}
	partition, err := in.cluster.Lab.Hosts.Partition(side, without(s.hosts, side))
	return injury{target: h.Name(), down: side, heal: partition.Heal}, err
}

// cutLink leaves two voters that disagree with a third about who is alive.
func (in *injector) cutLink(_ context.Context, s scene) (injury, error) {
	if len(s.voters) < 2 {
		return injury{}, errUnfit
	}
	ends := in.some(s.voters, 2)
	partition, err := in.cluster.Lab.Hosts.Partition(ends[:1], ends[1:])
	return injury{target: names(ends), heal: partition.Heal}, err
}

func (in *injector) cutOffManagers(_ context.Context, s scene) (injury, error) {
	if len(s.hosts) == 0 {
		return injury{}, errUnfit
	}
	hosts := in.some(s.hosts, 1+in.dice.IntN(len(s.hosts)))
	partition, err := in.cluster.Lab.Hosts.CutOffManager(hosts...)
	return injury{target: "from " + names(hosts), heal: partition.Heal}, err
}

// deleteMachine takes no care, because holding a Machine until its member can leave is the provider's job.
func (in *injector) deleteMachine(ctx context.Context, s scene) (injury, error) {
	if len(s.hosts) == 0 {
		return injury{}, errUnfit
	}
	h := pick(in.dice, s.hosts)
	return injury{target: h.Name()}, in.apply(ctx, h, func(h *host.Host) error {
		machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: in.cluster.Namespace, Name: h.Name()}}
		return errors.WithStack(in.cluster.Lab.Client.Delete(ctx, machine))
	})
}

func (in *injector) killManager(ctx context.Context, _ scene) (injury, error) {
	leader, err := in.managers.killLeader(ctx)
	if err != nil {
		return injury{}, err
	}
	return injury{target: filepath.Base(leader.Log()), heal: func() error { return in.managers.replenish(ctx) }}, nil
}
