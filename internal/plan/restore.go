package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// maxOutcomes bounds how many restores are remembered after their EtcdRestores are gone.
	maxOutcomes = 100
	// sourcePatience is how long a source that cannot be read may hold up repairs, and may yet take etcd back.
	sourcePatience = 10 * time.Minute
	// restoreRetry is the least time between two tries of a host that failed to restore, once etcd is stopped.
	restoreRetry = time.Minute
)

// While a restore is under way nothing else changes, until the new cluster is recorded.
var restoreRules = []rule{
	adoptMachines,
	reconsiderRestore,
	verifySource,
	fenceOldHosts,
	startRestoredCluster,
	renewSeed,
}

// renewSeed is for a seed whose certificates ended while the manager was off, so that it cannot be seen to serve.
func renewSeed(c *cluster) []Step {
	seed := c.seed()
	if c.Record.Restore.Phase != Starting || seed == nil || seed.Host.Stage != HostRunning {
		return nil
	}
	return slices.DeleteFunc(renewCertificates(c), func(step Step) bool { return step.Machine != seed.Name })
}

func (c *cluster) restoring() bool {
	return c.Record.Restore.Name != "" && c.Record.Restore.Phase != Growing
}

// Outcome returns how the restore of that name ended, if it has.
func (r Record) Outcome(name string) (Outcome, bool) {
	if i := slices.IndexFunc(r.Outcomes, func(o Outcome) bool { return o.Name == name }); i >= 0 {
		return r.Outcomes[i], true
	}
	return Outcome{}, false
}

func (c *cluster) request(name string) *Request {
	if i := slices.IndexFunc(c.Recovery.Requests, func(r Request) bool { return r.Name == name }); i >= 0 {
		return &c.Recovery.Requests[i]
	}
	return nil
}

// nextRequest is the oldest that has been neither begun nor refused, as far as the Record tells.
func (c *cluster) nextRequest() *Request {
	for i, r := range c.Recovery.Requests {
		if _, ended := c.Record.Outcome(r.Name); !ended && r.Name != c.Record.Restore.Name {
			return &c.Recovery.Requests[i]
		}
	}
	return nil
}

// admitRestore decides at once. A request that waited could fire at a time when nobody wants it any more.
func admitRestore(c *cluster) []Step {
	r, record, current := c.nextRequest(), c.Record, c.Record.Restore
	switch {
	case r.Settled:
		record.Outcomes = c.withOutcome(Outcome{Name: r.Name, Failure: "An EtcdRestore of this name has ended before."})
		return []Step{write(record, ReasonCleaningUp, fmt.Sprintf("Recording that the EtcdRestore %s has ended.", r.Name))}
	case r.Begun:
		const why = "The record of it is lost, so it is not known how far it came, and it is not run again. If etcd is stopped, create another."
		record.Outcomes = c.withOutcome(Outcome{Name: r.Name, Failure: why})
		return []Step{write(record, ReasonRestoreFailed, fmt.Sprintf("The EtcdRestore %s has failed. %s", r.Name, why))}
	case c.request(current.Name) != nil && (c.restoring() || (c.quorum && c.first(c.rejoining) != nil)):
		return []Step{c.refuse(r.Name, fmt.Sprintf("The EtcdRestore %s is under way. Let it end, or delete it, and create another.", current.Name))}
	case !c.restoring() && c.disposable():
		return []Step{c.refuse(r.Name, "The cluster has not been started, so there is nothing to restore. To start it from a snapshot, set spec.initialSnapshot.")}
	}
	if c.restoring() {
		record.Outcomes = c.withOutcome(Outcome{Name: current.Name, Failure: fmt.Sprintf("It was deleted, and the EtcdRestore %s took over.", r.Name)})
	}
	if record.ClusterID == 0 && len(record.Endpoints) == 0 {
		record.Endpoints, record.Earlier = c.recoverLists()
	}
	record.Restore = c.freshRestore(r.Name, r.Source)
	record.Restore.Asked = r.Source
	return []Step{write(record, ReasonRestoring, fmt.Sprintf("Beginning the EtcdRestore %s.", r.Name))}
}

// freshRestore starts over under a new token. The hosts that an unfinished one had stopped must be fenced under that too.
func (c *cluster) freshRestore(name string, source Source) Restore {
	restore := Restore{Name: name, Source: source, Asked: c.Record.Restore.Asked, Phase: Verifying, Since: c.Now, Token: c.Token, After: c.highestRevision()}
	restore.OldSize = c.size()
	if c.restoring() {
		restore.Saved = c.Record.Restore.Saved
		for _, old := range c.Record.Restore.Old {
			restore.Old = append(restore.Old, OldHost{Name: old.Name, Infrastructure: old.Infrastructure})
		}
	}
	return restore
}

// highestRevision asks the members too, because the Record knows nothing of a restore by hand.
func (c *cluster) highestRevision() int64 {
	highest := max(c.Record.FirstRevision, c.Record.Restore.After)
	for _, p := range c.Probes {
		highest = max(highest, p.Revision)
	}
	return highest
}

func (c *cluster) withOutcome(o Outcome) []Outcome {
	o.At = c.Now
	outcomes := append(slices.Clone(c.Record.Outcomes), o)
	if i := slices.IndexFunc(outcomes, func(o Outcome) bool { return c.request(o.Name) == nil }); i >= 0 && len(outcomes) > maxOutcomes {
		return slices.Delete(outcomes, i, i+1)
	}
	return outcomes
}

func (c *cluster) refuse(name, why string) Step {
	record := c.Record
	record.Outcomes = c.withOutcome(Outcome{Name: name, Failure: why})
	if record.Restore.Name == name {
		record.Restore = Restore{}
	}
	return write(record, ReasonRestoreFailed, fmt.Sprintf("The EtcdRestore %s has failed, and has stopped nothing: %s", name, why))
}

// giveUp ends the restore if etcd is untouched. Otherwise there is no way back, and only another restore helps.
func (c *cluster) giveUp(why string) []Step {
	r := c.Record.Restore
	if len(r.Old) == 0 {
		return []Step{c.refuse(r.Name, why)}
	}
	return []Step{blocked(ReasonRestoreFailed, fmt.Sprintf("etcd is stopped, and the EtcdRestore %s cannot go on. %s "+
		"Put that right, or delete it and create one with another name and source.", r.Name, why))}
}

// seedFailed starts over under a new token if there is no way back, because an agent tries each token once.
func (c *cluster) seedFailed(seed *participant) []Step {
	record, r := c.Record, c.Record.Restore
	why := sentence(seed.Name + " cannot restore the data: " + seed.Host.Restored.Error)
	if len(r.Old) == 0 || c.Now.Sub(r.Since) < restoreRetry {
		return c.giveUp(why)
	}
	record.Restore = c.freshRestore(r.Name, r.Source)
	return []Step{write(record, ReasonRestoreFailed, fmt.Sprintf("Starting the EtcdRestore %s over. %s", r.Name, why))}
}

func (c *cluster) seed() *participant {
	return c.first(func(s *participant) bool { return s.Name == c.Record.Restore.Seed && s.live() })
}

// reconsiderRestore lets a person cancel a restore that has stopped nothing, or take its seed away.
func reconsiderRestore(c *cluster) []Step {
	record, r := c.Record, c.Record.Restore
	switch {
	case len(r.Old) == 0 && c.request(r.Name) == nil:
		return []Step{c.refuse(r.Name, "It was deleted.")}
	case len(r.Old) == 0 && c.request(r.Name).Source != r.Asked:
		return []Step{c.refuse(r.Name, "It was replaced by one with another source. Create that under another name.")}
	case r.Seed != "" && c.seed() == nil:
		record.Restore = c.freshRestore(r.Name, r.Source)
		return []Step{write(record, ReasonRestoring, fmt.Sprintf("Starting the EtcdRestore %s over, as the Machine %s is deleted.", r.Name, r.Seed))}
	}
	return nil
}

// verifySource stops nothing until the source has proved to be good.
func verifySource(c *cluster) []Step {
	r, transfer := c.Record.Restore, c.Recovery.Transfer
	switch {
	case r.Phase != Verifying:
		return nil
	case c.Record.ClusterID == 0 && c.quorum:
		return recoverIdentity(c)
	case c.Hosting == SelfHosted:
		return c.giveUp("The manager's own API server runs on this etcd, so the manager could not start it again. Follow the offline procedure in docs/restore.md.")
	case c.Denied && c.quorum && len(r.Old) == 0:
		return c.giveUp(denial.Message)
	case c.Denied && c.quorum:
		return reportDenied(c)
	case c.Hosting == HostingUnknown && c.quorum:
		return []Step{wait(ReasonRestoring, "Waiting to learn whether the manager's own API server runs on this etcd.")}
	case transfer.Final, transfer.Error != "" && len(r.Old) == 0 && c.sourceOverdue():
		return c.giveUp(sentence(transfer.Error))
	case transfer.Error != "":
		return []Step{wait(ReasonStepFailed, "The source cannot be read, and is tried again: "+sentence(transfer.Error))}
	case r.Source.Survivor:
		return c.verifySurvivors()
	case r.Source.Version == "":
		return []Step{{Action: FindSnapshot, Record: c.Record, Notice: because(ReasonRestoring, "Looking for the snapshot in storage.")}}
	case r.Seed == "":
		return c.chooseSeed()
	}

	seed := c.seed()
	switch {
	case seed == nil:
		return nil
	case seed.Host.Restored.For == r.Token && seed.Host.Restored.Error != "":
		return c.seedFailed(seed)
	case seed.Host.Restored.For == r.Token && seed.Host.Restored.Done:
		return []Step{c.beginFencing(func(record Record) Step {
			return write(record, ReasonFencing, fmt.Sprintf("The snapshot %s is ready on %s. Stopping the old cluster.", r.Source.Name, seed.Name))
		})}
	case !seed.Host.Agent && !transfer.Running && c.first(c.canSeed) != nil:
		return c.chooseSeed()
	}
	return []Step{c.sendSnapshot(seed, r.Token)}
}

// sourceOverdue leaves a large snapshot the time to arrive in pieces.
func (c *cluster) sourceOverdue() bool {
	r := c.Record.Restore
	return c.Now.Sub(c.Recovery.Transfer.FailingSince) >= sourcePatience && c.Now.Sub(r.Since) >= sourcePatience+5*ReadTime(r.Source.Size)
}

func (c *cluster) sendSnapshot(seed *participant, token string) Step {
	sending := fmt.Sprintf("Sending the snapshot to %s, which restores it.", seed.Name)
	switch {
	case !seed.Host.Agent:
		return awaitSeed(seed)
	case c.Recovery.Transfer.Error != "":
		return wait(ReasonStepFailed, "The source cannot be read, and is tried again: "+sentence(c.Recovery.Transfer.Error))
	case c.Recovery.Transfer.Running || (seed.Host.Restored.For == token && seed.Host.Restored.Error == ""):
		return wait(ReasonRestoring, sending)
	}
	step := on(seed, SendSnapshot, ReasonRestoring, sending)
	step.Token = token
	return step
}

func awaitSeed(seed *participant) Step {
	return wait(ReasonRestoring, fmt.Sprintf("Waiting for %s, which is to start the restored cluster. %s To use another host, delete its Machine.",
		seed.Name, sentence(cmp.Or(seed.Host.Detail, "It does not serve yet"))))
}

func (c *cluster) verifySurvivors() []Step {
	if c.quorum {
		return c.giveUp("etcd has quorum, so it repairs itself, and a Survivor could only lose writes. To go back in time, restore a snapshot.")
	}
	var names []string
	for _, s := range c.all(func(s *participant) bool { return s.live() && s.Host.Agent && c.mayHoldData(s) }) {
		if tooOldToRestore(s.Version) {
			return c.giveUp(fmt.Sprintf("%s has etcd %s, and only %s or later can restore safely. Raise spec.etcdadmConfigSpec.cloudInitConfig.version, and restore a snapshot.",
				s.Name, s.Version, firstRestoring))
		}
		names = append(names, s.Name)
	}
	if len(names) == 0 {
		return c.giveUp("No member that still has its data has an agent that answers. Bring one back, or restore the Latest snapshot.")
	}
	return []Step{c.beginFencing(func(record Record) Step {
		return Step{Action: Rehearse, Machines: names, Record: record, Notice: because(ReasonFencing, fmt.Sprintf("Checking that %s could be restored from, and then stopping the old cluster.", list(names)))}
	})}
}

func (c *cluster) mayHoldData(s *participant) bool {
	return (s.Ready || c.wasOld(s) || s.Name == c.Record.Seed) && (s.Host.Stage == HostRunning || s.Host.Stage == HostStopped)
}

// canSeed is a host with an etcd that can open the snapshot.
func (c *cluster) canSeed(s *participant) bool {
	return s.live() && s.Host.Agent && s.Host.Stage >= HostInstalled && c.opens(s.Version) && !tooOldToRestore(s.Version) && !c.aheadOfRestore(s)
}

// aheadOfRestore is a host that would take the restored cluster past the version that the spec asks for.
func (c *cluster) aheadOfRestore(s *participant) bool {
	wanted := c.Spec.Version
	return c.opens(wanted) && !tooOldToRestore(wanted) && parseVersion(s.Version).minor > parseVersion(wanted).minor
}

func (c *cluster) opens(version string) bool {
	return Opens(version, c.Record.Restore.Source.Version)
}

// chooseSeed prefers the oldest etcd, which all the others can join, and then a host that clients list.
func (c *cluster) chooseSeed() []Step {
	if hosts := c.all(c.canSeed); len(hosts) > 0 {
		record := c.Record
		record.Restore.Seed = slices.MinFunc(hosts, func(a, b *participant) int {
			return cmp.Or(parseVersion(a.Version).minor-parseVersion(b.Version).minor, rank(c.published(b))-rank(c.published(a)), rank(b.healthy())-rank(a.healthy()))
		}).Name
		return []Step{write(record, ReasonRestoring, fmt.Sprintf("Choosing %s to restore the snapshot %s.", record.Restore.Seed, record.Restore.Source.Name))}
	}
	if source := c.Record.Restore.Source; !c.opens(c.Spec.Version) {
		return c.giveUp(fmt.Sprintf("The snapshot %s is from etcd %s, which %s cannot open. Raise spec.etcdadmConfigSpec.cloudInitConfig.version, or choose an older snapshot.",
			source.Name, source.Version, c.Spec.Version))
	}
	if tooOldToRestore(c.Spec.Version) {
		return c.giveUp(fmt.Sprintf("etcd %s cannot restore a snapshot safely. Set spec.etcdadmConfigSpec.cloudInitConfig.version to %s or later.", c.Spec.Version, firstRestoring))
	}
	return c.makeSeed()
}

// makeSeed is for when no host is left that has a fitting etcd.
func (c *cluster) makeSeed() []Step {
	var steps []Step
	for _, s := range c.all(func(s *participant) bool { return s.newcomer() && !c.wasOld(s) && s.Name != c.Record.Seed }) {
		switch {
		case s.Deleting || !s.UpToDate || c.misplaced(s):
			steps = append(steps, destroy(s, ReasonRestoring, "it did not get ready to restore")...)
		case c.failedToJoin(s):
			steps = slices.Concat(steps, c.giveUpOn(s), destroy(s, ReasonRestoring, "it did not get ready to restore"))
		case s.Host.Stage == HostFresh:
			return []Step{{Action: Prepare, Machine: s.Name, Machines: []string{s.Name}, Notice: because(ReasonPreparingHosts, fmt.Sprintf("Installing the agent and etcd on %s.", s.Name))}}
		default:
			message := fmt.Sprintf("Waiting for %s, to restore the snapshot on it. %s", s.Name, c.trouble(s))
			if s.Host.Stage == HostInstallFailed {
				return []Step{c.installFailed(s, message)}
			}
			return []Step{wait(ReasonWaitingForHost, message)}
		}
	}
	switch off := c.first(func(s *participant) bool { return s.live() && c.poweredOff(s.Name) }); {
	case c.Spec.Fault.IsSet():
		return append(steps, Step{Action: Blocked, Notice: c.Spec.Fault})
	case checkVersion(c.Spec.Version, version{}).IsSet():
		return append(steps, Step{Action: Blocked, Notice: checkVersion(c.Spec.Version, version{})})
	case c.awaitDomains() != nil:
		return append(steps, c.awaitDomains()...)
	case c.atCap() && off != nil:
		return append(steps, destroy(off, ReasonRestoring, "it is powered off, and must make room")...)
	case c.atCap():
		return append(steps, blocked(ReasonRestoring, "No host with a fitting etcd is left to restore on, and there is no room for another Machine. "+
			"Raise spec.rollout.maxSurge, or name a Machine in the EtcdRestore's spec.fencing.poweredOff."))
	}
	if s := c.first(func(s *participant) bool { return s.Deleting && s.Hooked && c.poweredOff(s.Name) }); s != nil {
		steps = append(steps, destroy(s, ReasonRestoring, "it is powered off")...)
	}
	step := c.newMachine("Creating a Machine to restore the snapshot on.")
	if i := slices.IndexFunc(c.Leftovers, c.unfinishedSeed); i >= 0 {
		step.Machine = c.Leftovers[i].Name
	}
	return append(steps, step)
}

// unfinishedSeed is what a crash left of makeSeed's Machine.
func (c *cluster) unfinishedSeed(l Leftover) bool {
	return !l.Used && l.Revision == c.Spec.Revision && !slices.Contains(c.Recovery.Standing, l.Name) && !c.hostsMember(l) &&
		!slices.ContainsFunc(c.Record.Restore.Old, func(old OldHost) bool { return old.Name == l.Name })
}

// startRestoredCluster starts the seed first, which ends the outage, and records the new cluster last:
// from then on a Machine that still named its old member would count as departed.
func startRestoredCluster(c *cluster) []Step {
	r, seed := c.Record.Restore, c.seed()
	if r.Phase != Starting || seed == nil {
		return nil
	}
	if seed.Host.Agent && (!seed.Host.Fence.liftedFor(r.Token) || seed.Host.Stage == HostInstalled) {
		step := on(seed, StartRestored, ReasonRestoring, fmt.Sprintf("Starting the restored cluster on %s.", seed.Name))
		step.Token = r.Token
		return []Step{step}
	}
	if s := c.first(func(s *participant) bool { return s.live() && c.wasOld(s) && (hasJoined(s) || s.Ownership == Released) }); s != nil {
		return []Step{on(s, ForgetMember, ReasonCleaningUp, fmt.Sprintf("Forgetting the old member of %s.", s.Name))}
	}
	p := c.Probes[seed.ClientURL]
	if !seed.Host.Agent || p.Answer != Serving || p.ClusterID == c.Record.ClusterID || len(p.Members) != 1 || p.Members[0].Name != seed.Name {
		return []Step{awaitSeed(seed)}
	}
	record := c.Record
	record.ClusterID, record.Token, record.FirstRevision = p.ClusterID, r.Token, seed.Host.Restored.FirstRevision
	record.Failure, record.Restart, record.Compared = Failure{}, Restart{}, Compared{At: c.Now}
	record.Restore.Phase, record.Restore.Since = Growing, c.Now
	record.Unauthenticated = r.Source.unauthenticatedAfter(record.Unauthenticated)
	record.Outcomes = c.withOutcome(Outcome{Name: r.Name, Source: r.Source, Saved: r.Saved})
	return []Step{write(record, ReasonRestoring, fmt.Sprintf("Recording cluster %s. %s", p.ClusterID, r.Source.Describe()))}
}

// unauthenticatedAfter is Record.Unauthenticated after a restore from the source. A survivor's data has the origin that it had.
func (s Source) unauthenticatedAfter(before string) string {
	switch {
	case s.Survivor:
		return before
	case s.Unauthenticated:
		return s.Name
	}
	return ""
}

// Describe says what a restore from the source went back to.
func (s Source) Describe() string {
	from := "the snapshot " + s.Name
	if s.Survivor {
		from = "the data of " + s.Name
	}
	return fmt.Sprintf("etcd went back to revision %d, of %s, from %s.", s.Revision, timestamp(s.Time), from)
}

// rejoining is a surviving host that is not a voter again yet. It is wanted even if out of date: clients list it.
func (c *cluster) rejoining(s *participant) bool {
	return c.Record.Restore.Phase == Growing && c.wasOld(s) && s.live() && (s.newcomer() || s.learner()) &&
		s.Name != c.Record.Failure.Machine && c.versionFits(s)
}

func resetHosts(c *cluster) []Step {
	var steps []Step
	for _, s := range c.all(func(s *participant) bool { return s.wanted && s.newcomer() && s.Host.Fence.holds() }) {
		step := on(s, ResetHost, ReasonRestoring, fmt.Sprintf("Setting the old data of %s aside, so that it can join.", s.Name))
		step.Token = s.Host.Fence.Token
		steps = append(steps, step)
	}
	return steps
}

func finishRestore(c *cluster) []Step {
	r := c.Record.Restore
	if r.Phase != Growing || c.first(c.rejoining) != nil || c.count(func(s *participant) bool { return s.voter() && s.healthy() }) < c.Spec.Replicas {
		return nil
	}
	record := c.Record
	record.Restore = Restore{}
	return []Step{write(record, ReasonRestored, fmt.Sprintf("The EtcdRestore %s is complete. %s", r.Name, r.Source.Describe()))}
}

// startFromSnapshot takes the place of starting a new cluster's seed empty.
func (c *cluster) startFromSnapshot(seed *participant) Step {
	job := seed.Host.Restored
	if job.For == c.Record.Token && job.Done {
		step := on(seed, StartRestored, ReasonInitializing, fmt.Sprintf("Starting the cluster on %s, from a snapshot at revision %d.", seed.Name, job.Revision))
		step.Token = c.Record.Token
		return step
	}
	if job.For == c.Record.Token && job.Error != "" && !c.Recovery.Transfer.Running {
		return blocked(ReasonRestoreFailed, fmt.Sprintf("spec.initialSnapshot: %s cannot restore it: %s Put that right, and delete the Machine.", seed.Name, sentence(job.Error)))
	}
	if fault := c.Recovery.Transfer.Error; fault != "" {
		return blocked(ReasonRestoreFailed, "spec.initialSnapshot: "+sentence(fault))
	}
	return c.sendSnapshot(seed, c.Record.Token)
}
