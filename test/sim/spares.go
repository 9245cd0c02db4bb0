package sim

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const spareIsNoMember rule = "rule 16, a spare is no member"

// standsBy is a Machine with the mark of a spare that has never been a member.
func (m *machine) standsBy() bool { return m.Spare && !m.Deleting && m.MemberID == 0 && !m.Ready }

// countsAgainstCap is every Machine but the spares and those that are being deleted.
func (m *machine) countsAgainstCap() bool { return !m.Deleting && !m.standsBy() }

// establishSpares adds those of a cluster at rest.
func (w *world) establishSpares() {
	cluster := &w.api.cluster
	for i := range cluster.spec.Spares {
		domain := ""
		if reported := cluster.domains.reported; len(reported) > 0 {
			domain = reported[(cluster.spec.Replicas+i)%len(reported)]
		}
		m := w.addMachine(w.addConfig(cluster.template, cluster.spec.Settings), domain, stableEndpointsOf(cluster.template))
		h := m.config.host
		h.power, h.agent = on, installed
		m.Spare, m.ClientURL, m.PeerURL, m.pin = true, h.address.client, h.address.peer, h.key
	}
}

func (w *world) changeSpares() string {
	spec := &w.api.cluster.edit().spec
	spec.Spares = (spec.Spares + 1 + w.dice.below(2)) % 3
	return "to " + strconv.Itoa(spec.Spares)
}

// markMemberAsSpare is a person who copies the label to the wrong Machine.
func (w *world) markMemberAsSpare() string {
	m := pick(&w.dice, w.api.machines, func(m *machine) bool { return m.Ready && !m.Spare })
	if m == nil {
		return ""
	}
	m.edit().Spare = true
	return m.Name
}

// usingSpare judges a step by what it does with spares.
func (o *oracle) usingSpare(known *objects, step plan.Step) {
	spec, subject := &known.cluster.spec, known.machine(step.Machine)
	if subject == nil || !subject.standsBy() || known.cluster.teardown != plan.NoTeardown || underRestore(known) {
		return
	}
	switch step.Action {
	case plan.AddLearner, plan.StartSeed, plan.StartLearner, plan.RenewCertificates, plan.Release:
		o.fail(spareIsNoMember, string(step.Action)+" is tried on the spare "+subject.Name)
	case plan.TakeSpare:
		// Need is judged by today's hosts. A deposed manager's write to a spare that its successor has taken is refused.
		stored := o.w.api.machine(subject.Name)
		whole := stored != nil && stored.Spare && o.sound(known) >= spec.Replicas
		if (whole && !known.improvesSpread(subject)) || !o.hadQuorum || subject.Suspended {
			o.fail(spareIsNoMember, subject.Name+" is taken without need, without quorum or against a person's word")
		} else if whole {
			o.w.seen["a spare restores the spread"]++
		}
	case plan.DeleteMachine:
		h, answer := subject.config.host, o.w.manager.agents[subject.Name]
		sound := answer.Stage == plan.HostInstalled && answer.Restored.For == "" && answer.Fence.Token == "" && known.upToDate(subject) &&
			o.kept != nil && known.record.ClusterID != 0 && mayFollow(o.w.lowestVersion(), h.version)
		givenUp := subject.Name == known.record.SpareFailure.Machine || subject.Name == known.record.Failure.Machine || subject.Name == known.record.Seed
		if sound && !givenUp && !subject.Remediate && count(known.machines, (*machine).standsBy) <= spec.Spares {
			o.fail(spareIsNoMember, subject.Name+" is deleted although it is ready and wanted")
		}
	}
}

// improvesSpread is true if there is room under the cap for the spare, and with it in place of a member
// the counts of the usable failure domains would be closer together.
func (known *objects) improvesSpread(spare *machine) bool {
	spec, members, movable := &known.cluster.spec, map[string]int{}, map[string]bool{}
	for _, m := range known.machines {
		if m.Ready && !m.Deleting && m.Ownership != plan.Released {
			members[m.FailureDomain]++
			movable[m.FailureDomain] = movable[m.FailureDomain] || !m.Suspended
		}
	}
	usable, _ := known.cluster.domains.split()
	return count(known.machines, (*machine).countsAgainstCap) < spec.Replicas+spec.MaxSurge && slices.Contains(usable, spare.FailureDomain) &&
		slices.ContainsFunc(usable, func(from string) bool { return movable[from] && members[from]-1 > members[spare.FailureDomain] })
}

func (o *oracle) creatingSpare(known *objects, step plan.Step) {
	spec, failure := &known.cluster.spec, &known.record.SpareFailure
	switch {
	case count(known.machines, (*machine).standsBy) >= spec.Spares:
		o.fail(machineCap, "a spare is made although there are enough")
	case !known.cluster.domains.allow(step.FailureDomain):
		o.fail(converge, "a spare is made outside the failure domains")
	case failure.Count > 0 && failure.Revision == spec.Revision && o.w.time().Sub(failure.At) < time.Duration(min(failure.Count, 10))*time.Second:
		o.fail(machineCap, "a spare is made straight after one has failed")
	case underRestore(known) || !o.hadQuorum || spec.Fault.IsSet() || step.Like != "":
		o.fail(needEvidence, "a spare is made without quorum, or not from a sound spec")
	}
}

// spareGap is the first way in which the spares differ from what was asked for.
func (w *world) spareGap() string {
	api := w.api
	for _, m := range api.machines {
		switch h := m.config.host; {
		case !m.standsBy():
		case m.Ownership != plan.Owned || !m.Hooked || m.Remediate || !api.upToDate(m):
			return "the spare " + m.Name + " is not owned, hooked and up to date"
		case h.power != on || h.agent != installed || h.settings() != api.cluster.spec.Settings:
			return "the spare " + m.Name + " is not ready to join"
		case h.member != nil || h.credential != credential{} || h.prepared.token != "":
			return "the spare " + m.Name + " holds data or a certificate"
		case !m.Suspended && api.improvesSpread(m) && w.time().Sub(api.record.SpreadFailedAt) >= day:
			return "the spare " + m.Name + " could even the spread"
		}
	}
	if spares := count(api.machines, (*machine).standsBy); spares != api.cluster.spec.Spares || api.record.SpareFailure.Count > 0 {
		return fmt.Sprintf("there are %d of %d spares, or their back-off is left", spares, api.cluster.spec.Spares)
	}
	return ""
}
