package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// prepareHosts gets every fresh host ready at once. It does not touch membership.
func prepareHosts(c *cluster) []Step {
	var names []string
	for _, s := range c.participants {
		if _, held := c.Backoffs[Attempt{Action: Prepare, Machine: s.Name}]; !held && (s.wanted || s.kept) && s.newcomer() && s.Host.Stage == HostFresh {
			names = append(names, s.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []Step{{Action: Prepare, Machines: names, Notice: because(ReasonPreparingHosts, fmt.Sprintf("Installing the agent and etcd on %s.", list(names)))}}
}

// addLearner admits one prepared host at a time.
func addLearner(c *cluster) []Step {
	joiners := c.all((*participant).joiner)
	if len(joiners) == 0 {
		return nil
	}
	if fault := c.joinFault(); fault.IsSet() {
		return []Step{{Action: Blocked, Notice: fault}}
	}
	if c.downgradeEnabled() {
		return nil // cancelDowngrade says why
	}
	if learner := c.first((*participant).learner); learner != nil {
		if learner.stray && learner.member.Name != "" && learner.health != Unhealthy {
			return []Step{blocked(ReasonStrayMember, fmt.Sprintf("%s cannot join while %s (%s), which has no Machine, is a learner. Promote or remove it with etcdctl.",
				joiners[0].Name, learner.Name, learner.member.Name))}
		}
		return nil
	}

	// If the record is lost, only its Machine tells such a voter from a newcomer, whose host may be destroyed.
	if c.first(func(s *participant) bool { return s.voter() && !s.stray && !hasJoined(s) }) != nil {
		return nil // recordMembers says why
	}

	voters := c.count((*participant).voter)
	absent := c.all(func(s *participant) bool { return s.voter() && !s.healthy() })
	if voters > 1 && voters-len(absent) < quorumOf(voters+1) {
		return nil // etcd would refuse; awaitHealth or a repair deals with the absent
	}
	if steps := c.checkDataBeforeJoin(); steps != nil {
		return steps
	}
	var steps []Step
	for _, s := range joiners {
		if holder := c.holderOfAddress(s); holder != nil {
			steps = append(steps, wait(ReasonWaitingForEtcd, fmt.Sprintf("%s cannot join while %s has its peer URL %s.", s.Name, holder.Name, s.PeerURL)))
			continue
		}
		step := on(s, AddLearner, ReasonJoining, fmt.Sprintf("Adding %s as a learner.", s.Name))
		step.Joiner = s.Name
		if steps = append(steps, c.gate(step, s)); c.mayTry(&steps[len(steps)-1]) {
			break
		}
	}
	return steps
}

// holderOfAddress is the member, if any, whose address a newcomer was given.
func (c *cluster) holderOfAddress(newcomer *participant) *participant {
	return c.first(func(s *participant) bool { return s.member != nil && s.member.PeerURL == newcomer.PeerURL })
}

// recordMembers writes on each Machine what must outlive its member's entry in etcd.
func recordMembers(c *cluster) []Step {
	var steps []Step
	for _, s := range c.participants {
		switch {
		case s.stray || s.member == nil:
		case s.MemberID == 0:
			step := on(s, RecordMember, ReasonJoining, fmt.Sprintf("Recording that %s is member %s.", s.Name, s.member.ID))
			step.Member = s.member.ID
			steps = append(steps, step)
		case s.voter() && !s.Ready:
			steps = append(steps, on(s, LabelReady, ReasonJoined, fmt.Sprintf("%s has joined as a voter.", s.Name)))
		}
	}
	return steps
}

// quickToOpen is the largest database with which a restart takes less time than an idle learner's own wait.
const quickToOpen = 512 << 20

// advanceLearner starts our learner and promotes it once it has caught up.
func advanceLearner(c *cluster) []Step {
	s := c.first(func(s *participant) bool { return s.learner() && s.wanted && s.MemberID != 0 })
	switch {
	case s == nil:
		return nil
	case s.Suspended && c.caughtUp(s) && !c.versionWanted(s):
		return []Step{keepSuspended(s)} // any other would have been evicted
	case c.caughtUp(s):
		step := on(s, Promote, ReasonJoining, fmt.Sprintf("Promoting %s, which has caught up.", s.Name))
		step.Member = s.member.ID
		return []Step{c.gate(step, s)}
	// etcd exits if the membership changed since it was told, so tell it again.
	case s.Host.Stage == HostInstalled || (s.Host.Stage == HostStopped && s.member.Name == ""):
		step := on(s, StartLearner, ReasonJoining, fmt.Sprintf("Starting etcd on %s.", s.Name))
		if s.Host.Stage == HostStopped {
			step.Message += " " + s.verdict.Message
		}
		step.Member, step.Peers = s.member.ID, c.membership.Members
		return []Step{step}
	case s.Host.Idle && s.probe.Answer < Answered && c.size() <= quickToOpen:
		return []Step{on(s, RestartLearner, ReasonJoining, fmt.Sprintf("Restarting the learner %s, which has caught up and idles.", s.Name))}
	}
	return []Step{wait(ReasonWaitingForEtcd, fmt.Sprintf("Waiting for the learner %s to catch up. %s", s.Name, s.verdict.Message))}
}

// caughtUp asks the learner itself. etcd would also promote one that is dead, or a tenth of the log behind.
func (c *cluster) caughtUp(s *participant) bool {
	return s.healthy() && s.member.Name != "" && c.leader != nil && s.probe.Applied >= c.leader.probe.Committed
}

// evictLearner frees the one learner's place. No client lists a learner, and no quorum counts it.
func evictLearner(c *cluster) []Step {
	var steps []Step
	for _, s := range c.all((*participant).learner) {
		switch {
		case !s.stray && !s.wanted && s.MemberID != 0:
			steps = append(steps, c.remove(s, "it is a learner that is no longer to join"))
		case s.stray && s.dead():
			steps = append(steps, c.remove(s, "it is a learner that is down and has no Machine"))
		case s.stray && s.member.Name == "" && s.health == Unhealthy && c.first((*participant).joiner) != nil:
			steps = append(steps, c.remove(s, "it is a learner that never started, has no Machine and is in the way"))
		}
	}
	return steps
}

// giveUpOnHosts records a failed join, which makes the host unwanted and delays the next.
func giveUpOnHosts(c *cluster) []Step {
	s := c.first(func(s *participant) bool { return s.joining() && !s.Suspended && c.failedToJoin(s) })
	if s == nil {
		return nil
	}
	return c.giveUpOn(s)
}

// giveUpOn is nil while the last host that was given up on remains: the record names one at a time.
func (c *cluster) giveUpOn(s *participant) []Step {
	if s.Suspended || c.first(c.givenUpAndToGo) != nil {
		return nil
	}
	record := c.Record
	record.Failure = c.oneMoreFailure(c.failures(), s)
	if c.shortfall() < 0 && c.takenForSpread(s) {
		record.SpreadFailedAt = c.Now
	}
	return []Step{write(record, ReasonJoinFailed, fmt.Sprintf("Giving up on %s, which did not join. %s", s.Name, record.Failure.Cause))}
}

func (c *cluster) oneMoreFailure(earlier Failure, s *participant) Failure {
	f := Failure{Count: earlier.Count + 1, Revision: c.Spec.Revision, Machine: s.Name, At: c.Now, Cause: c.trouble(s), Domains: map[string]int{}}
	f.NeedsPerson = s.Host.Stage == HostInstallFailed
	maps.Copy(f.Domains, c.domainFailures(earlier))
	if s.FailureDomain != "" && s.Host.Stage == HostSilent && !s.learner() {
		f.Domains[s.FailureDomain]++
	}
	return f
}

// givenUpAndToGo is the host that was given up on, until it is deleted. A restore deletes only those that it tries itself.
func (c *cluster) givenUpAndToGo(s *participant) bool {
	return c.givenUp(s) && s.live() && !s.voter() && !s.Suspended && (!c.restoring() || c.mayBecomeSeed(s))
}

// failures are the failed joins that count.
func (c *cluster) failures() Failure { return c.ofThisRevision(c.Record.Failure) }

// ofThisRevision drops the failures of another revision, which say nothing of this one.
func (c *cluster) ofThisRevision(f Failure) Failure {
	if f.Revision != c.Spec.Revision {
		return Failure{}
	}
	return f
}

func (c *cluster) failedToJoin(s *participant) bool {
	timeout, began := c.Spec.JoinTimeout, s.Created
	if s.TakenAt.After(began) {
		began = s.TakenAt
	}
	overdue := func(since time.Time) bool { return timeout > 0 && c.counted(since) >= timeout }
	switch {
	case s.Host.Stage == HostLost, s.Host.Stage == HostInstallFailed && s.UpToDate && c.repairAtStake():
		return true
	case s.learner():
		return s.dead() || (s.MemberID != 0 && overdue(s.AddedAt.Add(2*ReadTime(c.size()))) && !c.caughtUp(s))
	case s.Host.Stage == HostStranger && s.PeerURL != "":
		return !c.Path.unproven() // it may be the proxy that speaks
	case s.Host.Stage == HostFresh || s.Host.Stage == HostInstalled:
		// It may only have waited for its turn, or for the manager.
		return overdue(began) && c.refusal(s) != ""
	case s.Host.Stage == HostInstalling || s.Host.Stage == HostRunning:
		return overdue(began.Add(timeout))
	}
	return overdue(began)
}

// refusal is why the last attempt to bring this host in failed, if the host is to blame.
func (c *cluster) refusal(s *participant) string {
	var detail string
	for attempt, backoff := range c.Backoffs {
		onHost := attempt.Action == Prepare || attempt.Action == StartSeed || attempt.Action == StartRestored || attempt.Action == StartLearner
		if !backoff.Routine && (attempt.Joiner == s.Name || (onHost && attempt.Machine == s.Name)) {
			detail = max(detail, backoff.Detail)
		}
	}
	return detail
}

// trouble names the step at which a joining host stands.
func (c *cluster) trouble(s *participant) string {
	if refusal := c.refusal(s); refusal != "" {
		return sentence(refusal)
	}
	switch {
	case s.learner():
		return s.verdict.Message
	case s.Host.Stage == HostInstalling:
		return "It is installing etcd."
	case s.Host.Stage == HostRunning:
		return sentence("etcd runs, but its probe failed: " + failure(c.Probes[s.ClientURL]))
	}
	return sentence(cmp.Or(s.Host.Detail, "It does not answer"))
}

// awaitHosts reports on one of the hosts that are not ready to join: the one of which most is known.
func awaitHosts(c *cluster) []Step {
	pending := c.all(func(s *participant) bool { return s.wanted && s.newcomer() && !s.joiner() })
	if len(pending) == 0 {
		return nil
	}
	known := func(s *participant) int {
		switch {
		case s.Host.Stage == HostInstallFailed:
			return 2 + rank(c.keepsFailing(s))
		case c.refusal(s) != "":
			return 2
		}
		return rank(s.Host.Explained)
	}
	s := slices.MaxFunc(pending, func(a, b *participant) int { return known(a) - known(b) })
	switch {
	case s.Host.Stage == HostInstallFailed:
		return []Step{c.installFailed(s, fmt.Sprintf("%s cannot install etcd. %s", s.Name, c.trouble(s)))}
	case c.refusal(s) != "":
		return []Step{awaitRecovery(ReasonStepFailed, fmt.Sprintf("%s cannot be prepared. %s", s.Name, c.trouble(s)))}
	}
	message := fmt.Sprintf("Waiting for %s. %s", s.Name, c.trouble(s))
	if f := c.failures(); f.Repeated() {
		return []Step{awaitRecovery(ReasonWaitingForHost, fmt.Sprintf("%s %d hosts before it did not join: check the machine template, and the manager's route to new hosts.", message, f.Count))}
	}
	return []Step{wait(ReasonWaitingForHost, message)}
}

// Repeated is true once bad luck no longer explains the failures.
func (f Failure) Repeated() bool { return f.Count > 1 }

// installPatience is how long the agent's own retries may take to get past a passing fault, such as a server's.
const installPatience = 10 * time.Second

func (c *cluster) keepsFailing(s *participant) bool {
	return !s.Host.FailingSince.IsZero() && c.Now.Sub(s.Host.FailingSince) >= installPatience
}

func (c *cluster) installFailed(s *participant, message string) Step {
	if c.keepsFailing(s) {
		return blocked(ReasonInstallFailed, message)
	}
	return wait(ReasonInstallFailed, message)
}

// forgetFailedJoins ends the back-off once the cluster is whole.
func forgetFailedJoins(c *cluster) []Step {
	if c.Record.Failure.Count == 0 || c.shortfall() > 0 || c.first((*participant).joining) != nil || c.first(c.givenUpAndToGo) != nil {
		return nil
	}
	record := c.Record
	record.Failure = Failure{}
	return []Step{write(record, ReasonCleaningUp, "Ending the back-off: every wanted host has joined.")}
}
