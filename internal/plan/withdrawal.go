package plan

import (
	"fmt"
	"slices"
)

const abandonRemedy = "If that etcd is of no more use, set the annotation etcdcluster.cluster.x-k8s.io/abandon-foreign-voters=true."

// withdraws is true for a deletion that would take votes from an etcd which is to live on. Our members then leave
// through the gate before any host goes.
func (c *cluster) withdraws() bool {
	return c.Teardown == Destroy && !c.AbandonForeign && c.mayHaveForeignVoters() && c.mayHaveOwnMembers()
}

// mayHaveForeignVoters goes by status if the record is lost, as it is at once in a deletion in the foreground.
func (c *cluster) mayHaveForeignVoters() bool {
	switch {
	case c.restoring() && len(c.Record.Restore.Old) > 0:
		return false // a person has declared them off
	case len(c.Record.Foreign) > 0 || c.lostForeignVoters() || c.first((*participant).isForeign) != nil:
		return true
	}
	return c.Record.ClusterID == 0 && c.joins() && (len(c.StraysUnhealthySince) > 0 || len(c.Announced) == 0)
}

func (c *cluster) mayHaveOwnMembers() bool {
	if c.quorum {
		return c.unsettled || c.first(c.ownMember) != nil || c.first((*participant).mislabelled) != nil
	}
	return c.first(func(s *participant) bool { return hasJoined(s) && !s.letGo() }) != nil ||
		slices.ContainsFunc(c.Leftovers, func(l Leftover) bool { return l.Used || l.Unread })
}

func (c *cluster) ownMember(s *participant) bool {
	return s.member != nil && (!s.stray || c.forcedAway(s))
}

func (c *cluster) withdrawalRules() []rule {
	mislabelled := c.first((*participant).mislabelled) != nil
	switch {
	case !c.quorum && !mislabelled:
		return []rule{reportUnableToWithdraw}
	case c.Record.ClusterID == 0:
		return []rule{recoverIdentity}
	case c.unsettled:
		return []rule{awaitAgreement}
	case mislabelled:
		return []rule{reportMislabelled}
	case c.Denied:
		return []rule{reportDenied}
	}
	return []rule{recordForeignVoters, renewCertificates, recordComparison, withdraw}
}

func reportUnableToWithdraw(c *cluster) []Step {
	why := "no member serves the manager a read. Bring the members back."
	if c.Obstacle.IsSet() {
		why = c.Obstacle.Message
	}
	return append(renewCertificates(c), blocked(ReasonDeletionRefused,
		fmt.Sprintf("Our members vote beside foreign voters, so they must leave etcd before their Machines go, and cannot: %s %s", sentence(why), abandonRemedy)))
}

func withdraw(c *cluster) []Step {
	if c.first((*participant).isForeign) == nil {
		return nil // recordForeignVoters says why
	}
	steps := c.removeInTurn(c.all(c.ownMember), func(s *participant) Step {
		step := c.remove(s, "the EtcdadmCluster is being deleted, and the foreign voters stay")
		if s.learner() || s.health == Unhealthy || s.corrupt {
			return step
		}
		return c.checkDataBefore(step)
	})
	for i := range steps {
		if step := &steps[i]; step.Action == Blocked || step.Reason == ReasonProtectingQuorum {
			step.Action, step.Message = Blocked, step.Message+" "+abandonRemedy
		}
	}
	return append(removeCorruptMembers(c), steps...)
}
