package controllers

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/panics"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	agentTimeout = 2 * time.Second
	chaseTime    = 250 * time.Millisecond
	// learnerGrace is how long a new learner is left to start before the leader is asked about it.
	learnerGrace = 5 * time.Second
)

// facts are what the hosts answered in this pass.
type facts struct {
	members    map[string]etcd.Probe
	hosts      map[agent.Target]hostAnswer
	leaderSees map[plan.ID]bool
	compacted  int64
	heard      map[string]string
}

// hostAnswer is an agent's status, or why there is none. The zero value is no answer yet.
type hostAnswer struct {
	status *agent.Status
	err    error
}

// promise is positive if the host can be enrolled, and higher if it has proved to be the Machine's.
func (a hostAnswer) promise() int {
	switch {
	case a.status != nil:
		return 2
	case errors.Is(a.err, agent.ErrNotDelivered):
		return 1
	}
	return 0
}

// probe asks every agent and every member at once, and then follows up on what the leader says.
func (p *pass) probe(ctx context.Context) facts {
	l := p.memory.links
	if l == nil || p.obstacle().IsSet() {
		return facts{}
	}
	l.prune()
	p.memory.transfer.collect()
	p.memory.comparer.collect()
	f := facts{members: map[string]etcd.Probe{}}

	var hosts panics.WaitGroup
	defer hosts.Wait() // a panic must not leave it running into the next pass
	hosts.Go(func() { f.hosts = p.probeHosts(ctx) })
	l.probeMembers(ctx, p.memberURLs(), f.members)
	if url, _ := p.serving(f.members); url == "" {
		l.probeMembers(ctx, p.record.Endpoints, f.members) // the members that serve may have lost their Machines
	}
	serving, listing := p.serving(f.members)
	p.checkPermission(ctx, serving)
	p.checkHosting(ctx, serving)
	if len(listing.Alarms) > 0 {
		f.compacted, _ = l.member(serving).Compacted(ctx, listing.Revision) // without it nothing is defragmented on trial
	}
	l.probeMembers(ctx, p.strayURLs(listing), f.members)
	if url, leader := p.serving(f.members); url != "" && leader.Leader == leader.MemberID {
		for learnerURL, probe := range maps.Clone(f.members) {
			if probe.Learner && p.machineOf(probe.MemberID) != nil {
				leader.Committed, f.members[learnerURL] = l.chase(ctx, url, learnerURL)
				f.members[url] = leader
			}
		}
		if p.hasSilentLearner(f.members, leader) {
			_ = l.member(url).Touch(ctx) // the next pass tries again
		}
		if p.needsConfirmation(f.members, leader) {
			// Without an answer the silent members stay unknown.
			if traffic, err := l.member(url).Traffic(ctx); err == nil {
				f.leaderSees = l.hearing.update(sample{leader: leader.MemberID, traffic: traffic, at: time.Now()})
			}
		}
	}
	hosts.Wait()
	f.heard = p.listenForOldHosts(ctx, f.hosts)
	p.postpone(p.tidyLedger(ctx, f.members))
	return f
}

// memberURLs are where a Machine's member may run.
func (p *pass) memberURLs() []string {
	var urls []string
	for _, m := range p.machines {
		if address := p.recordedAddress(m); address != "" && (memberIDOf(m) != 0 || isReady(m) || m.Name == p.record.Seed) {
			urls = append(urls, clientURL(address))
		}
	}
	return urls
}

// serving returns a member of our cluster that served a read: the leader, if that did.
func (p *pass) serving(probes map[string]etcd.Probe) (url string, found etcd.Probe) {
	for candidate, probe := range probes {
		if probe.Answer == plan.Serving && probe.ClusterID == p.record.ClusterID && (url == "" || probe.Leader == probe.MemberID) {
			url, found = candidate, probe
		}
	}
	return url, found
}

func (p *pass) strayURLs(listing etcd.Probe) []string {
	var urls []string
	for _, member := range listing.Members {
		if m := p.machineOf(member.ID); member.ClientURL != "" && (m == nil || p.unsealed(m)) {
			urls = append(urls, member.ClientURL)
		}
	}
	return urls
}

// chase commits a new entry and gives the learner a moment to apply it. Without one, a learner that was cut off from
// an idle cluster would look caught up for ever: it never campaigns, so it never even loses its leader.
func (l *links) chase(ctx context.Context, voterURL, learnerURL string) (committed uint64, learner etcd.Probe) {
	committed = math.MaxUint64
	if voter := l.member(voterURL); voter.Touch(ctx) == nil {
		if probe := voter.Probe(ctx); probe.Answer == plan.Serving {
			committed = probe.Committed
		}
	}
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, chaseTime, true, func(context.Context) (bool, error) {
		learner = l.member(learnerURL).Probe(ctx)
		return learner.Applied >= committed || !learner.Learner, nil
	})
	return committed, learner
}

// hasSilentLearner is true if a learner may be waiting for a raft entry. One that was sent the database counts none of
// that as applied until the next entry comes. More than 5,000 behind by that count, it refuses its own request to start.
func (p *pass) hasSilentLearner(probes map[string]etcd.Probe, leader etcd.Probe) bool {
	answers := map[plan.ID]bool{}
	for _, probe := range probes {
		answers[probe.MemberID] = true
	}
	for _, member := range leader.Members {
		if member.Learner && !answers[member.ID] && p.machineOf(member.ID) != nil {
			return true
		}
	}
	return false
}

func (p *pass) needsConfirmation(probes map[string]etcd.Probe, leader etcd.Probe) bool {
	well := map[plan.ID]bool{}
	for _, probe := range probes {
		well[probe.MemberID] = !probe.Learner || probe.Applied >= leader.Committed
	}
	return slices.ContainsFunc(leader.Members, func(member plan.Member) bool {
		m := p.machineOf(member.ID)
		return !well[member.ID] && (!member.Learner || m == nil || time.Since(addedAt(m)) > learnerGrace)
	})
}

func (p *pass) machineOf(id plan.ID) *clusterv1.Machine {
	if i := slices.IndexFunc(p.machines, func(m *clusterv1.Machine) bool { return memberIDOf(m) == id }); i >= 0 {
		return p.machines[i]
	}
	return nil
}

// probeMembers adds to probes the URLs that it lacks.
func (l *links) probeMembers(ctx context.Context, urls []string, probes map[string]etcd.Probe) {
	urls = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(urls))), func(url string) bool {
		_, done := probes[url]
		return done
	})
	maps.Copy(probes, inParallel(urls, func(url string) etcd.Probe {
		link := l.member(url)
		return link.look(ctx, func(ctx context.Context) (etcd.Probe, bool) {
			probe := link.Probe(ctx)
			return probe, probe.Answer == plan.Serving || probe.Learner
		})
	}))
}

func (p *pass) probeHosts(ctx context.Context) map[agent.Target]hostAnswer {
	var targets []agent.Target
	for _, m := range p.machines {
		for _, target := range append(p.targets(m), p.movedTarget(m)) {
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
		// A host is given up on only after a probe that was waited for.
		m, timeout := p.machine(target.Name), joinTimeout(p.etcd)
		booting := target.Pin == "" && (timeout == 0 || time.Since(m.CreationTimestamp.Time) < timeout-agentTimeout)
		if booting || target == p.movedTarget(m) {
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
	var all panics.WaitGroup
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
