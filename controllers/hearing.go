package controllers

import (
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// silence is how long a leader must have heard nothing from a member: twenty heartbeats, by default.
const silence = 2 * time.Second

// hearing turns a leader's byte counts into its word on who is there.
type hearing struct{ older, newer sample }

type sample struct {
	leader  plan.ID
	traffic etcd.Traffic
	at      time.Time
}

// update returns whom the leader has heard since a sample that is at least silence old, or nil if there is none.
// A much older one would not do: it would vouch for a member that died since.
func (h *hearing) update(now sample) map[plan.ID]bool {
	switch age := now.at.Sub(h.newer.at); {
	case now.leader != h.newer.leader || age > 2*restingPoll:
		h.older, h.newer = now, now
	case age >= silence:
		h.older, h.newer = h.newer, now
	}
	if now.at.Sub(h.older.at) < silence {
		return nil
	}
	heard := map[plan.ID]bool{now.leader: true}
	for id, bytes := range now.traffic {
		heard[id] = heard[id] || bytes != h.older.traffic[id]
	}
	return heard
}
