package sim

import (
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// hashing is a comparison that goes on beside the passes. The manager loses it in a crash.
type hashing struct {
	voters []plan.Member
	began  time.Duration
	endsAt time.Duration
}

func (m *manager) compareHashes(voters []plan.Member) error {
	if m.comparison.Running {
		m.oracle.fail(oneAtATime, "a comparison begins beside another")
	}
	m.hashing = hashing{voters: voters, began: m.now, endsAt: m.now}
	if m.slowHashes {
		m.hashing.endsAt += m.dice.upTo(2 * unhealthyTimeout)
	}
	m.comparison.Running = true
	m.collectComparison()
	return nil
}

func (m *manager) collectComparison() {
	c, voters := &m.comparison, m.hashing.voters
	if !c.Running || m.now < m.hashing.endsAt {
		return
	}
	if c.Running = false; m.hashesFail || !m.allAnswer(voters) {
		c.Failures, c.Error, c.RetryAt = c.Failures+1, errTimeout.Error(), m.time().Add(time.Second<<min(c.Failures, 10))
		m.oracle.failedToCompare()
		return
	}
	hashes := map[plan.ID]uint32{}
	for _, voter := range voters {
		member := m.at(voter.ClientURL).member
		hashes[voter.ID] = uint32(member.cluster.committed)*31 + member.damage
	}
	*c = plan.Comparison{At: m.time(), Hashes: hashes, Took: m.hashing.endsAt - m.hashing.began}
	m.oracle.comparing(voters)
}

func (w *world) slowHashing() string {
	w.slowHashes = true
	return "from now on"
}

func (w *world) failHashing() string {
	w.hashesFail = true
	w.mendAfter(w.dice.upTo(time.Hour), "the failure to hash", func() { w.hashesFail = false })
	return "for a while"
}
