package plan

import (
	"fmt"
	"slices"
	"time"
)

// spreadPause follows a spare that failed to join for the spread. Its failure domain may be cut off from the others.
const spreadPause = 24 * time.Hour

// restoreSpread makes up for a repair that took a spare from another failure domain than the lost member's. The next spare
// joins as one replica too many, and releaseSurplus then picks from the most crowded. If it fails to join, no member leaves.
func restoreSpread(c *cluster) []Step {
	usable := func(s *participant) bool { return slices.Contains(c.Spec.FailureDomains, s.FailureDomain) }
	s := c.first(func(s *participant) bool {
		return s.readySpare() && !s.Suspended && usable(s) && slices.ContainsFunc(c.moreCrowdedThan(s), usable)
	})
	leaving := func(s *participant) bool { return s.member != nil && !s.stray && !s.serving() }
	if s == nil || !c.ready() || !c.calm() || c.atCap() || c.first(leaving) != nil || c.pendingHandover().IsSet() ||
		c.Now.Sub(c.Record.SpreadFailedAt) < spreadPause {
		return nil
	}
	return []Step{on(s, TakeSpare, ReasonTakingSpare, fmt.Sprintf("Taking the spare %s as a replica, to spread the members over the failure domain %s too.", s.Name, s.FailureDomain))}
}

// takenForSpread is a former spare that is to join although no replica is lacking. As in misplaced, the Cluster's status has no say.
func (c *cluster) takenForSpread(s *participant) bool {
	return !s.TakenAt.IsZero() && s.FailureDomain != "" && c.Spec.MaxSurge > 0 && len(c.moreCrowdedThan(s)) > 0
}

// moreCrowdedThan returns the members that may leave, and whose failure domain has at least two more than the newcomer's.
func (c *cluster) moreCrowdedThan(newcomer *participant) []*participant {
	return c.all(func(s *participant) bool { return s.serving() && !s.Suspended && c.crowd(s) >= c.crowd(newcomer)+2 })
}

// crowd counts the serving members in the Machine's failure domain.
func (c *cluster) crowd(s *participant) int {
	return c.count(func(o *participant) bool { return o.serving() && o.FailureDomain == s.FailureDomain })
}
