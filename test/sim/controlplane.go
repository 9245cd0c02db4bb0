package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

var placeholder = []string{"placeholder"}

// controlPlaneObject is a KubeadmControlPlane with its Machines. Its slices are replaced and never changed.
type controlPlaneObject struct {
	// asked is in its spec, and seen in its controller's cache, which Machines are made from.
	asked, seen  []string
	woken        bool
	rolloutAfter time.Duration
	made         int
	// machines are sorted oldest first.
	machines []apiServer
}

// apiServer keeps what it started with.
type apiServer struct {
	name string
	list []string
	credential
	created time.Duration
}

func (c *controlPlaneObject) lists() [][]string {
	lists := make([][]string, len(c.machines), len(c.machines)+1)
	for i := range c.machines {
		lists[i] = c.machines[i].list
	}
	return lists
}

func (w *world) newAPIServer() apiServer {
	w.api.controlPlane.made++
	return apiServer{name: "cp" + strconv.Itoa(w.api.controlPlane.made), list: w.api.controlPlane.seen, credential: w.api.client.credential, created: w.now}
}

const controlPlaneReplicas = 2

func (c *controlPlaneObject) view() plan.ControlPlane {
	v := plan.ControlPlane{
		Exists: true, Field: "the endpoints", Asked: c.asked, Seen: slices.Equal(c.asked, c.seen), Woken: c.woken,
		Lists: append(c.lists(), c.asked), Machines: len(c.machines),
	}
	for _, s := range c.machines {
		if slices.Equal(s.list, c.asked) {
			v.Moved++
		}
	}
	v.Converged = v.Seen && v.Moved == v.Machines && v.Machines%controlPlaneReplicas == 0
	return v
}

// rollingClients are Cluster API, which replaces one control-plane Machine at a time until all have its list.
type rollingClients struct {
	nextAt time.Duration
	// reverted is true once somebody else has written the endpoints.
	reverted bool
}

func (*rollingClients) lists(w *world) [][]string { return w.api.controlPlane.lists() }

func (*rollingClients) credentials(w *world) (held []credential) {
	for _, s := range w.api.controlPlane.machines {
		held = append(held, s.credential)
	}
	return held
}

func (r *rollingClients) follow(w *world) {
	c := &w.api.controlPlane
	// Secrets are read live, so one can be found while the cache still has the placeholder.
	if w.api.secret && len(c.machines) == 0 && (c.woken || w.dice.oneIn(2)) {
		if slices.Equal(c.seen, placeholder) && !r.reverted {
			w.oracle.fail(keepEndpoints, "the control plane starts with the placeholder")
		}
		c.machines = []apiServer{w.newAPIServer()}
	}
	for w.now >= r.nextAt && !w.handoverStalled && c.roll(w) {
		w.say("the control plane has", listOf(slices.Concat(c.lists()...)))
		r.nextAt += w.dice.upTo(5 * time.Second)
	}
	r.nextAt = max(r.nextAt, w.now)
}

// roll takes one step, and reports whether there was one to take.
// An API server whose certificate has ended cannot be rolled for a new one.
func (c *controlPlaneObject) roll(w *world) bool {
	outdated := slices.IndexFunc(c.machines, func(s apiServer) bool {
		return !slices.Equal(s.list, c.seen) || (s.created < c.rolloutAfter && !s.endedBy(w.now))
	})
	switch {
	case !slices.Equal(c.seen, c.asked):
		c.seen = c.asked
	case len(c.machines) > controlPlaneReplicas:
		c.machines = slices.Delete(slices.Clone(c.machines), max(outdated, 0), max(outdated, 0)+1)
	case len(c.machines) > 0 && (outdated >= 0 || len(c.machines) < controlPlaneReplicas):
		c.machines = append(slices.Clip(c.machines), w.newAPIServer())
	default:
		return false
	}
	return true
}

// revertEndpoints is a tool that writes the placeholder, or the oldest list in use, several times over.
func (w *world) revertEndpoints() string {
	r, automatic := w.clients.(*rollingClients)
	if !automatic {
		return ""
	}
	list := placeholder
	if machines := w.api.controlPlane.machines; len(machines) > 0 && w.dice.oneIn(2) {
		list = machines[0].list
	}
	r.reverted = true
	for i := range 1 + w.dice.below(5) {
		w.mendAfter(time.Duration(i)*3*time.Second, "the wait for a revert", func() { w.api.controlPlane.asked = list })
	}
	return listOf(list)
}
