package plan

import (
	"fmt"
	"time"
)

// Downgrade is the state of etcd's own protocol for going down one minor version. While that is enabled, etcd lowers
// the version of the cluster and of its storage, and no member can join. Once one member runs the older release, the
// versions stay low without it.
type Downgrade struct {
	// To is the minor version. It is set until every voter runs the spec's, and until then they get there in place.
	To string
	// Enabled is recorded before the call, and holds until a cancellation has worked. etcd 3.5 does not tell it.
	Enabled bool
	// CancelledAt is recorded before a cancellation, because one that fails can still take effect.
	CancelledAt time.Time
}

// Cancelled is the Downgrade to record once etcd has answered the cancellation that was planned on d.
func (d Downgrade) Cancelled() Downgrade {
	d.Enabled = false
	return d
}

// movesInPlace is true for a host that a downgrade, or its undoing, takes to another minor version.
func (v *View) movesInPlace(m *Machine) bool {
	if !v.Spec.AllowDowngrade && v.Record.Downgrade.To == "" {
		return false
	}
	running, wanted := parseVersion(m.Version), parseVersion(v.Spec.Version)
	if !running.known() {
		running = parseVersion(v.Probes[m.ClientURL].Version)
	}
	return running.minor > wanted.minor || (running.known() && running.minor < wanted.minor && v.Record.Downgrade.To != "")
}

// lowers is true while the spec may ask for one minor version less than any voter runs, and does.
func (c *cluster) lowers() bool {
	if !c.Spec.AllowDowngrade {
		return false
	}
	wanted := parseVersion(c.Spec.Version)
	return wanted.major == 3 && wanted.minor >= oldestMinor && wanted.minor == c.lowest.minor-1
}

// downgrades is lowers, once nothing stands against it.
func (c *cluster) downgrades() bool { return c.lowers() && !c.fault.IsSet() && !c.awaitsSnapshot() }

func (c *cluster) downgradeFault() Notice {
	wanted := parseVersion(c.Spec.Version)
	refuse := func(why string) Notice {
		return because(ReasonUnsafeUpgrade, fmt.Sprintf("%s: there is no downgrade to %s, because %s", versionField, wanted, why))
	}
	stray := c.first(func(s *participant) bool { return s.stray && s.healthy() })
	ahead := c.first(func(s *participant) bool { return s.voter() && s.version().minor > c.lowest.minor })
	replaced := c.first(func(s *participant) bool { return s.serving() && !s.InPlace })
	switch {
	case wanted.patch < lastStop[wanted.minor]:
		return refuse(fmt.Sprintf("it could not be undone. Use 3.%d.%d or a later patch.", wanted.minor, lastStop[wanted.minor]))
	case stray != nil:
		return refuse(stray.Name + " has no Machine. Retire or remove it first.")
	case ahead != nil:
		return refuse(fmt.Sprintf("%s runs %s. Finish a rollout to 3.%d first.", ahead.Name, ahead.version(), c.lowest.minor))
	case replaced != nil:
		return refuse(fmt.Sprintf("that is done in place, and %s is due to be replaced or has no agent. Finish a rollout at 3.%d first, and then change only the version.", replaced.Name, c.lowest.minor))
	case c.count((*participant).serving) < c.Spec.Replicas && c.first(c.copyable) == nil:
		return refuse(fmt.Sprintf("a member must join first, and no Machine can be copied for that. Finish a rollout at 3.%d first.", c.lowest.minor))
	}
	return Notice{}
}

// showsDowngrade goes by members that serve. One that is cut off from its peers never learns of a cancellation.
func showsDowngrade(s *participant) bool { return s.probe.Answer == Serving && s.probe.Downgrade != "" }

func (c *cluster) downgradeEnabled() bool {
	return c.Record.Downgrade.Enabled || c.first(showsDowngrade) != nil
}

func (c *cluster) mayYetBeCancelled() bool {
	return c.Now.Sub(c.Record.Downgrade.CancelledAt) < callPatience
}

// opensWithSpec is true if the spec's release can start on the member's data, and will not be shut out just after.
func (c *cluster) opensWithSpec(s *participant) bool {
	if c.lowers() && (s.probe.Downgrade != MinorVersion(c.Spec.Version) || c.mayYetBeCancelled()) {
		return false
	}
	return Opens(c.Spec.Version, s.probe.StorageVersion)
}

// prepareDowngrade comes between staging and the first restart. It is nil once every due member may be switched.
func (c *cluster) prepareDowngrade(due []*participant) []Step {
	target := MinorVersion(c.Spec.Version)
	switch {
	case len(due) == 0 || !c.calm() || c.disputed:
		return nil // beginRestart waits too
	case c.lowers() && c.mayYetBeCancelled():
		return []Step{wait(ReasonDowngrading, fmt.Sprintf("Not downgrading for up to %s: a call that timed out may yet cancel it.", callPatience))}
	case c.lowers() && c.first(showsDowngrade) == nil:
		return c.enableDowngrade(due, target)
	}
	for _, s := range due {
		if !c.opensWithSpec(s) {
			return []Step{wait(ReasonDowngrading, fmt.Sprintf("Waiting for %s to bring its storage down to version %s.", s.Name, target))}
		}
	}
	return nil
}

func (c *cluster) enableDowngrade(due []*participant, target string) []Step {
	if c.shortfall() > 0 || len(due) < len(c.membership.Members) {
		return []Step{wait(ReasonDowngrading, "Waiting to downgrade until the members are exactly the replicas, and none is suspended.")}
	}
	step := Step{Action: EnableDowngrade, Record: c.Record, Notice: because(ReasonDowngrading, fmt.Sprintf("Having etcd lower the cluster's version to %s.", target))}
	step.Record.Downgrade.To, step.Record.Downgrade.Enabled = target, true
	return []Step{c.gate(step, c.leader)}
}

// downgradedByHand is true if the downgrade may be a person's, who can replace etcd only on a host without an agent.
// Any other is this manager's, even if the record of it is lost.
func (c *cluster) downgradedByHand() bool {
	takenOver := c.first(func(s *participant) bool { return s.voter() && s.TakenOver }) != nil
	return !c.Record.Downgrade.Enabled && (c.first((*participant).isForeign) != nil || (takenOver && !c.Spec.AllowDowngrade && c.Record.Downgrade.To == ""))
}

// cancelDowngrade ends one that is complete or no longer wanted, and makes way for a repair.
func cancelDowngrade(c *cluster) []Step {
	if !c.downgradeEnabled() || c.beforeFirstJoin() {
		return nil
	}
	wanted := parseVersion(c.Spec.Version)
	underWay := !c.fault.IsSet() && (c.lowers() || c.Record.Downgrade.To == MinorVersion(c.Spec.Version)) &&
		c.first(func(s *participant) bool { return s.voter() && s.version().minor > wanted.minor }) != nil
	why := "it is complete, or no longer asked for"
	switch s := c.first(func(s *participant) bool { return s.joiner() || (s.wanted && s.learner()) }); {
	case s != nil:
		why = s.Name + " could not join meanwhile"
	case underWay || c.downgradedByHand():
		return nil
	}
	if s := c.first(func(s *participant) bool { return c.aboutToRestart(s) || (c.comingBack(s) && !s.healthy()) }); s != nil {
		return []Step{wait(ReasonDowngrading, fmt.Sprintf("Keeping etcd's downgrade enabled until the restart of %s has ended.", s.Name))}
	}
	step := Step{Action: CancelDowngrade, Record: c.Record, Notice: because(ReasonDowngrading, "Ending etcd's downgrade: "+why+".")}
	if c.Now.Sub(c.Record.Downgrade.CancelledAt) >= callOffer {
		step.Record.Downgrade.CancelledAt = c.Now
	}
	return []Step{c.gate(step, c.first((*participant).voter))}
}

func forgetDowngrade(c *cluster) []Step {
	d := c.Record.Downgrade
	if d.To == "" || d.Enabled || c.Record.Restart.Machine != "" {
		return nil
	}
	wanted := parseVersion(c.Spec.Version)
	if c.first(func(s *participant) bool { return s.serving() && s.version().minor != wanted.minor }) != nil {
		return nil
	}
	record := c.Record
	record.Downgrade.To = ""
	return []Step{write(record, ReasonCleaningUp, "Going by the rollout's strategy again: every member runs the spec's minor version.")}
}
