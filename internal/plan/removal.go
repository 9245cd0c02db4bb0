package plan

import (
	"fmt"
	"slices"
	"time"
)

const (
	// callOffer is how long one record covers the calls for a removal, a rollback or an agent's update.
	// A later call is recorded anew.
	callOffer = 30 * time.Second
	// callPatience outlasts that, the step's timeout, and the 100 s for which Linux sends what a closed connection has left.
	callPatience = 4 * time.Minute
)

// Removal is a member that etcd may have been asked to remove. It is recorded before the call, because a call that
// fails can still take effect, and nothing takes it back. Until it is forgotten, no client and no quorum rests on that member.
type Removal struct {
	Member ID
	At     time.Time
}

func (c *cluster) removalOf(s *participant) (Removal, bool) {
	if i := slices.IndexFunc(c.Record.Removals, func(r Removal) bool { return s.member != nil && r.Member == s.member.ID }); i >= 0 {
		return c.Record.Removals[i], true
	}
	return Removal{}, false
}

func (c *cluster) mayYetBeRemoved(s *participant) bool {
	_, found := c.removalOf(s)
	return found
}

// recordRemoval returns the Record to write before the call, or none if the call is covered. The entries of members
// that have left go with this write, so that they cost none of their own.
func (c *cluster) recordRemoval(s *participant) Record {
	if r, found := c.removalOf(s); found && c.Now.Sub(r.At) < callOffer {
		return Record{}
	}
	record := c.Record
	record.Removals = append(c.removalsBut(s), Removal{Member: s.member.ID, At: c.Now})
	return record
}

func (c *cluster) removalsBut(s *participant) []Removal {
	var removals []Removal
	for _, o := range c.participants {
		if r, found := c.removalOf(o); found && o != s {
			removals = append(removals, r)
		}
	}
	return removals
}

// lapsed is true if no call is on its way any more. A voter that does not serve may be frozen with one, unless it is
// the one that leaves.
func (c *cluster) lapsed(r Removal, leaving *participant) bool {
	return c.Now.Sub(r.At) >= callPatience &&
		c.first(func(s *participant) bool { return s != leaving && s.voter() && !s.healthy() }) == nil
}

// neededDespiteRemoval is a voter that may yet be removed, if a client or the quorum would need it once the action
// has taken the subject away.
func (c *cluster) neededDespiteRemoval(action Action, subject *participant) *participant {
	if (action != RemoveMember && !action.interrupts()) || !subject.voter() {
		return nil
	}
	uncertain := c.all(func(s *participant) bool {
		r, found := c.removalOf(s)
		return found && s != subject && s.voter() && s.healthy() && !c.lapsed(r, subject)
	})
	if len(uncertain) == 0 {
		return nil
	}
	stays := func(s *participant) bool { return s != subject && s.voter() && !slices.Contains(uncertain, s) }
	works := func(s *participant) bool { return stays(s) && s.healthy() }
	for _, list := range c.clients() {
		onList := func(s *participant) bool { return slices.Contains(list, s.ClientURL) }
		// Of two that do not serve, a list loses nothing with the first.
		kept := c.first(func(s *participant) bool { return stays(s) && onList(s) && (s.healthy() || !subject.healthy()) }) != nil
		if i := slices.IndexFunc(uncertain, onList); i >= 0 && onList(subject) && !kept {
			return uncertain[i]
		}
	}
	// A quorum loses nothing with a voter that does not serve.
	if subject.healthy() && c.count(works) < quorumOf(c.count(stays)+rank(action.interrupts())) {
		return uncertain[0]
	}
	return nil
}

func awaitRemoval(s *participant) Step {
	return wait(ReasonWaitingForEtcd, fmt.Sprintf("Not relying on %[1]s for %[2]s, and until every voter serves: a call that timed out may yet remove %[1]s.", s.Name, callPatience))
}

// forgetRemovals relies again on a member that has stayed.
func forgetRemovals(c *cluster) []Step {
	var steps []Step
	for _, s := range c.all(c.mayYetBeRemoved) {
		if r, _ := c.removalOf(s); c.lapsed(r, nil) {
			record := c.Record
			record.Removals = c.removalsBut(s)
			steps = append(steps, write(record, ReasonCleaningUp, fmt.Sprintf("Recording that no call may remove %s any more.", s.Name)))
		} else if !c.ready() {
			steps = append(steps, awaitRemoval(s))
		}
	}
	return steps
}
