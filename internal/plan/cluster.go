package plan

import (
	"cmp"
	"slices"
	"time"
)

// cluster is a View with its facts joined up. It is built once for each pass and never changed.
type cluster struct {
	*View
	// participants has one entry for each Machine, oldest first, and then one for each stray member.
	participants []*participant

	// membership is the probe that the membership comes from: the leader's, if it serves.
	membership Probe
	quorum     bool
	// unsettled is true if two members listed different memberships, so one changed during the probes.
	unsettled bool
	// leader is nil unless the leader itself served a read.
	leader *participant

	// lowest is the lowest version that a voter runs, which is the cluster's version.
	lowest version
	// fault says why no Machine may be made from the spec.
	fault Notice
	// copying is true while new Machines copy a running member, and no member counts as out of date.
	copying bool
	// last is the View's Comparison, or the Record's.
	last Comparison
	// disputed is true if the last comparison found that voters hold different data.
	disputed bool
}

// participant is a Machine, a member, or both.
type participant struct {
	Machine
	// stray is a member without a Machine. Its Machine holds only a name to show and its URL.
	stray bool
	// member is nil if etcd does not list one for this Machine, or has no quorum to tell.
	member *Member
	// actual is the member that its host runs, if the Machine names another.
	actual *Member
	// probe is what this very member answered. An answer from another at its URL does not count.
	probe Probe

	health  Health
	verdict Notice
	// since is when the repair timer started, or zero.
	since time.Time
	// expired is true once that timer has run out, even if this pass could not tell the member's health.
	expired bool
	// wanted Machines make up the replicas that the cluster converges on.
	wanted bool
	// corrupt is true if a majority of those that have a say hold other data than this voter.
	corrupt bool
}

func (s *participant) voter() bool   { return s.member != nil && !s.member.Learner }
func (s *participant) learner() bool { return s.member != nil && s.member.Learner }
func (s *participant) healthy() bool { return s.health == Healthy }
func (s *participant) live() bool    { return !s.stray && !s.Deleting }
func (s *participant) replica() bool { return s.live() && s.Ownership != Released }

// serving members are the ones to publish.
func (s *participant) serving() bool { return s.replica() && s.voter() }

// dead needs both the timeout and a failure that was confirmed in this pass.
func (s *participant) dead() bool { return s.expired && s.health == Unhealthy }

// doubtful is a replica whose timer has run out, but whose failure this pass could not confirm.
func (s *participant) doubtful() bool { return s.serving() && s.expired && !s.dead() }

// newcomer has never been a member. A host joins at most once in its life.
func (s *participant) newcomer() bool {
	return !s.stray && s.member == nil && s.MemberID == 0 && !s.Ready
}

// joining is a wanted Machine that is not a voter yet.
func (s *participant) joining() bool { return s.wanted && (s.newcomer() || s.learner()) }

// joiner is a wanted Machine that only lacks its place in the membership.
func (s *participant) joiner() bool { return s.wanted && s.newcomer() && s.Host.Stage == HostInstalled }

func analyze(v *View) *cluster {
	c := &cluster{View: v}
	participants := make([]participant, len(v.Machines))
	c.participants = make([]*participant, len(v.Machines))
	for i := range v.Machines {
		participants[i].Machine = v.Machines[i].Believed()
		c.participants[i] = &participants[i]
	}
	c.findAuthority()
	c.matchMembers()
	c.applySeals()
	c.findMislabelled()
	c.last = c.lastComparison()
	for _, s := range c.participants {
		c.judgeHealth(s)
		if s.voter() && s.healthy() && s.member.ID == c.membership.Leader {
			c.leader = s
		}
	}
	c.lowest = c.lowestVersion()
	c.fault = cmp.Or(c.Spec.Fault, checkVersion(c.Spec.Version, c.lowest), c.initialVersionFault(), c.rolledBack(), c.preUpgradeSnapshotFault())
	c.copying = c.fault.IsSet() || c.awaitsSnapshot() || (c.failures().Count > 0 && c.repairAtStake())
	c.judgeData()
	c.chooseWanted()
	return c
}

// findAuthority takes the membership from a linearizable read, and only from our own cluster.
func (c *cluster) findAuthority() {
	id := c.Record.ClusterID
	if id == 0 {
		id = c.unrecordedClusterID()
	}
	for _, p := range c.Probes {
		if p.Answer != Serving || p.ClusterID != id {
			continue
		}
		if c.quorum && !SameMembership(p.Members, c.membership.Members) {
			c.unsettled = true
		}
		if !c.quorum || compareMembership(p, c.membership) > 0 {
			c.membership, c.quorum = p, true
		}
	}
}

// SameMembership compares members and their roles. Names and URLs change when a member first starts.
func SameMembership(a, b []Member) bool {
	return slices.EqualFunc(a, b, func(a, b Member) bool { return a.ID == b.ID && a.Learner == b.Learner })
}

// compareMembership is a total order, so that the plan does not depend on the order of a map.
func compareMembership(a, b Probe) int {
	return cmp.Or(
		rank(a.Leader == a.MemberID)-rank(b.Leader == b.MemberID),
		cmp.Compare(a.Committed, b.Committed),
		cmp.Compare(a.MemberID, b.MemberID))
}

// matchMembers gives each member to at most one Machine, by the strongest evidence first.
func (c *cluster) matchMembers() {
	members := c.membership.Members
	taken := make([]bool, len(members))
	for _, belongs := range evidence {
		for i := range members {
			for _, s := range c.participants {
				if !taken[i] && s.member == nil && belongs(c, &members[i], &s.Machine) {
					s.member, taken[i] = &members[i], true
				}
			}
		}
	}
	for i := range members {
		if m := &members[i]; !taken[i] {
			c.participants = append(c.participants, &participant{stray: true, member: m, Machine: Machine{
				Name: "member " + m.ID.String(), ClientURL: m.ClientURL, MemberID: m.ID,
				UnhealthySince: c.StraysUnhealthySince[m.ID],
			}})
		}
	}
}

var evidence = []func(*cluster, *Member, *Machine) bool{
	func(_ *cluster, member *Member, m *Machine) bool { return member.ID == m.MemberID },
	func(_ *cluster, member *Member, m *Machine) bool { return m.MemberID == 0 && member.Name == m.Name },
	// A member that was taken over is named after its host, which need not be the Machine's name.
	func(c *cluster, member *Member, m *Machine) bool {
		return m.MemberID == 0 && len(m.OtherPeerURLs) > 0 && c.Probes[m.ClientURL].MemberID == member.ID
	},
	func(_ *cluster, member *Member, m *Machine) bool {
		return m.MemberID == 0 && slices.Contains(m.OtherPeerURLs, member.PeerURL)
	},
	func(_ *cluster, member *Member, m *Machine) bool {
		return m.MemberID == 0 && m.Ready && m.Host.Agent && m.Host.Stage == HostRunning && member.PeerURL == m.PeerURL
	},
	// A nameless learner at a newcomer's peer URL is our own add, whose reply was lost.
	func(_ *cluster, member *Member, m *Machine) bool {
		return m.MemberID == 0 && !m.Ready && !m.Deleting && member.Learner && member.Name == "" && member.PeerURL == m.PeerURL
	},
}

// chooseWanted keeps every current voter, and fills up to replicas with the hosts that have come furthest.
func (c *cluster) chooseWanted() {
	var candidates []*participant
	room := c.Spec.Replicas
	for _, s := range c.participants {
		switch {
		case !s.replica():
		case s.Suspended:
			s.wanted = true
			room--
		case c.rejoining(s):
			// It is as new to this cluster as the restore, and its time to join runs from there.
			s.wanted, s.Created = true, c.Record.Restore.Since
			room--
		case !s.UpToDate && !c.copying && (!s.InPlace || !s.Ready):
		case s.voter() || (s.Ready && !c.departed(s)):
			s.wanted = !s.expired
			room -= rank(s.wanted)
		case !c.departed(s) && s.Name != c.Record.Failure.Machine && c.versionFits(s) && !c.misplaced(s):
			candidates = append(candidates, s)
		}
	}
	slices.SortStableFunc(candidates, func(a, b *participant) int { return c.progress(b) - c.progress(a) })
	for _, s := range candidates[:max(0, min(room, len(candidates)))] {
		s.wanted = true
	}
}

func (c *cluster) progress(s *participant) int {
	return 2*rank(s.learner() || s.Name == c.Record.Seed) + rank(s.Host.Stage == HostInstalled)
}

// floor is how many healthy members a planned change leaves.
func (c *cluster) floor() int { return c.Spec.Replicas - rank(c.Spec.MaxSurge == 0) }

// repairAtStake is true if the cluster is short of members, and no host has yet joined from the current spec.
// A fault that shows only on a host, such as a wrong URL, must then not hold up the repair.
func (c *cluster) repairAtStake() bool {
	standing := c.count(func(s *participant) bool { return s.live() && s.voter() && !s.expired })
	return c.Record.ClusterID != 0 && standing > 0 && standing < c.floor() && c.first(func(s *participant) bool { return s.voter() && s.UpToDate }) == nil
}

// departed is a Machine whose member has provably left.
func (c *cluster) departed(s *participant) bool {
	return c.quorum && s.member == nil && s.MemberID != 0 && !s.mislabelled()
}

// shortfall is how many more Machines are wanted than there are.
func (c *cluster) shortfall() int {
	return c.Spec.Replicas - c.count(func(s *participant) bool { return s.wanted })
}

// lacksMachine is true for a shortfall that needs no doubtful member: a timer alone replaces nothing.
func (c *cluster) lacksMachine() bool { return c.shortfall() > c.count((*participant).doubtful) }

// atCap is true when no Machine may be made.
func (c *cluster) atCap() bool {
	return c.count((*participant).live) >= c.Spec.Replicas+c.Spec.MaxSurge
}

func (c *cluster) count(is func(*participant) bool) int {
	n := 0
	for _, s := range c.participants {
		n += rank(is(s))
	}
	return n
}

func (c *cluster) all(is func(*participant) bool) []*participant {
	var found []*participant
	for _, s := range c.participants {
		if is(s) {
			found = append(found, s)
		}
	}
	return found
}

func (c *cluster) first(is func(*participant) bool) *participant {
	if i := slices.IndexFunc(c.participants, is); i >= 0 {
		return c.participants[i]
	}
	return nil
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}
