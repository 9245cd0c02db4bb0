package sim

import (
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// entry is a write or, if it has an action, a change of the membership.
type entry struct {
	action plan.Action
	member plan.Member
}

// tail is the last entry of a leader that fell before the others knew it to be committed. The next leader commits
// it if it holds it, and truncates it otherwise. Until then no member serves, and no database has it.
type tail struct {
	entry
	index   uint64
	holders []*member
	// favoured is true if a holder is the first to campaign.
	favoured bool
}

func (t *tail) heldBy(m *member) bool { return t != nil && slices.Contains(t.holders, m) }

// lastIndex is what an election goes by.
func (e *etcd) lastIndex(m *member) uint64 {
	if e.tail.heldBy(m) {
		return max(m.log, e.tail.index)
	}
	return m.log
}

// wins is raft's rule: nobody votes for a shorter log than its own.
func (e *etcd) wins(candidate *member) bool {
	return !candidate.Learner && !candidate.removed && e.voters(func(m *member) bool {
		return linked(candidate.host, m.host) && e.lastIndex(m) <= e.lastIndex(candidate)
	}) >= majority(e.size())
}

// campaignsBefore chooses between two that would both win.
func (e *etcd) campaignsBefore(a, b *member) bool {
	if e.tail.heldBy(a) != e.tail.heldBy(b) {
		return e.tail.heldBy(a) == e.tail.favoured
	}
	return a.log > b.log
}

// resolveTail is the first entry of a new leader's term. An entry that a majority holds cannot be lost any more.
func (e *etcd) resolveTail() {
	t := e.tail
	if !e.commits() && e.voters(t.heldBy) < majority(e.size()) {
		return
	}
	if e.tail = nil; t.heldBy(e.leader) && e.leader.log < t.index {
		e.apply(t.entry)
	}
	if !e.commits() && t.heldBy(e.leader) {
		// Only the holders' logs keep it through the next election.
		for _, m := range t.holders {
			m.log = max(m.log, t.index)
		}
	}
}

// propose is what follows etcd's checks of a change.
func (e *etcd) propose(change entry) error {
	if e.holdNext {
		e.holdNext, e.tail = false, &tail{entry: change, index: e.leader.log + 1, holders: []*member{e.leader}}
		return errTimeout
	}
	e.apply(change)
	return nil
}

func (e *etcd) apply(change entry) {
	e.commit()
	switch m := e.member(change.member.ID); change.action {
	case plan.AddLearner:
		change.member.ID = e.clock.newID()
		e.members = append(e.members, &member{Member: change.member, cluster: e})
	case plan.Promote:
		m.Learner = false
	case plan.RemoveMember:
		m.removed = true
		e.members = slices.DeleteFunc(e.members, func(o *member) bool { return o == m })
	}
}

// depose ends the leader's term, as the loss of its quorum does.
func (e *etcd) depose() { e.leader, e.electAt = nil, e.clock.now+electionTime }

// spreadTail gives the leader's last entry to some of its followers.
func (w *world) spreadTail(e *etcd) {
	for _, m := range e.members {
		if m != e.leader && e.keepsUp(m) && m.log == e.committed && w.dice.oneIn(2) {
			e.tail.holders = append(e.tail.holders, m)
		}
	}
	e.tail.favoured = w.dice.oneIn(2)
}

// fell takes the leader away, and at times others with it, so that the tail lasts.
func (w *world) fell(e *etcd) {
	leader, widely := e.leader, w.dice.oneIn(2)
	e.depose()
	for _, m := range e.members {
		if h := m.host; h.up() && (m == leader || (widely && w.dice.oneIn(2))) {
			w.takeAway(h, w.spell())
		}
	}
}

func (w *world) takeAway(h *host, d time.Duration) {
	switch w.dice.below(7) {
	case 0:
		w.kill(h)
	case 1, 2:
		w.reboot(h, d)
	case 3, 4:
		w.freezeFor(h, d)
	default:
		w.cutOffFor(h, d)
	}
}

// leaveWriteUncommitted may let the leader acknowledge the write, and fall before it tells its followers so.
func (w *world) leaveWriteUncommitted() string {
	e := w.oracle.kept
	if e == nil || !e.commits() || !e.leader.works() || len(e.alarms) > 0 || !w.api.secret {
		return ""
	}
	e.tail = &tail{index: e.leader.log + 1, holders: []*member{e.leader}}
	w.spreadTail(e)
	what := "by " + e.leader.Name
	if e.voters(e.tail.heldBy) >= majority(e.size()) && w.dice.oneIn(2) {
		e.leader.log, e.committed = e.tail.index, e.tail.index
		w.oracle.acknowledged(e)
		what += ", which has acknowledged it"
	}
	w.fell(e)
	return what
}

func (w *world) leaveChangeUncommitted() string {
	w.uncommittedIn = 1 + w.dice.below(3)
	w.fall = func(e *etcd) {
		w.spreadTail(e)
		w.fell(e)
	}
	return "among the next three"
}

// changeMembership sends the manager's change, which may be the last entry of its leader.
func (m *manager) changeMembership(via *member, change entry) error {
	e := via.cluster
	e.holdNext = m.uncommittedIn == 1
	err := e.request(via, change)
	switch e.holdNext = false; {
	case err == nil:
		m.uncommittedIn = max(m.uncommittedIn-1, 0)
	case m.uncommittedIn == 1 && e.tail != nil && e.commits():
		m.uncommittedIn = 0
		m.seen["a change is left uncommitted"]++
		m.say(e.leader.Name, "falls with", string(change.action), "in its log")
		m.fall(e)
	}
	return err
}
