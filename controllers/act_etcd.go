package controllers

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// reachLife is how long a host's word counts that it reached a peer. etcd logs every such connection.
const reachLife = 10 * time.Second

// changeEtcd checks once more what the planner relied on, and then changes the membership, the leader or an alarm.
func (p *pass) changeEtcd(ctx context.Context, step plan.Step) error {
	if step.Joiner != "" {
		if err := p.checkReach(ctx, step); err != nil {
			return err
		}
	}
	if err := p.recheckVoters(ctx, step.RequiredVoters); err != nil {
		return err
	}
	via := p.memory.links.member(p.via(step))
	switch step.Action {
	case plan.AddLearner:
		return via.AddLearner(ctx, peerURL(p.recordedAddress(p.machine(step.Machine))))
	case plan.Promote:
		if committed, learner := p.memory.links.chase(ctx, step.Via, clientURL(p.recordedAddress(p.machine(step.Machine)))); learner.Applied < committed {
			return errors.WithMessage(etcd.ErrNotYet, "the learner has fallen behind")
		}
		return via.Promote(ctx, step.Member)
	case plan.Disarm:
		return via.Disarm(ctx, step.Alarm)
	case plan.MoveLeader:
		return via.MoveLeader(ctx, step.Member)
	}
	return via.Remove(ctx, step.Member)
}

// via is the planner's choice until etcd has refused for longer than its five seconds explain. A member can wrongly
// count a working peer as disconnected for ever, so then any other voter is asked, which makes the same checks.
func (p *pass) via(step plan.Step) string {
	other := step.RequiredVoters[rand.IntN(len(step.RequiredVoters))]
	if step.Action == plan.MoveLeader || other.Learner || time.Since(p.memory.progressed) < 6*time.Second {
		return step.Via
	}
	return other.ClientURL
}

// recheckVoters exists because a pass may have waited seconds for a dead host since the others answered.
func (p *pass) recheckVoters(ctx context.Context, voters []plan.Member) error {
	probes := inParallel(voters, func(w plan.Member) etcd.Probe { return p.memory.links.member(w.ClientURL).Probe(ctx) })
	for _, w := range voters {
		probe, before := probes[w], p.facts.members[w.ClientURL]
		switch {
		case probe.MemberID != w.ID || probe.ClusterID != p.record.ClusterID || (probe.Answer != plan.Serving && !w.Learner):
			return errors.WithMessagef(etcd.ErrNotYet, "%s no longer answers", w.Name)
		case !plan.SameMembership(probe.Members, before.Members):
			return errors.WithMessage(etcd.ErrNotYet, "the membership has just changed")
		}
	}
	return nil
}

// checkReach has the joining host connect to its future peers before membership is touched for it.
func (p *pass) checkReach(ctx context.Context, step plan.Step) error {
	link := p.agentOf(p.machine(step.Joiner))
	var hosts []string
	for _, w := range step.RequiredVoters {
		first, _, _ := strings.Cut(w.PeerURL, ",")
		if host := hostOf(first); first == peerURL(host) && time.Since(link.reached[host]) > reachLife {
			hosts = append(hosts, host)
		}
	}
	if len(hosts) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*agentTimeout)
	defer cancel()
	if err := link.Reach(ctx, agent.ReachRequest{Hosts: hosts}); err != nil {
		return errors.WithMessagef(err, "%s cannot reach its peers", step.Joiner)
	}
	for _, host := range hosts {
		link.reached[host] = time.Now()
	}
	return nil
}
