package plan

import (
	"cmp"
	"slices"
)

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
	for i := range members {
		if s := c.first(func(s *participant) bool { return s.member == nil && s.MemberID == members[i].ID }); s != nil {
			s.member, taken[i] = &members[i], true
		}
	}
	for _, belongs := range evidence {
		for i := range members {
			if taken[i] {
				continue
			}
			if s := c.first(func(s *participant) bool {
				return s.member == nil && s.MemberID == 0 && belongs(c, &members[i], &s.Machine)
			}); s != nil {
				s.member, taken[i] = &members[i], true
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

// evidence ties a member to a Machine that names none.
var evidence = []func(*cluster, *Member, *Machine) bool{hasItsName, answersAtItsURL, hasOneOfItsAddresses, runsOnItsHost, wasAddedForIt}

func hasItsName(_ *cluster, member *Member, m *Machine) bool { return member.Name == m.Name }

// answersAtItsURL is for a member that was taken over. It is named after its host, which need not be the Machine's name.
func answersAtItsURL(c *cluster, member *Member, m *Machine) bool {
	return len(m.OtherPeerURLs) > 0 && c.Probes[m.ClientURL].MemberID == member.ID
}

func hasOneOfItsAddresses(_ *cluster, member *Member, m *Machine) bool {
	return slices.Contains(m.OtherPeerURLs, member.PeerURL)
}

func runsOnItsHost(_ *cluster, member *Member, m *Machine) bool {
	return m.Ready && m.Host.Agent && m.Host.Stage == HostRunning && member.PeerURL == m.PeerURL
}

// wasAddedForIt is a nameless learner at a newcomer's peer URL: our own add, whose reply was lost.
func wasAddedForIt(_ *cluster, member *Member, m *Machine) bool {
	return !m.Ready && !m.Deleting && member.Learner && member.Name == "" && member.PeerURL == m.PeerURL
}
