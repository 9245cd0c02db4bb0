package plan

import (
	"cmp"
	"slices"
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

func (c *cluster) analyze() {
	c.findAuthority()
	c.matchMembers()
	c.findForeign()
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
	c.fault = cmp.Or(c.Spec.Fault, c.versionFault(), c.initialVersionFault(), c.rolledBack(), c.preUpgradeSnapshotFault())
	c.copying = c.specUnusable()
	c.judgeData()
	c.chooseWanted()
	c.chooseSpares()
}

// specUnusable is true while a new Machine must not be made from the spec.
func (c *cluster) specUnusable() bool {
	holdsUpRepair := c.failures().Count > 0 && c.repairAtStake() && c.first(c.copyable) != nil
	return c.fault.IsSet() || c.awaitsSnapshot() || c.lowers() || holdsUpRepair
}

// copyable is a member that a new Machine can be a copy of. A copy of a version that may not join would be deleted
// and made again without end.
func (c *cluster) copyable(s *participant) bool {
	return s.voter() && !s.stray && !s.Altered && c.versionFits(s)
}

// chooseWanted keeps every current voter, and fills up to replicas with the hosts that have come furthest.
func (c *cluster) chooseWanted() {
	var candidates []*participant
	room := c.Spec.Replicas
	for _, s := range c.participants {
		switch {
		case !s.replica():
		case s.Suspended && !s.newcomer(): // one that has yet to join is kept, but joins only as any other would
			s.wanted = true
			room--
		case c.rejoining(s):
			// It is as new to this cluster as the restore, and its time to join runs from there.
			s.wanted, s.Created = true, c.Record.Restore.Since
			room--
		case c.toBeReplaced(s):
		case c.presumedVoter(s):
			s.wanted = !s.expired
			room -= rank(s.wanted)
		case c.mayJoin(s):
			candidates = append(candidates, s)
		}
	}
	slices.SortStableFunc(candidates, func(a, b *participant) int { return c.progress(b) - c.progress(a) })
	for _, s := range candidates[:max(0, min(room, len(candidates)))] {
		s.wanted = true
	}
	if i := slices.IndexFunc(candidates, c.takenForSpread); i >= 0 && room == 0 {
		candidates[i].wanted = true
	}
}

// toBeReplaced is out of date in a way that only a new Machine cures. Only a member that has joined is updated in place.
func (c *cluster) toBeReplaced(s *participant) bool {
	updatable := s.InPlace && s.Ready
	return !s.UpToDate && !updatable && !c.copying
}

// presumedVoter has voted, and is not known to have left.
func (c *cluster) presumedVoter(s *participant) bool { return s.voter() || (s.Ready && !c.departed(s)) }

// givenUp is the host whose failure to join was recorded last.
func (c *cluster) givenUp(s *participant) bool { return s.Name == c.Record.Failure.Machine }

// mayJoin is a Machine that nothing keeps from becoming a voter.
func (c *cluster) mayJoin(s *participant) bool {
	return !c.departed(s) && !c.givenUp(s) && c.versionFits(s) && !c.misplaced(s)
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
	short := standing > 0 && standing < c.floor()
	return c.Record.ClusterID != 0 && short && !c.specProven()
}

// specProven is true once a host has become a voter from the current spec.
func (c *cluster) specProven() bool {
	return c.first(func(s *participant) bool { return s.voter() && s.UpToDate }) != nil
}

// departed is a Machine whose member has provably left.
func (c *cluster) departed(s *participant) bool {
	return c.quorum && s.member == nil && (s.MemberID != 0 || c.leftUnrecorded(s)) && !s.mislabelled()
}

// shortfall is how many more Machines are wanted than there are.
func (c *cluster) shortfall() int {
	return c.Spec.Replicas - c.count(func(s *participant) bool { return s.wanted })
}

// lacksMachine is true for a shortfall that needs no doubtful member: a timer alone replaces nothing.
func (c *cluster) lacksMachine() bool { return c.shortfall() > c.count((*participant).doubtful) }

// atCap is true when no Machine may be made, other than a spare.
func (c *cluster) atCap() bool {
	return c.count(func(s *participant) bool { return s.live() && !s.spare() }) >= c.Spec.Replicas+c.Spec.MaxSurge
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
