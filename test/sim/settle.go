package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	// quietTime outlasts every timeout and back-off.
	quietTime = 30 * time.Minute
	maxPasses = 1500
)

// pacer polls ever more slowly while nothing new happens, so that a timeout costs few passes.
type pacer struct {
	pause    time.Duration
	last     plan.Attempt
	lastIdle string
}

// run makes one pass, and lets the time go by until the next.
func (p *pacer) run(w *world, longest time.Duration) plan.Step {
	step := w.manager.pass()
	if step.Acts() {
		if step.Attempt() != p.last || step.Machine == "" {
			p.last, p.pause = step.Attempt(), 0
		}
		w.advance(20 * time.Millisecond)
		return step
	}
	if w.transcript != nil && step.Message != p.lastIdle {
		p.lastIdle = step.Message
		w.say(string(step.Action)+":", step.Message)
	}
	p.pause = min(max(1500*time.Millisecond, 3*p.pause), longest)
	if step.Action == plan.Done && len(w.mends) == 0 && p.pause > 2*time.Second {
		p.pause = longest
	}
	w.advance(p.pause)
	return step
}

// settle stops the faults, and requires the cluster to come to rest in a state that the oracle accepts.
// What is dead stays dead. A person follows the remedy of each true Blocked that has one.
func (w *world) settle() plan.Step {
	w.say("the faults stop")
	w.births, w.manager.mishapIn, w.manager.mute = nil, 0, 0
	for i := range w.mends {
		w.mends[i].at = w.now
	}
	w.advance(0)
	for {
		step := w.rest()
		switch {
		case w.oracle.broken != "":
		case w.api.cluster.teardown != plan.NoTeardown:
			w.requireGone(step)
		case step.Action == plan.Done:
			w.requireWhole()
		case step.Action == plan.Wait:
			w.oracle.fail(converge, "it waits for ever: "+step.Message)
		default:
			w.seen["Blocked: "+string(step.Reason)]++
			if w.unblock(step) {
				continue
			}
		}
		return step
	}
}

// rest runs until the manager has written nothing for quietTime.
func (w *world) rest() plan.Step {
	var p pacer
	var step plan.Step
	quietSince := w.now
	for range maxPasses {
		if w.oracle.broken != "" || w.api.cluster.gone {
			return step
		}
		began, writes := w.now, w.manager.writes
		if step = p.run(w, quietTime); step.Acts() || w.manager.writes != writes {
			quietSince = w.now
		} else if began-quietSince >= quietTime {
			return step
		}
	}
	w.oracle.fail(converge, "it never goes quiet: "+step.Message)
	return step
}

// unblock confirms the reason of a Blocked, and reports whether a person could do something about it.
func (w *world) unblock(step plan.Step) bool {
	e, cluster := w.oracle.kept, &w.api.cluster
	confirmed, remedy := false, func() {}
	switch step.Reason {
	case plan.ReasonNoQuorum, plan.ReasonUnreachable, plan.ReasonAlreadyInitialized:
		if !slices.ContainsFunc(w.hosts, w.servesTheManager) && w.hasTraceOfData() {
			return false
		}
	case plan.ReasonAlarm:
		confirmed, remedy = len(e.alarms) > 0, func() { e.alarms = nil }
	case plan.ReasonUnsupportedVersion, plan.ReasonUnsafeUpgrade:
		lowest := w.lowestVersion()
		confirmed, remedy = !mayFollow(lowest, cluster.spec.Version), func() { w.revise(w.template, lowest) }
	case missingTemplate.Reason:
		confirmed, remedy = cluster.spec.Fault.IsSet(), func() { cluster.edit().spec.Fault = plan.Notice{} }
	case plan.ReasonUnhealthy, plan.ReasonLastEndpoint:
		// Clients have acknowledged every list by now, so only a member that may not be repaired can hold one up.
		confirmed = cluster.spec.UnhealthyTimeout == 0 && slices.ContainsFunc(e.members, func(m *member) bool { return !m.works() })
		remedy = func() { cluster.edit().spec.UnhealthyTimeout = unhealthyTimeout }
	case plan.ReasonEndpointsReverted:
		asked := &w.api.controlPlane.asked
		confirmed, remedy = !slices.Equal(*asked, w.api.record.Endpoints), func() { *asked = w.api.record.Endpoints }
	case plan.ReasonStrayMember:
		stray := find(e.members, func(m *member) bool { return m.Learner && w.api.machineOf(m) == nil })
		confirmed, remedy = stray != nil, func() { confirmed = e.remove(e.leader, stray.ID) == nil }
	}
	if confirmed {
		w.say("a person follows the remedy")
		remedy()
		w.react()
	}
	if !confirmed {
		w.oracle.fail(converge, "it is blocked for no true reason: "+step.Message)
	}
	return confirmed
}

// servesTheManager is a voter with quorum, at an address that the manager has any means to know.
func (w *world) servesTheManager(h *host) bool {
	return w.oracle.votes(h) && h.member.works() &&
		(w.api.machineOf(h.member) != nil || slices.Contains(w.api.record.Endpoints, h.address.client))
}

// versions are in order. Only the first is too old to upgrade from, and the last is not supported.
var versions = []string{"3.5.20", "3.5.37", "3.6.18", "3.7.5", "3.8.0"}

func mayFollow(running, next string) bool {
	step := minorOf(next) - minorOf(running)
	return next != versions[len(versions)-1] && (step == 0 || (step == 1 && running != versions[0]))
}

// lowestVersion is of the voters that can be asked or have a Machine. Nobody can know that of any other.
func (w *world) lowestVersion() string {
	lowest := versions[len(versions)-2]
	for _, h := range w.hosts {
		if w.oracle.votes(h) && h.up() {
			lowest = min(lowest, h.version)
		}
	}
	for _, m := range w.api.machines {
		if e := w.oracle.kept; e != nil && e.member(m.MemberID) != nil && !e.member(m.MemberID).Learner {
			lowest = min(lowest, m.config.version)
		}
	}
	return lowest
}

func (w *world) requireGone(step plan.Step) {
	api := w.api
	w.seen["ends deleted"]++
	if !api.cluster.gone || (api.cluster.teardown == plan.Destroy && len(api.machines)+len(api.configs) > 0) {
		w.oracle.fail(converge, "the deletion does not finish: "+step.Message)
	}
}

func (w *world) requireWhole() {
	w.seen["ends whole"]++
	if gap := w.gap(); gap != "" {
		w.oracle.fail(converge, "it claims to be done, but "+gap)
	}
}

// gap is the first way in which the cluster differs from what was asked for.
func (w *world) gap() string {
	api, e := w.api, w.oracle.kept
	if e == nil || api.record.ClusterID != e.id || !api.secret || len(e.alarms) > 0 {
		return "no recorded cluster takes the clients' writes"
	}
	var urls []string
	for _, m := range api.machines {
		h := m.config.host
		switch {
		case m.Deleting && !m.Hooked:
		case m.Deleting || m.Remediate || m.Ownership != plan.Owned || !m.Hooked || !m.Ready || !api.upToDate(m):
			return m.Name + " is not an owned, hooked, ready and up-to-date Machine"
		case !w.oracle.votes(h) || !h.member.works() || h.member.ID != m.MemberID:
			return m.Name + " is not a working voter"
		default:
			urls = append(urls, h.address.client)
		}
	}
	slices.Sort(urls)
	for _, list := range append(w.clients.lists(w), api.record.Endpoints, api.cluster.announced) {
		if list != nil && !slices.Equal(list, urls) {
			return "the list " + listOf(list) + " is not " + listOf(urls)
		}
	}
	switch {
	case len(urls) != api.cluster.spec.Replicas:
		return fmt.Sprintf("there are %d of %d replicas", len(urls), api.cluster.spec.Replicas)
	case slices.ContainsFunc(e.members, func(m *member) bool { return !m.works() }):
		return "a ghost member is left"
	case slices.ContainsFunc(api.configs, func(c *config) bool {
		return api.machine(c.name) == nil && (c.host == nil || c.host.member == nil || c.host.member.removed)
	}):
		return "a config without a Machine or a member is left"
	case api.cluster.ack.Set || len(api.record.Earlier) > 0 || api.record.Failure.Count > 0:
		return "an acknowledgement, an earlier list or a back-off is left"
	}
	return ""
}
