package probe

import (
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// silence is how long a leader must have heard nothing from a member: twenty heartbeats, by default.
const silence = 2 * time.Second

// maxSampleAge is two polls of a cluster at rest.
const maxSampleAge = 20 * time.Second

// peerTraffic turns a leader's byte counts into its word on who is there.
type peerTraffic struct{ older, newer sample }

type sample struct {
	leader  plan.ID
	traffic etcd.Traffic
	at      time.Time
}

// update returns whom the leader has heard since a sample that is at least silence old, or nil if there is none.
// A much older one would not do: it would vouch for a member that died since.
func (t *peerTraffic) update(now sample) map[plan.ID]bool {
	switch age := now.at.Sub(t.newer.at); {
	case now.leader != t.newer.leader || age > maxSampleAge:
		t.older, t.newer = now, now
	case age >= silence:
		t.older, t.newer = t.newer, now
	}
	if now.at.Sub(t.older.at) < silence {
		return nil
	}
	heard := map[plan.ID]bool{now.leader: true}
	for id, bytes := range now.traffic {
		heard[id] = heard[id] || bytes != t.older.traffic[id]
	}
	return heard
}
