package sim

import (
	"slices"
	"strings"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// inherit turns a cluster at rest into one that etcdadm-controller left: no record, no agents and none of our marks.
// Its members talk to each other on other addresses than the published ones.
func (w *world) inherit() {
	api := w.api
	for _, m := range api.machines {
		own := m.PeerURL
		m.PeerURL = strings.Replace(own, ":2380", "-public:2380", 1)
		m.OtherPeerURLs = []string{m.PeerURL, own}
		m.MemberID, m.pin, m.Hooked, m.exposed = 0, 0, false, true
		m.config.revision, m.config.inherited, api.config(m.Name).inherited = "", true, true
	}
	api.record.set(plan.Record{})
	api.client.foreign, api.cluster.creationComplete, api.ca.own, api.ca.agents.missing = true, true, true, true
	w.inherited = true
}

// takeOver is part of the first patch. It counts the Machine as made from today's spec, less the stable endpoints.
func (m *manager) takeOver(live *machine) {
	if c := &live.config; c.inherited && c.revision == "" {
		c.template = m.api.cluster.template % stableStep
		c.revision = revisionOf(c.template, m.api.cluster.spec.Settings)
		m.seen["a Machine is taken over"]++
	}
}

// nameAfterHosts gives the members that were taken over other names than their Machines have.
func (w *world) nameAfterHosts(members []plan.Member) []plan.Member {
	members = slices.Clone(members)
	for i := range members {
		if c := w.api.config(members[i].Name); c != nil && c.inherited {
			members[i].Name = "host-" + c.name
		}
	}
	return members
}

// collectInherited is a person who clears up after such a Machine was forced away, because the manager does not.
func (w *world) collectInherited() {
	for w.inherited {
		c := find(w.api.configs, func(c *config) bool {
			unused := c.inherited && (c.host.member == nil || c.host.member.removed || c.host.power == dead || w.api.cluster.teardown == plan.Destroy)
			return unused && w.api.machine(c.name) == nil
		})
		if c == nil {
			return
		}
		w.destroy(c.host)
		w.api.dropConfig(c.name)
	}
}
