package controllers

import (
	"math/rand/v2"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/probe"
)

// A cluster whose agents are all watched is woken by them, so its probes at rest only find what no agent can tell:
// a client port that the manager cannot reach, a new leader, a database that has grown.
const (
	// restingPassesPerSecond is how many such passes a manager spends, until each cluster waits for slowestRound.
	restingPassesPerSecond = 5
	slowestRound           = 5 * time.Minute
	// endedWatchGap spaces the passes that follow lost watches. They make new connections, and too many of those
	// at once would miss their timeouts.
	endedWatchGap = 40 * time.Millisecond
)

// round is the time between two probes of a watched cluster at rest.
func (r *Reconciler) round() time.Duration {
	if r.ProbeInterval > 0 {
		return r.ProbeInterval
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return min(max(time.Duration(len(r.states))*time.Second/restingPassesPerSecond, restingPoll), slowestRound)
}

// watch keeps up the watches of a cluster's agents, and is true if every member has one.
func (r *Reconciler) watch(seen *observation, state *clusterState) bool {
	wake, objects := r.wake.Load(), seen.objects
	if wake == nil || state.connections == nil || !objects.Active() || objects.Fault().IsSet() {
		state.watches.Stop()
		return false
	}
	key := client.ObjectKeyFromObject(objects.Etcd)
	return state.watches.Follow(state.connections, objects, seen.probes, probe.Wakers{
		Changed: func() { (*wake)(key, 0) },
		Ended:   func() { (*wake)(key, r.endedWatches.reserve(endedWatchGap)) },
	})
}

// rest returns how long a watched cluster with nothing to do is left alone. Over a long round its connections
// would cost more memory than making them again costs time.
func (r *Reconciler) rest(state *clusterState, renewBefore time.Duration) time.Duration {
	// No agent tells that a renewal is due.
	round := min(r.round(), max(renewBefore/4, restingPoll))
	if round <= restingPoll {
		return round
	}
	state.connections.Close()
	// A fleet's first passes all come within seconds. Its later ones must not.
	if !state.rested {
		state.rested = true
		return restingPoll + rand.N(round-restingPoll)
	}
	return round
}
