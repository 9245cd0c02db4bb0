package plan

import (
	"fmt"
	"slices"
	"time"
)

// After a failed join the next Machine waits firstBackoff, and twice as long after each further one.
const (
	firstBackoff = 5 * time.Second
	maxBackoff   = 10 * time.Minute
)

func (f Failure) backoff() time.Duration { return min(firstBackoff<<min(f.Count-1, 10), maxBackoff) }

func (c *cluster) backsOff(f Failure) bool { return f.Count > 0 && c.Now.Before(f.At.Add(f.backoff())) }

func (f Failure) describeBackoff() string {
	return fmt.Sprintf("Pausing for %s before the next Machine, after %d failed to join. The last was %s: %s", f.backoff(), f.Count, f.Machine, f.Cause)
}

// adoptMachines puts right what a restore of the management cluster, or a person, has changed.
func adoptMachines(c *cluster) []Step {
	var steps []Step
	for _, s := range c.participants {
		switch {
		case !s.live():
		case s.Ownership == Stale:
			steps = append(steps, on(s, Adopt, ReasonAdopting, fmt.Sprintf("Adopting %s.", s.Name)))
		case !s.Hooked:
			steps = append(steps, on(s, Hook, ReasonAdopting, fmt.Sprintf("Putting the pre-terminate hook on %s.", s.Name)))
		}
	}
	return steps
}

// createMachines makes the next Machine, within the cap.
func createMachines(c *cluster) []Step {
	if !c.lacksMachine() {
		return nil
	}
	if steps := c.awaitDomains(); steps != nil || c.atCap() {
		return steps
	}
	if c.InfrastructurePending {
		return []Step{wait(ReasonWaitingForInfrastructure, "Waiting for the Cluster's infrastructure to be provisioned.")}
	}
	if f := c.failures(); c.backsOff(f) {
		step := wait(ReasonBackingOff, f.describeBackoff())
		if f.NeedsPerson {
			step.Action = Blocked
		} else if f.Repeated() {
			step.Need = NeedsPerson
		}
		return []Step{step}
	}

	step := c.newMachine(c.failures(), fmt.Sprintf("Creating a Machine: there are %d of the %d that are wanted.", c.Spec.Replicas-c.shortfall(), c.Spec.Replicas))
	if c.copying {
		models := c.all(c.copyable)
		slices.SortStableFunc(models, func(a, b *participant) int { return rank(a.live()) - rank(b.live()) })
		if len(models) == 0 {
			return nil
		}
		step.Like = models[len(models)-1].Name
		step.Message += " It copies " + step.Like + ", as the spec cannot be used."
	} else if i := slices.IndexFunc(c.Leftovers, c.reusable); i >= 0 {
		step.Machine = c.Leftovers[i].Name
	}
	return []Step{step}
}

func (c *cluster) hostsMember(l Leftover) bool { return l.listedIn(c.membership.Members) }

func (l Leftover) listedIn(members []Member) bool {
	return slices.ContainsFunc(members, func(m Member) bool { return m.Name == l.Name })
}

func (c *cluster) reusable(l Leftover) bool {
	return !l.Used && l.Revision == c.Spec.Revision && !c.hostsMember(l) && !c.copying
}

// discardLeftovers removes the pieces of Machines that were never finished, or were forced away.
func discardLeftovers(c *cluster) []Step {
	var steps []Step
	for _, l := range c.Leftovers {
		switch {
		case c.mayYetStartTheCluster(l.Name):
			steps = append(steps, c.abandonSeed())
		case !c.hostsMember(l) && (c.shortfall() <= 0 || !c.reusable(l)):
			steps = append(steps, discard(l))
		}
	}
	return steps
}

func discard(l Leftover) Step {
	return Step{Action: DiscardLeftover, Machine: l.Name, Notice: because(ReasonCleaningUp, fmt.Sprintf("Deleting the pieces of %s, which has no Machine.", l.Name))}
}

// deleteUnneededMachines deletes Machines without a member, and those that a person wants replaced.
// The hook holds the latter until their member can leave.
func deleteUnneededMachines(c *cluster) []Step {
	var steps []Step
	for _, s := range c.participants {
		var why string
		switch {
		case !s.live() || s.Suspended || !s.Hooked:
			continue
		case c.departed(s):
			why = "its member has left etcd"
		case s.Remediate:
			why = "it has the remediate-machine annotation"
		case s.kept:
			continue
		case s.spare():
			why = "it is a spare that is out of date, has failed or is one too many"
		case !s.wanted && (s.newcomer() || c.disposable()):
			why = "it never joined and is no longer to join"
		default:
			continue
		}
		steps = append(steps, on(s, DeleteMachine, ReasonDeletingMachine, fmt.Sprintf("Deleting %s: %s.", s.Name, why)))
	}
	return steps
}

// unhookDepartedHosts lets a host be destroyed only when it provably runs no member.
func unhookDepartedHosts(c *cluster) []Step {
	var steps []Step
	for _, s := range c.participants {
		switch {
		case !s.Deleting || !s.Hooked:
		case c.mayYetStartTheCluster(s.Name):
			steps = append(steps, c.abandonSeed())
		case c.departed(s) || s.newcomer() || c.disposable():
			steps = append(steps, on(s, Unhook, ReasonDeletingMachine, fmt.Sprintf("Letting %s go: it runs no member.", s.Name)))
		}
	}
	return steps
}

func reportSuspended(c *cluster) []Step {
	s := c.first(func(s *participant) bool {
		return s.live() && s.Suspended && (!s.UpToDate || s.Remediate || !s.serving() || c.shortfall() < 0)
	})
	if s == nil {
		return nil
	}
	return []Step{keepSuspended(s)}
}

func keepSuspended(s *participant) Step {
	return awaitPerson(ReasonSuspended, fmt.Sprintf("Keeping %s as it is, because its EtcdMember has spec.suspend. Unset that to go on.", s.Name))
}
