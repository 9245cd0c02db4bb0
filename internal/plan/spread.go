package plan

import (
	"fmt"
	"slices"
)

// restoreSpread makes up for a repair that took a spare from another failure domain than the lost member's. The next spare
// joins as one replica too many, and releaseSurplus then picks from the most crowded. If it fails to join, no member leaves.
func restoreSpread(c *cluster) []Step {
	s := c.first(func(s *participant) bool { return s.readySpare() && !s.Suspended && c.evensSpread(s) })
	leaving := func(s *participant) bool { return s.member != nil && !s.stray && !s.serving() }
	if s == nil || !c.ready() || !c.calm() || c.atCap() || c.first(leaving) != nil || c.pendingHandover().IsSet() {
		return nil
	}
	return []Step{on(s, TakeSpare, ReasonTakingSpare, fmt.Sprintf("Taking the spare %s as a replica, to spread the members over the failure domain %s too.", s.Name, s.FailureDomain))}
}

// takenForSpread is a former spare that is to join although no replica is lacking.
func (c *cluster) takenForSpread(s *participant) bool {
	return !s.TakenAt.IsZero() && c.Spec.MaxSurge > 0 && c.evensSpread(s)
}

// evensSpread is true if a member that may leave is in a failure domain with at least two more than the newcomer's.
func (c *cluster) evensSpread(newcomer *participant) bool {
	placed := func(s *participant) bool { return slices.Contains(c.Spec.FailureDomains, s.FailureDomain) }
	return placed(newcomer) && c.first(func(s *participant) bool {
		return s.serving() && !s.Suspended && placed(s) && c.crowd(s) >= c.crowd(newcomer)+2
	}) != nil
}

// crowd counts the serving members in the Machine's failure domain.
func (c *cluster) crowd(s *participant) int {
	return c.count(func(o *participant) bool { return o.serving() && o.FailureDomain == s.FailureDomain })
}
