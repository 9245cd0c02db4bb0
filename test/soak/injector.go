package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
)

const (
	tick = 500 * time.Millisecond
	// patience is how long the injector waits for a fault that leaves a quorum, before it takes any.
	patience = 12 * time.Second
)

// errUnfit means that a fault finds nothing to hit just now.
var errUnfit = errors.New("the fault does not fit")

// injector does one thing at a time, so only the provider changes the cluster while it looks.
type injector struct {
	cluster  *lab.Cluster
	managers *managers
	// Each has a stream of its own, so that a fault that does not fit shifts neither the deck nor the changes.
	shuffler, changer, keeper, dice *rand.Rand

	deck   []fault
	active []injury
	// lost names the hosts that never come back.
	lost  sets.Set[string]
	tally tally

	lastFault, nextFault, nextChange, nextUpkeep time.Time
}

// injury is a fault that has been injected.
type injury struct {
	// kind is set only if the fault turned out as another than was drawn.
	kind   string
	target string
	// down are the hosts that are of no use to etcd until heal.
	down []*host.Host
	// heal is nil for a fault that is not undone.
	heal func() error
	ends time.Time
}

func newInjector(cluster *lab.Cluster, pair *managers, seed uint64) *injector {
	stream := func(n uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, n)) }
	return &injector{
		cluster: cluster, managers: pair, shuffler: stream(1), changer: stream(2), dice: stream(3), keeper: stream(4),
		lost: sets.New[string](), tally: tally{faults: map[string]int{}},
	}
}

func between(dice *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(dice.Int64N(int64(most-least)))
}

func pick[T any](dice *rand.Rand, from []T) T { return from[dice.IntN(len(from))] }

func (in *injector) runUntil(ctx context.Context, end time.Time) error {
	in.lastFault = time.Now()
	return errors.WithStack(wait.PollUntilContextCancel(ctx, tick, true, func(ctx context.Context) (bool, error) {
		now := time.Now()
		if now.After(end) {
			return true, nil
		}
		if err := in.managers.checkRunning(); err != nil {
			return false, err
		}
		if err := in.heal(func(i injury) bool { return now.After(i.ends) }); err != nil {
			return false, err
		}
		switch {
		case now.After(in.nextChange):
			return false, in.changeSpec(ctx)
		case now.After(in.nextUpkeep):
			return false, in.causeUpkeep(ctx)
		case now.After(in.nextFault):
			return false, in.inject(ctx)
		}
		return false, nil
	}))
}

// callForSpare loses a voter of a whole cluster, and holds all else back until its repair has taken the spare.
// Later in a stage there is seldom a spare, as each rollout outdates it.
func (in *injector) callForSpare(ctx context.Context) error {
	before, err := in.managers.timesDone(plan.TakeSpare)
	if err != nil {
		return err
	}
	in.deck = slices.Insert(in.deck, 0, fault{lastingPowerLoss, (*injector).loseVoterForGood})
	if err := in.inject(ctx); err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, tick, convergeTimeout, false, func(context.Context) (bool, error) {
		taken, err := in.managers.timesDone(plan.TakeSpare)
		return taken > before, err
	})
	in.nextFault = time.Now()
	in.nextChange, in.nextUpkeep = in.nextFault.Add(10*time.Second), in.nextFault.Add(10*time.Second)
	return errors.WithMessage(err, "waiting for a repair to take the spare")
}

// changeSpec does not wait for the last change to finish.
func (in *injector) changeSpec(ctx context.Context) error {
	in.nextChange = time.Now().Add(between(in.changer, 30*time.Second, 80*time.Second))
	etcd, err := in.cluster.Get(ctx)
	if err != nil {
		return err
	}
	replicas := *etcd.Spec.Replicas
	// Neither kind gets more than one ahead, so that even a short soak has both.
	if in.tally.scalings+in.changer.IntN(2) <= in.tally.rollouts {
		replicas = map[int32]int32{3: 5, 5: 3}[replicas]
		log.Printf("Scaling to %d", replicas)
		in.tally.scalings++
		return in.cluster.Scale(ctx, replicas)
	}
	surge := pick(in.changer, []int32{0, 1, 2, replicas})
	log.Printf("Rolling %d members with maxSurge %d", replicas, surge)
	in.tally.rollouts++
	if err := in.cluster.Update(ctx, func(etcd *etcdv1.EtcdadmCluster) { etcd.Spec.Rollout.MaxSurge = &surge }); err != nil {
		return err
	}
	return in.cluster.SetTemplate(ctx, hostSpec)
}

// draw deals from a shuffled deck, so that even a short soak has most kinds of fault. The deck is topped up before
// it is empty, so that a few faults that never fit cannot end the supply.
func (in *injector) draw() fault {
	if len(in.deck) <= 3 {
		fresh := slices.Clone(faults)
		in.shuffler.Shuffle(len(fresh), func(i, j int) { fresh[i], fresh[j] = fresh[j], fresh[i] })
		in.deck = append(in.deck, fresh...)
	}
	next := in.deck[0]
	in.deck = in.deck[1:]
	return next
}

func (in *injector) inject(ctx context.Context) error {
	s, err := in.survey(ctx)
	if err != nil {
		return err
	}
	f := in.draw()
	done, err := f.inject(in, ctx, s)
	if errors.Is(err, errUnfit) {
		in.deck = append(in.deck, f)
		return nil
	}
	if err != nil {
		return errors.WithMessage(err, f.kind)
	}
	if done.kind == "" {
		done.kind = f.kind
	}
	in.tally.faults[done.kind]++
	if s.changing {
		in.tally.midChange++
	}
	in.lastFault = time.Now()
	in.nextFault = in.lastFault.Add(between(in.dice, 3*time.Second, 9*time.Second))
	if done.heal == nil {
		log.Printf("Fault %d, %s: %s", in.tally.total(), done.kind, done.target)
		return nil
	}
	length := between(in.dice, 2*time.Second, 25*time.Second).Round(time.Second)
	done.ends = in.lastFault.Add(length)
	in.active = append(in.active, done)
	log.Printf("Fault %d, %s: %s, for %s", in.tally.total(), done.kind, done.target, length)
	return nil
}

func (in *injector) heal(due func(injury) bool) error {
	var lasting []injury
	for _, i := range in.active {
		if !due(i) {
			lasting = append(lasting, i)
		} else if err := i.heal(); err != nil {
			return errors.WithMessagef(err, "undoing %s on %s", i.kind, i.target)
		}
	}
	in.active = lasting
	return nil
}

// healAll leaves the hosts that are lost for good to the provider.
func (in *injector) healAll() error { return in.heal(func(injury) bool { return true }) }

// apply does something to a host, and returns errUnfit if that fails because the provider has done away with it.
func (in *injector) apply(ctx context.Context, h *host.Host, do func(*host.Host) error) error {
	err := do(h)
	if err == nil {
		return nil
	}
	machine := &clusterv1.Machine{}
	if missing := in.cluster.Lab.Client.Get(ctx, in.cluster.Key(h.Name()), machine); apierrors.IsNotFound(missing) || !machine.DeletionTimestamp.IsZero() {
		return errUnfit
	}
	return err
}

// scene is the cluster as status shows it. It may lag, so it sets only the pace, and never decides on a lasting loss.
type scene struct {
	hosts []*host.Host
	// spared are the hosts that no fault holds down, and voters those of them that vote.
	spared, voters []*host.Host
	leader         *host.Host
	// tolerance is how many more voters may go down before quorum is lost.
	tolerance int
	// changing is true during scaling, a rollout or a repair.
	changing bool
}

func (in *injector) survey(ctx context.Context) (s scene, err error) {
	etcd, err := in.cluster.Get(ctx)
	if err != nil {
		return s, err
	}
	members, err := in.cluster.EtcdMembers(ctx)
	if err != nil {
		return s, err
	}
	if s.hosts, err = in.cluster.Hosts(ctx); err != nil {
		return s, err
	}
	statuses, voters := map[string]etcdv1.EtcdMemberStatus{}, 0
	for _, member := range members {
		if statuses[member.Name] = member.Status; member.Status.Role == etcdv1.VoterRole {
			voters++
		}
	}
	for _, h := range s.hosts {
		if in.lost.Has(h.Name()) || slices.ContainsFunc(in.active, func(i injury) bool { return slices.Contains(i.down, h) }) {
			continue
		}
		s.spared = append(s.spared, h)
		if statuses[h.Name()].Role == etcdv1.VoterRole {
			s.voters = append(s.voters, h)
		}
		if statuses[h.Name()].Leader {
			s.leader = h
		}
	}
	s.tolerance = len(s.voters) - quorumOf(voters)
	replicas := *etcd.Spec.Replicas
	s.changing = len(members) != int(replicas+etcd.Status.Spares) || voters != int(replicas) || etcd.Status.UpToDateReplicas != replicas
	return s, nil
}

// victim favours the leader, and spares the voters that quorum needs until its patience is over.
func (in *injector) victim(s scene) (*host.Host, error) {
	candidates := s.spared
	if s.tolerance <= 0 && time.Since(in.lastFault) < patience {
		candidates = without(s.spared, s.voters)
	}
	switch {
	case len(candidates) == 0:
		return nil, errUnfit
	case slices.Contains(candidates, s.leader) && in.dice.IntN(4) == 0:
		return s.leader, nil
	}
	return pick(in.dice, candidates), nil
}

// some picks n of the hosts.
func (in *injector) some(hosts []*host.Host, n int) []*host.Host {
	shuffled := slices.Clone(hosts)
	in.dice.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	return shuffled[:n]
}

func without(hosts, others []*host.Host) []*host.Host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h *host.Host) bool { return slices.Contains(others, h) })
}

func names(hosts []*host.Host) string {
	var list []string
	for _, h := range hosts {
		list = append(list, h.Name())
	}
	return strings.Join(list, ", ")
}

type tally struct {
	faults                                         map[string]int
	midChange, scalings, rollouts, chores, inPlace int
}

func (t tally) total() (n int) {
	for _, count := range t.faults {
		n += count
	}
	return n
}

func (t tally) print() {
	fmt.Printf("\n%d scalings, %d rollouts, %d causes for upkeep and %d faults, %d of them while members were being added or removed:\n",
		t.scalings, t.rollouts, t.chores, t.total(), t.midChange)
	kinds := sets.New[string]()
	for _, f := range faults {
		kinds.Insert(f.kind)
	}
	for _, kind := range sets.List(kinds) {
		fmt.Printf("%5d  %s\n", t.faults[kind], kind)
	}
}
