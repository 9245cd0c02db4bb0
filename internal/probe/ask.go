package probe

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/panics"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	// AgentTimeout bounds a question to an agent.
	AgentTimeout = 2 * time.Second
	catchUpTime  = 250 * time.Millisecond
)

// probeMembers adds to probes the URLs that it lacks.
func (c *Connections) probeMembers(ctx context.Context, urls []string, probes map[string]etcd.Probe) {
	urls = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(urls))), func(url string) bool {
		_, done := probes[url]
		return done
	})
	maps.Copy(probes, InParallel(urls, func(url string) etcd.Probe {
		connection := c.sharedMember(url)
		return connection.probe(ctx, func(ctx context.Context) (etcd.Probe, bool) {
			probe := connection.Probe(ctx)
			return probe, probe.Answer == plan.Serving || probe.Learner
		})
	}))
}

// AwaitCatchUp commits a new entry and gives the learner a moment to apply it. Without one, a learner that was cut off from
// an idle cluster would look caught up for ever: it never campaigns, so it never even loses its leader.
func (c *Connections) AwaitCatchUp(ctx context.Context, voterURL, learnerURL string) (committed uint64, learner etcd.Probe) {
	committed = math.MaxUint64
	if voter := c.Member(voterURL); voter.Touch(ctx) == nil {
		if probe := voter.Probe(ctx); probe.Answer == plan.Serving {
			committed = probe.Committed
		}
	}
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, catchUpTime, true, func(context.Context) (bool, error) {
		learner = c.Member(learnerURL).Probe(ctx)
		return learner.Applied >= committed || !learner.Learner, nil
	})
	return committed, learner
}

func (c *Connections) probeHosts(ctx context.Context, o *inventory.Objects) map[agent.Target]HostAnswer {
	var targets []agent.Target
	for _, m := range o.Machines {
		for _, target := range append(o.Targets(m), o.MovedTarget(m)) {
			if target.Address != "" {
				targets = append(targets, target)
			}
		}
	}
	return InParallel(targets, func(target agent.Target) HostAnswer {
		connection := c.Agent(target)
		probe := func(ctx context.Context) (HostAnswer, bool) {
			answer := connection.Ask(ctx)
			answer.outdated = answer.Status != nil && c.hasNewerAgent(answer.Status.Program)
			return answer, answer.Err == nil
		}
		// A host is given up on only after a probe that was waited for.
		m, timeout := o.Machine(target.Name), inventory.JoinTimeout(o.Etcd)
		booting := target.Pin == "" && (timeout == 0 || time.Since(m.CreationTimestamp.Time) < timeout-AgentTimeout)
		if booting || target == o.MovedTarget(m) {
			return connection.probeIfUp(ctx, probe)
		}
		return connection.probe(ctx, probe)
	})
}

func (c *Connections) hasNewerAgent(running agent.ProgramStatus) bool {
	binary, found := c.network.Program(running.Arch)
	return found && binary.SHA256 != running.SHA256 && binary.SHA256 != running.Rejected
}

// Ask gets the agent's status.
func (connection *AgentConnection) Ask(ctx context.Context) HostAnswer {
	ctx, cancel := context.WithTimeout(ctx, AgentTimeout)
	defer cancel()
	status, err := connection.Status(ctx)
	if err != nil {
		return HostAnswer{Err: err}
	}
	if _, restarts := connection.Agent.(LearnerRestarter); !restarts {
		status.Etcd.Idle = false
	}
	return HostAnswer{Status: &status}
}

// InParallel does the work for all keys at the same time.
func InParallel[K comparable, V any](keys []K, work func(K) V) map[K]V {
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
