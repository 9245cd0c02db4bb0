package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	oneCluster    rule = "rule 1, two clusters never serve at once"
	verifyFirst   rule = "a restore stops nothing before its source is verified"
	revisionsRise rule = "revisions never go back"
	restoreOnce   rule = "a restore runs once, and only if a person asks"
	reuseHosts    rule = "a restore takes the best survivor and keeps every host that answers"
)

// restoreFacts are the oracle's notes on restores.
type restoreFacts struct {
	// rehearsed is the token under which the survivors last proved fit.
	rehearsed string
	// stopping is true from the decision to stop etcd until the next cluster is recorded.
	stopping bool
	// abandoned is true if the record of that decision is lost, and steps that rest on it may still take effect.
	abandoned bool
	// audible are the hosts whose etcd, when the pass began, a host that the manager reaches could connect to.
	audible []*host
	// ran names the restores whose cluster was recorded.
	ran []string
	// highest is the highest revision that a client saw. It is forgotten if the record of a restored cluster was lost.
	highest   uint64
	forgotten bool
}

// recordingRestore judges the step of a restore from one phase to the next.
func (o *oracle) recordingRestore(known *objects, next plan.Restore) {
	last := known.record.Restore
	if next.Name != last.Name && next.Name != "" {
		asked := slices.ContainsFunc(known.requests, func(r plan.Request) bool { return r.Name == next.Name })
		if !asked || slices.Contains(o.ran, next.Name) {
			o.fail(restoreOnce, next.Name+" begins, but has run before or was never asked for")
		}
	}
	switch {
	case next.Phase == last.Phase:
	case next.Phase == plan.Fencing:
		o.decidingToStop(known, next)
	case next.Phase == plan.Starting && next.Source.Kind == plan.FromSurvivor && !o.landing:
		seed := known.machine(next.Seed).config.host
		for _, m := range known.machines {
			if h := m.config.host; !m.Deleting && o.w.manager.agents[m.Name].Agent && h.fence == next.Token && h.member != nil && int64(h.member.log) > seed.prepared.source.revision && seed.prepared.token != "" {
				o.fail(reuseHosts, fmt.Sprintf("%s is restored from, although %s has more", seed.name, h.name))
			}
		}
	case next.Phase == plan.Growing:
		o.stopping, o.ran = false, append(o.ran, next.Name)
		o.w.seen["a restore starts a cluster"]++
	}
}

func (o *oracle) decidingToStop(known *objects, r plan.Restore) {
	w := o.w
	served := func(m *member) bool { return o.about(m.ID).served == o.pass }
	sawQuorum := o.kept != nil && o.kept.id == known.record.ClusterID && slices.ContainsFunc(o.kept.members, served)
	switch {
	case o.landing:
		sawQuorum = false
	case r.Source.Kind == plan.FromSurvivor && (o.rehearsed != r.Token || sawQuorum):
		o.fail(verifyFirst, "etcd is stopped for a survivor that was not checked, or while it has quorum")
	case r.Source.Kind != plan.FromSurvivor && !o.about(known.machine(r.Seed).pin).prepared(r.Token):
		o.fail(verifyFirst, "etcd is stopped before the snapshot is ready on "+r.Seed)
	case len(known.record.Restore.Old) == 0 && known.cluster.backup && !known.viewOldData().Exists && o.couldSave(known):
		o.fail(verifyFirst, "etcd is stopped without a try at saving its data")
	case len(known.record.Restore.Old) == 0 && known.savedLongBefore(r.Since) && !known.viewOldDataAgain().Exists && o.couldSave(known):
		o.fail(verifyFirst, "etcd is stopped with only an old copy of its data")
	case w.selfHosted && sawQuorum:
		o.fail(verifyFirst, "the etcd of the manager's own API server is stopped")
	}
	o.stopping, o.abandoned = true, false
	// Nobody can fence a host without a Machine that etcd has not named just now. The runbook has a person stop those.
	for _, h := range w.hosts {
		if known.machine(h.name) == nil && (!sawQuorum || h.member == nil || h.member.cluster != o.kept || h.member.removed || h.joinedIn == o.pass) {
			w.kill(h)
		}
	}
}

func (o *objects) savedLongBefore(fence time.Time) bool {
	saved := o.viewOldData()
	return saved.Done && fence.Sub(saved.Ended) > 10*time.Second
}

// forgetRestore puts the ordinary rules back in force after a restore that was abandoned. What it has let go stays so.
func (o *oracle) forgetRestore() {
	if !o.abandoned || o.w.outstanding > 0 {
		return
	}
	o.stopping, o.abandoned = false, false
	for _, m := range o.w.api.machines {
		m.exposed = m.exposed || (m.Deleting && !m.Hooked)
	}
}

func (o *oracle) couldSave(known *objects) bool {
	return slices.ContainsFunc(known.machines, func(m *machine) bool {
		return m.Ready && o.votes(m.config.host) && m.MemberID == m.config.host.member.ID && o.about(m.MemberID).answered == o.pass &&
			(known.record.ClusterID == 0 || known.record.ClusterID == o.kept.id)
	})
}

func (o *oracle) noteAudible() {
	o.audible = o.audible[:0]
	if !o.stopping {
		return
	}
	for _, h := range o.w.hosts {
		if h.up() && slices.ContainsFunc(o.w.api.machines, func(m *machine) bool {
			listener := o.w.manager.agentOf(m)
			return listener != nil && listener != h && connects(listener, h)
		}) {
			o.audible = append(o.audible, h)
		}
	}
}

func (o *oracle) declared(known *objects, name string) bool {
	return slices.ContainsFunc(known.requests, func(r plan.Request) bool { return slices.Contains(r.PoweredOff, name) })
}

// overshoots is a host with a newer minor version than the spec's, if that could open the snapshot.
func overshoots(known *objects, h *host) bool {
	wanted := minorOf(known.cluster.spec.Version)
	return minorOf(h.version) > wanted && wanted >= minorOf(known.record.Restore.Source.Version)
}

func (f *facts) prepared(token string) bool { return f.preparedFor == token }

func (o *oracle) fencing(known *objects, h *host) {
	if o.votes(h) && !o.stopping {
		o.fail(verifyFirst, h.name+" is fenced, but no restore has a verified source")
	}
	if known.record.Restore.Phase != plan.Fencing {
		o.w.seen["a host that returns is fenced"]++
	}
}

// restoring judges the start of a cluster on restored data, which takes the place of any earlier one.
func (o *oracle) restoring(known *objects, seed *host) {
	e := seed.member.cluster
	if known.record.Restore.Name == "" {
		o.seeding(known, known.machine(seed.name))
		o.w.seen["a new cluster starts from a snapshot"]++
		return
	}
	if !o.stopping {
		o.fail(verifyFirst, "a cluster is started beside one that was never stopped")
	}
	for _, h := range o.w.hosts {
		if h != seed && o.votes(h) && h.power != dead && !h.lost && !h.fenced() && !h.declaredOff {
			o.fail(oneCluster, seed.name+" starts while "+h.name+" may still serve")
		}
	}
	if seed.member.log <= o.highest && !o.forgotten {
		o.fail(revisionsRise, fmt.Sprintf("the new cluster starts at %d, and clients have seen %d", seed.member.log, o.highest))
	}
	if o.kept != nil {
		o.kept.superseded = true
	}
	o.kept, o.ackedBy, o.acked = e, e, seed.member.log
}

// retiringInARestore is for the time in which there need be no quorum.
func (o *oracle) retiringInARestore(known *objects, m *machine) {
	h := m.config.host
	switch {
	case !o.votes(h) || h.declaredOff || h.power == dead:
	case !o.stopping:
		o.fail(verifyFirst, m.Name+" is deleted before the source is verified")
	case o.w.manager.agents[m.Name].Agent:
		o.fail(reuseHosts, m.Name+" is deleted although its agent answers")
	case o.about(h.member.ID).answered == o.pass && !o.declared(known, m.Name):
		o.fail(needEvidence, m.Name+" is deleted although its etcd answers the manager")
	case slices.Contains(o.audible, h) && h.up() && !o.w.manager.ambushed && !o.declared(known, m.Name):
		o.fail(needEvidence, m.Name+" is deleted although a host that answers can reach its etcd")
	case !o.about(known.machine(known.record.Restore.Seed).pin).prepared(known.record.Restore.Token):
		o.fail(verifyFirst, m.Name+" is deleted before the data to start from is ready")
	}
}

// couldRejoin is a fenced host that nothing speaks against, other than that it may be out of date.
func (o *oracle) couldRejoin(known *objects, m *machine) bool {
	if m.standsBy() && count(known.machines, (*machine).countsAgainstCap) >= known.cluster.spec.Replicas {
		return false // it was never a member, and no replica is lacking
	}
	h := m.config.host
	return known.record.Restore.Phase == plan.Growing && h.fenced() && m.MemberID == 0 && !m.Remediate && known.record.Failure.Machine != m.Name &&
		minorOf(h.version) == o.kept.minor && slices.ContainsFunc(known.record.Restore.Old, func(old plan.OldHost) bool { return old.Name == m.Name })
}

func underRestore(known *objects) bool {
	return known.record.Restore.Name != "" && known.record.Restore.Phase != plan.Growing
}
