package plan

import (
	"fmt"
	"slices"
	"time"
)

const (
	// comparisonLife is how long a comparison vouches for the members.
	comparisonLife = time.Minute
	// ComparisonInterval is how often the members of a cluster at rest are compared.
	ComparisonInterval = 6 * time.Hour
)

// Comparison is what the voters' key-value stores hashed to at one revision. It may be forgotten at any time.
type Comparison struct {
	At     time.Time
	Hashes map[ID]uint32
	// FailingSince is set while every later try has failed.
	FailingSince time.Time
}

// judgeData finds the voters whose data a majority contradicts. A new member copies the leader, right or wrong,
// so during a rollout only the old ones have a say. A person's remediate-machine annotation takes the say away.
func (c *cluster) judgeData() {
	hashes := c.Comparison.Hashes
	compared := c.all(c.compared)
	c.disputed = slices.ContainsFunc(compared, func(s *seat) bool { return hashes[s.member.ID] != hashes[compared[0].member.ID] })
	if !c.disputed {
		return
	}

	judges := c.all(func(s *seat) bool { return s.voter() && !s.stray && !s.Remediate })
	if old := slices.DeleteFunc(slices.Clone(judges), func(s *seat) bool { return s.UpToDate || s.InPlace }); len(old) > 0 {
		judges = old
	}
	votes := map[uint32]int{}
	for _, s := range judges {
		if slices.Contains(compared, s) {
			votes[hashes[s.member.ID]]++
		}
	}
	for hash, count := range votes {
		for _, s := range compared {
			// A person's word needs no majority, only that nobody who was compared takes the member's side.
			outvoted := (count >= quorumOf(len(judges)) && count > 1) || (s.Remediate && len(votes) == 1)
			s.corrupt = s.corrupt || (outvoted && hashes[s.member.ID] != hash)
		}
	}
}

func (c *cluster) compared(s *seat) bool {
	if !s.voter() || s.stray {
		return false
	}
	_, found := c.Comparison.Hashes[s.member.ID]
	return found
}

func (s *seat) comparable() bool { return s.voter() && s.healthy() && !s.stray && s.probe.Revision > 0 }

func (c *cluster) comparedLately() bool {
	return len(c.Comparison.Hashes) > 0 && c.Now.Sub(c.Comparison.At) < comparisonLife
}

// comparedAsTheyAre is true if the comparison is recent and of exactly today's healthy voters, or if there are not two.
func (c *cluster) comparedAsTheyAre() bool {
	voters := c.all((*seat).comparable)
	return len(voters) < 2 || (c.comparedLately() && len(voters) == len(c.Comparison.Hashes) &&
		!slices.ContainsFunc(voters, func(s *seat) bool { return !c.compared(s) }))
}

func (c *cluster) compare() Step {
	step := Step{Action: CompareHashes, Notice: because(ReasonComparingData, "Comparing the members' data.")}
	for _, s := range c.all((*seat).comparable) {
		step.Witnesses = append(step.Witnesses, s.witness())
	}
	return step
}

// checkDataBeforeJoin returns what must come first, if anything. A joiner would give the leader's data a second vote.
func (c *cluster) checkDataBeforeJoin() []Step {
	_, failing := c.Setbacks[Attempt{Action: CompareHashes}]
	failing = failing && !c.Comparison.FailingSince.IsZero() && c.Now.Sub(c.Comparison.FailingSince) >= comparisonLife
	switch {
	case c.disputed:
		return []Step{c.dispute()}
	case len(c.Record.Endpoints) == 0, c.comparedLately(), c.comparedAsTheyAre():
		return nil
	case failing && c.count((*seat).comparable) < c.Spec.Replicas:
		return nil // a comparison that cannot be had does not hold up a repair
	}
	return []Step{c.compare()}
}

// checkDataBefore puts a comparison before a planned removal, which may take away the last good copy.
func (c *cluster) checkDataBefore(removal Step) Step {
	switch {
	case !removal.Acts():
	case c.disputed:
		return c.dispute()
	case !c.comparedAsTheyAre():
		return c.compare()
	}
	return removal
}

func (c *cluster) dispute() Step {
	var hashes []string
	for _, s := range c.all((*seat).voter) {
		if hash, found := c.Comparison.Hashes[s.member.ID]; found {
			hashes = append(hashes, s.Name+" with "+c.firstWithHash(hash))
		}
	}
	return blocked(ReasonDataDiffers, fmt.Sprintf("The members hold different data, so none joins or leaves as planned. They side as follows: %s. "+
		"Take a snapshot, and set the annotation cluster.x-k8s.io/remediate-machine on the Machines of those that are wrong.", list(hashes)))
}

// firstWithHash names a side of a dispute. The hash itself changes with every write.
func (c *cluster) firstWithHash(hash uint32) string {
	return c.first(func(s *seat) bool { return s.voter() && c.Comparison.Hashes[s.member.ID] == hash }).Name
}

// removeCorruptMembers removes before it replaces: a corrupt member serves wrong answers for as long as it stays.
func removeCorruptMembers(c *cluster) []Step {
	if !c.disputed {
		return nil
	}
	// A comparison without one side would end the dispute, and that side may be the right one.
	absent := c.first(func(s *seat) bool { return c.compared(s) && !s.comparable() && !s.corrupt && !s.Remediate && !s.dead() })
	if absent != nil {
		return []Step{c.dispute()}
	}
	if !c.comparedAsTheyAre() {
		return []Step{c.compare(), c.dispute()}
	}
	var steps []Step
	for _, s := range c.all(func(s *seat) bool { return s.corrupt && s.MemberID != 0 }) {
		if s.Remediate || (!s.Suspended && c.Spec.UnhealthyTimeout > 0) {
			steps = append(steps, c.remove(s, "the others agree on data that differs from its own"))
		}
	}
	if len(steps) == 0 {
		return []Step{c.dispute()}
	}
	return steps
}

func compareNowAndThen(c *cluster) []Step {
	if c.Now.Sub(c.Comparison.At) < ComparisonInterval || !c.calm() || c.count((*seat).comparable) < 2 {
		return nil
	}
	return []Step{c.compare()}
}
