package probe

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/panics"
)

const (
	// heartbeat tells only of the loss of a whole cluster: that of one host is reported by its peers.
	heartbeat = 10 * time.Second
	// soleHeartbeat is for a member that has none.
	soleHeartbeat = time.Second
	// wakePause bounds how often one host can cause a pass, and watchPause how often its watch is begun anew.
	wakePause  = 250 * time.Millisecond
	watchPause = 5 * time.Second
)

// Watches hold a connection to the agent of each member, which tells when its member or a peer begins or ceases to
// answer. What they hear is no evidence, and only causes a pass. The zero value has none.
type Watches struct {
	running map[agent.Target]*watch
	// told is set once the end of a watch has asked for the next pass.
	told *atomic.Bool
}

// Wakers ask for a pass.
type Wakers struct {
	// Changed follows an agent's report. Ended follows the end of a watch, which a fault of the manager's own can bring
	// about in every cluster at once.
	Changed, Ended func()
}

type watch struct {
	heartbeat time.Duration
	cancel    context.CancelFunc
	// endedAt is nil while it runs.
	endedAt atomic.Pointer[time.Time]
}

// Follow watches the hosts of today's members, from what they answered in this pass. It is true if all of them are watched.
func (w *Watches) Follow(c *Connections, o *inventory.Objects, r Results, wake Wakers) (complete bool) {
	if w.told == nil {
		w.told = new(atomic.Bool)
	}
	w.told.Store(false)
	members := map[agent.Target]*agent.Status{}
	complete = true
	for _, m := range o.Machines {
		if target := r.Target(o, m); inventory.IsReady(m) {
			members[target], complete = r.Hosts[target].Status, complete && target.Pin != ""
		}
	}
	interval := heartbeat
	if len(members) == 1 {
		interval = soleHeartbeat
	}
	maps.DeleteFunc(w.running, func(target agent.Target, running *watch) bool {
		_, wanted := members[target]
		ended := running.endedAt.Load()
		drop := !wanted || running.heartbeat != interval || (ended != nil && time.Since(*ended) >= watchPause)
		if drop {
			running.cancel()
		}
		return drop
	})
	for target, status := range members {
		if w.running[target] == nil && status != nil && status.Changes != 0 {
			w.begin(c.Dial(target), target, interval, status.Changes, wake)
		}
		complete = complete && w.running[target] != nil && w.running[target].endedAt.Load() == nil
	}
	return complete && len(members) > 0
}

func (w *Watches) begin(connection Agent, target agent.Target, heartbeat time.Duration, seen uint64, wake Wakers) {
	watcher, watchable := connection.(Watcher)
	if !watchable {
		connection.Close()
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	running := &watch{heartbeat: heartbeat, cancel: cancel}
	if w.running == nil {
		w.running = map[agent.Target]*watch{}
	}
	w.running[target] = running
	told := w.told
	report := func(changes uint64) {
		if changes != seen {
			seen = changes
			wake.Changed()
			time.Sleep(wakePause)
		}
	}
	go func() {
		defer connection.Close()
		// The pass that follows finds out why it has ended.
		if caught := panics.Catch(func() { _ = watcher.Watch(ctx, heartbeat, report) }); caught != nil {
			ctrl.Log.Error(nil, "A watch of an agent has panicked", "cause", caught)
		}
		if running.endedAt.Store(new(time.Now())); ctx.Err() == nil && !told.Swap(true) {
			wake.Ended()
		}
	}()
}

// Stop ends them all.
func (w *Watches) Stop() {
	for _, running := range w.running {
		running.cancel()
	}
	w.running = nil
}
