package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	// defragmentationPause lets clients recover between two members.
	defragmentationPause = time.Minute
	// trialLife is how long a defragmentation that freed too little is believed, while writes are refused.
	trialLife = 10 * time.Minute
	// worthReclaiming is the least that a member is stalled for, unless its quota is near.
	worthReclaiming = 100 << 20
)

// Defragmentation is the last one that was begun.
type Defragmentation struct {
	Machine   string
	At        time.Time
	Compacted int64
}

// hasRoom is true with a tenth of the quota free, so that an alarm which is cleared does not return at once.
func hasRoom(size, quota int64) bool { return size <= quota/10*9 }

// bloated is true if half of the file is free or, near the quota, a tenth.
func (p Probe) bloated() bool {
	free := p.Size - p.InUse
	return p.InUse > 0 && ((free >= worthReclaiming && free >= p.Size/2) || (p.Size >= p.Quota/10*8 && free >= p.Size/10))
}

// defragmentationRisk says why a member must not be defragmented, or is empty.
func (s *participant) defragmentationRisk() string {
	const spare = 128 << 20
	v, free := parseVersion(s.probe.Version), s.Host.DiskFree
	switch safe := firstSafeDefragmentation[v.minor]; {
	case v.patch < safe:
		return fmt.Sprintf("etcd %s can corrupt its data by that. Upgrade to 3.%d.%d or later.", v, v.minor, safe)
	case !s.Host.Agent && len(s.OtherPeerURLs) == 0:
		return "its agent does not answer, so the room on its disk is not known."
	case free > 0 && free < s.probe.InUse+spare:
		return "its disk has no room for a second copy of the database. Make room in /var/lib/etcd."
	}
	return ""
}

func (s *participant) defragmentable() bool { return s.defragmentationRisk() == "" }

// defragment never compacts: the history is the API server's to manage.
func defragment(c *cluster) []Step {
	due := c.all(func(s *participant) bool {
		return s.serving() && !s.Suspended && s.probe.bloated() && s.defragmentable()
	})
	if len(due) == 0 || !c.Spec.Defragment || !c.calm() || !c.ready() || c.Now.Sub(c.Record.Defragmented.At) < defragmentationPause {
		return nil
	}
	// Nothing depends on it, so a cluster that can spare no voter does not wait for it.
	if step := c.defragment(due); step.Acts() {
		return []Step{step}
	}
	return nil
}

func (c *cluster) defragment(due []*participant) Step {
	s := c.nextToInterrupt(due)
	if c.Snapshotting || c.last.Running {
		// etcd would wait for it, with the member frozen.
		return wait(ReasonDefragmenting, fmt.Sprintf("Waiting for a snapshot or a comparison to end, to defragment %s.", s.Name))
	}
	step := on(s, Defragment, ReasonDefragmenting, fmt.Sprintf("Defragmenting %s, whose database takes %d MiB.", s.Name, s.probe.Size>>20))
	step.Record = c.Record
	step.Record.Defragmented = Defragmentation{Machine: s.Name, At: c.Now, Compacted: c.Compacted}
	return c.gate(step, s)
}

// clearAlarms never replaces a member for an alarm alone, as it stops writes on all.
func clearAlarms(c *cluster) []Step {
	if len(c.membership.Alarms) == 0 {
		return nil
	}
	report := Step{Action: Blocked, Notice: c.alarm()}
	alarm := c.membership.Alarms[0]
	switch {
	case c.first(func(s *participant) bool { return s.voter() && !s.healthy() }) != nil:
	case alarm.Type == noSpace:
		return append(c.makeRoom(alarm), report)
	case alarm.Type != corruption || c.disputed:
	case !c.comparedAsTheyAre():
		return []Step{c.compare(), report}
	case c.sourceOf(alarm) != nil:
	case c.first((*participant).comparable) == nil:
		report.Action = Wait // the next member to join clears it, and only what holds that up needs a person
	default:
		return []Step{c.disarm(alarm, "the member that raised it is gone, and the others hold the same data"), report}
	}
	return []Step{report}
}

// The types of an Alarm.
const (
	noSpace    = "NOSPACE"
	corruption = "CORRUPT"
)

// Full is true if the member knows of a NOSPACE alarm.
func (p Probe) Full() bool {
	return slices.ContainsFunc(p.Alarms, func(a Alarm) bool { return a.Type == noSpace })
}

// makeRoom does not pause between members, because no write is accepted until the last is done.
//
// etcd learns what a compaction has freed only with the next writes, which the alarm refuses. So after each
// compaction one member is defragmented to find out, and its size then speaks for all.
func (c *cluster) makeRoom(alarm Alarm) []Step {
	full := c.all(func(s *participant) bool {
		return s.voter() && (s.probe.Quota == 0 || !hasRoom(s.probe.Size, s.probe.Quota))
	})
	if len(full) == 0 {
		return []Step{c.disarm(alarm, "every member has room again")}
	}
	if !c.Spec.Defragment || c.Record.Restart.Machine != "" || slices.ContainsFunc(full, func(s *participant) bool { return s.stray || s.Suspended || !s.defragmentable() }) {
		return nil
	}
	// A call that timed out may yet promote it, and the gate would have counted the wrong voters.
	if c.first(func(s *participant) bool { return s.learner() && !s.stray && s.member.Name != "" }) != nil {
		return nil
	}
	needed := slices.MinFunc(c.all((*participant).voter), func(a, b *participant) int { return cmp.Compare(a.probe.InUse, b.probe.InUse) }).probe.InUse
	fits := needed > 0 && !slices.ContainsFunc(full, func(s *participant) bool { return !hasRoom(needed+s.probe.Quota/50, s.probe.Quota) })
	last := c.Record.Defragmented
	again := c.nextToInterrupt(full).Name == last.Machine && c.Now.Sub(last.At) < defragmentationPause
	// The trial is recorded before it is made, so it may have failed, or its member may have left with the result.
	trial := c.Compacted > max(last.Compacted, 1) || (c.Compacted > 1 && c.Now.Sub(last.At) >= trialLife)
	if trial || (fits && !again) {
		return []Step{c.defragment(full)}
	}
	return nil
}

func (c *cluster) disarm(alarm Alarm, why string) Step {
	s := c.first((*participant).voter)
	step := Step{Action: Disarm, Alarm: alarm, Notice: because(ReasonClearingAlarm, fmt.Sprintf("Clearing the %s alarm of member %s: %s.", alarm.Type, alarm.Member, why))}
	return c.gate(step, s)
}

func (c *cluster) sourceOf(alarm Alarm) *participant {
	return c.first(func(s *participant) bool { return s.member != nil && s.member.ID == alarm.Member })
}

func (c *cluster) alarm() Notice {
	alarm := c.membership.Alarms[0]
	source := "member " + alarm.Member.String() + ", which has left the cluster"
	if s := c.sourceOf(alarm); s != nil {
		source = s.Name
	} else if alarm.Member == 0 {
		source = "the cluster as a whole"
	}
	remedy := "It is cleared once that member is replaced and the others hold the same data. If none is found to differ, delete its Machine."
	switch {
	case alarm.Type == noSpace && c.Spec.Defragment:
		remedy = "Delete keys and compact, or raise quota-backend-bytes in extraArgs. It is cleared once every member is healthy and a tenth of the quota is free."
	case alarm.Type == noSpace:
		remedy = "Compact and defragment, or raise quota-backend-bytes in extraArgs. It is cleared once every member is healthy and a tenth of the quota is free."
	}
	if s := c.first(func(s *participant) bool { return s.serving() && !s.defragmentable() }); s != nil && alarm.Type == noSpace && c.Spec.Defragment {
		remedy += fmt.Sprintf(" %s is not defragmented: %s", s.Name, s.defragmentationRisk())
	}
	return because(ReasonAlarm, fmt.Sprintf("etcd refuses writes because of a %s alarm from %s. %s", alarm.Type, source, remedy))
}
