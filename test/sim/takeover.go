package sim

import (
	"slices"
	"strings"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// leaveToTakeOver turns a cluster at rest into one that etcdadm-controller left: no record, no agents and none of our marks.
// Its members talk to each other on other addresses than the published ones.
func (w *world) leaveToTakeOver() {
	api := w.api
	for _, m := range api.machines {
		own := m.PeerURL
		m.PeerURL = strings.Replace(own, ":2380", "-public:2380", 1)
		m.OtherPeerURLs = []string{m.PeerURL, own}
		m.MemberID, m.pin, m.Hooked, m.exposed = 0, 0, false, true
		m.config.revision, m.config.takenOver, api.config(m.Name).takenOver = "", true, true
	}
	api.record.set(plan.Record{})
	api.client.foreign, api.cluster.creationComplete, api.ca.own, api.ca.agents.missing = true, true, true, true
	w.takenOver = true
}

// takeOver is part of the first patch.
func (m *manager) takeOver(live *machine, step plan.Step) {
	if c := &live.config; c.takenOver && !live.annotated {
		live.annotated, c.revision, c.template = true, step.Revision, templateOf(step.Revision)
		m.seen["a Machine is taken over"]++
	}
}

// nameAfterHosts gives the members that were taken over other names than their Machines have.
func (w *world) nameAfterHosts(members []plan.Member) []plan.Member {
	members = slices.Clone(members)
	for i := range members {
		if c := w.api.config(members[i].Name); c != nil && c.takenOver {
			members[i].Name = "host-" + c.name
		}
	}
	return members
}

// collectTakenOver is a person who clears up after such a Machine was forced away, because the manager does not.
func (w *world) collectTakenOver() {
	for w.takenOver {
		c := find(w.api.configs, func(c *config) bool {
			unused := c.takenOver && (c.host.member == nil || c.host.member.removed || c.host.power == dead || w.api.cluster.teardown == plan.Destroy)
			return unused && w.api.machine(c.name) == nil
		})
		if c == nil {
			return
		}
		w.destroy(c.host)
		w.api.dropConfig(c.name)
	}
}
