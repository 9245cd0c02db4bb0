package controllers

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	agentTimeout = 2 * time.Second
	// learnerGrace is how long a new learner is left to start before the leader is asked about it.
	learnerGrace = 5 * time.Second
)

// facts are what the hosts answered in this pass.
type facts struct {
	members    map[string]etcd.Probe
	hosts      map[agent.Target]hostAnswer
	leaderSees map[plan.ID]bool
}

// hostAnswer is an agent's status, or why there is none. The zero value is no answer yet.
type hostAnswer struct {
	status *agent.Status
	err    error
}

// probe asks every agent and every member at once, and then follows up on what the leader says.
func (p *pass) probe(ctx context.Context) facts {
	l := p.memory.links
	if l == nil || p.obstacle().IsSet() {
		return facts{}
	}
	l.prune()
	f := facts{members: map[string]etcd.Probe{}}

	var hosts sync.WaitGroup
	hosts.Go(func() { f.hosts = p.probeHosts(ctx) })
	maps.Copy(f.members, l.probeMembers(ctx, p.memberURLs()))
	if url, leader := f.leader(p.record.ClusterID); url != "" {
		maps.Copy(f.members, l.probeMembers(ctx, p.followUps(f.members, leader)))
		if p.needsConfirmation(f.members, leader) {
			f.leaderSees, _ = l.member(url).ActivePeers(ctx) // nil leaves the silent members unknown
		}
	}
	hosts.Wait()
	return f
}

// memberURLs are where a member may run. The published endpoints find a cluster whose Machines are gone.
func (p *pass) memberURLs() []string {
	var urls []string
	for _, m := range p.machines {
		if address := p.recordedAddress(m); address != "" && (memberIDOf(m) != 0 || isReady(m) || m.Name == p.record.Seed) {
			urls = append(urls, clientURL(address))
		}
	}
	if len(urls) == 0 {
		return slices.Clone(p.record.Endpoints)
	}
	return urls
}

func (f facts) leader(clusterID plan.ID) (string, etcd.Probe) {
	for url, probe := range f.members {
		if probe.Answer == plan.Serving && probe.Leader == probe.MemberID && probe.ClusterID == clusterID {
			return url, probe
		}
	}
	return "", etcd.Probe{}
}

// followUps are the members that only the leader knew of, and the learners, whose progress counts only
// if it was read after the leader's.
func (p *pass) followUps(probes map[string]etcd.Probe, leader etcd.Probe) []string {
	var urls []string
	for url, probe := range probes {
		if probe.Learner && probe.Applied < leader.Committed {
			urls = append(urls, url)
		}
	}
	for _, member := range leader.Members {
		if _, probed := probes[member.ClientURL]; !probed && member.ClientURL != "" && p.machineOf(member.ID) == nil {
			urls = append(urls, member.ClientURL)
		}
	}
	return urls
}

func (p *pass) needsConfirmation(probes map[string]etcd.Probe, leader etcd.Probe) bool {
	answered := map[plan.ID]bool{}
	for _, probe := range probes {
		answered[probe.MemberID] = true
	}
	return slices.ContainsFunc(leader.Members, func(member plan.Member) bool {
		m := p.machineOf(member.ID)
		return !answered[member.ID] && (!member.Learner || m == nil || time.Since(addedAt(m)) > learnerGrace)
	})
}

func (p *pass) machineOf(id plan.ID) *clusterv1.Machine {
	if i := slices.IndexFunc(p.machines, func(m *clusterv1.Machine) bool { return memberIDOf(m) == id }); i >= 0 {
		return p.machines[i]
	}
	return nil
}

func (l *links) probeMembers(ctx context.Context, urls []string) map[string]etcd.Probe {
	slices.Sort(urls)
	return inParallel(slices.Compact(urls), func(url string) etcd.Probe {
		link := l.member(url)
		return link.look(ctx, func(ctx context.Context) (etcd.Probe, bool) {
			probe := link.Probe(ctx)
			return probe, probe.Answer == plan.Serving || probe.Learner
		})
	})
}

func (p *pass) probeHosts(ctx context.Context) map[agent.Target]hostAnswer {
	var targets []agent.Target
	for _, m := range p.machines {
		for _, target := range []agent.Target{p.target(m), p.movedTarget(m)} {
			if target.Address != "" {
				targets = append(targets, target)
			}
		}
	}
	return inParallel(targets, func(target agent.Target) hostAnswer {
		link := p.memory.links.agent(target)
		probe := func(ctx context.Context) (hostAnswer, bool) {
			answer := link.ask(ctx)
			return answer, answer.err == nil
		}
		if target.Pin == "" {
			return link.peek(ctx, probe)
		}
		return link.look(ctx, probe)
	})
}

func (link *agentLink) ask(ctx context.Context) hostAnswer {
	ctx, cancel := context.WithTimeout(ctx, agentTimeout)
	defer cancel()
	status, err := link.Status(ctx)
	if err != nil {
		return hostAnswer{err: err}
	}
	return hostAnswer{status: &status}
}

func inParallel[K comparable, V any](keys []K, work func(K) V) map[K]V {
	values := make([]V, len(keys))
	var all sync.WaitGroup
	for i, key := range keys {
		all.Go(func() { values[i] = work(key) })
	}
	all.Wait()
	results := make(map[K]V, len(keys))
	for i, key := range keys {
		results[key] = values[i]
	}
	return results
}
