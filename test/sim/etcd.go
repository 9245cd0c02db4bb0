package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	// ageing is how long a peer connection must last to count, and how long a silent one goes unnoticed.
	ageing       = 5 * time.Second
	electionTime = 1500 * time.Millisecond
	// versionDelay is how long the cluster version takes to rise after the last old member has left.
	versionDelay = 4 * time.Second
)

// The refusals of etcd.
var (
	errTimeout          = errors.New("request timed out")
	errUnhealthy        = errors.New("unhealthy cluster")
	errNotEnoughStarted = errors.New("not enough started members")
	errExists           = errors.New("peer URLs already exist")
	errTooManyLearners  = errors.New("too many learner members in cluster")
	errNotFound         = errors.New("member not found")
	errNotLearner       = errors.New("can only promote a learner member")
	errNotInSync        = errors.New("can only promote a learner member which is in sync with leader")
	errNotLeader        = errors.New("not leader")
	errBadTransferee    = errors.New("bad leader transferee")
	errLearner          = errors.New("rpc not supported for learner")
	errAlarm            = errors.New("database space exceeded")
)

// etcd is one raft group. A change of membership takes effect on all members at once, when it commits.
type etcd struct {
	clock   *clock
	id      plan.ID
	members []*member
	listed  []plan.Member
	leader  *member
	electAt time.Duration
	// committed is the leader's log, so it falls if a member that lacks entries is ever elected.
	committed uint64
	// tail is nil unless a leader has left one. holdNext makes one of the next change.
	tail     *tail
	holdNext bool
	minor    int
	raiseAt  time.Duration
	// downgrade is the minor version of one that is enabled.
	downgrade int
	alarms    []plan.Alarm
	// live is the size of the keys and of their history since compacted.
	live, compacted int64
	// restored clusters began on the data of another, and superseded ones have given way to such.
	restored, superseded bool
	// copiedDamage is true once a joiner has got a damaged database.
	copiedDamage bool
}

// member is an entry of the membership and, once it has started, the data directory that goes with it.
type member struct {
	plan.Member
	cluster *etcd
	// host is nil until the member has started, and after its data is gone.
	host    *host
	minor   int
	log     uint64
	removed bool
	// downgrade is the cluster's, as of when it last followed the leader.
	downgrade int
	database
}

func majority(voters int) int { return voters/2 + 1 }

func (e *etcd) member(id plan.ID) *member {
	return find(e.members, func(m *member) bool { return m.ID == id })
}

func (e *etcd) voters(is func(*member) bool) int {
	return count(e.members, func(m *member) bool { return !m.Learner && is(m) })
}

func (e *etcd) size() int { return e.voters(func(*member) bool { return true }) }

func (e *etcd) hasMajority(candidate *member) bool {
	return !candidate.Learner && !candidate.removed &&
		e.voters(func(m *member) bool { return linked(candidate.host, m.host) }) >= majority(e.size())
}

func (e *etcd) follows(m *member) bool {
	return e.leader != nil && !m.removed && linked(e.leader.host, m.host)
}

func (e *etcd) keepsUp(m *member) bool { return e.follows(m) && (m == e.leader || !m.host.slow) }

func (e *etcd) commits() bool { return e.leader != nil && e.voters(e.keepsUp) >= majority(e.size()) }

// works is true for a voter that can serve a linearizable read, and for a learner that follows the leader.
func (m *member) works() bool {
	e := m.cluster
	return e.follows(m) && m.host.process == serving && !m.host.defragmenting && (m.Learner || (m.log >= e.committed && e.commits()))
}

func (e *etcd) step() {
	now := e.clock.now
	if e.leader != nil && !e.hasMajority(e.leader) {
		e.depose()
	}
	if e.leader == nil && now >= e.electAt {
		for _, m := range e.members {
			if (e.leader == nil || e.campaignsBefore(m, e.leader)) && e.wins(m) {
				e.leader = m
			}
		}
	}
	if e.leader == nil {
		return
	}
	if e.tail != nil {
		if e.resolveTail(); e.leader.removed {
			e.leader = nil // it has committed its own removal
			e.step()
			return
		}
	}
	e.replicate()
	switch {
	case e.downgrade != 0:
		e.followDowngrade()
	case slices.ContainsFunc(e.members, func(m *member) bool { return m.minor <= e.minor }):
		e.raiseAt = now + versionDelay
	case now >= e.raiseAt:
		e.minor++
	}
}

func (e *etcd) replicate() {
	e.committed = e.leader.log
	for _, m := range e.members {
		if !e.follows(m) || (m.log == 0 && !connects(e.leader.host, m.host)) {
			continue
		}
		m.downgrade = e.downgrade
		if m.log == 0 {
			m.database, e.copiedDamage = e.leader.database, e.copiedDamage || e.leader.damage != 0
		}
		switch {
		case e.keepsUp(m):
			m.log = e.committed
		case m.log == 0:
			m.log = e.committed - e.committed/20 // behind, yet near enough for etcd to promote it
		}
		m.host.process = serving
		m.Name, m.ClientURL = m.host.name, m.host.address.client
	}
}

func (e *etcd) commit() {
	e.leader.log++
	e.replicate()
}

// connected is what via believes, which outlasts a peer that falls silent. A voter that hears no leader
// campaigns, and so is heard. A learner only ever answers.
func (e *etcd) connected(via, m *member) bool {
	return linked(via.host, m.host) || (m.host != nil && e.clock.now < m.host.missedAt) || (!m.Learner && overhears(via.host, m.host))
}

// aged leaves out a peer that via cannot connect to, although their messages pass.
func (e *etcd) aged(via *member) int {
	return e.voters(func(m *member) bool {
		return m == via || (e.connected(via, m) && !firewall(via.host, m.host) && e.clock.now-max(via.host.linkedAt, m.host.linkedAt) >= ageing)
	})
}

func started(m *member) bool { return m.Name != "" }

func (e *etcd) put(via *member) error {
	switch {
	case via.Learner:
		return errLearner
	case !via.works():
		return errTimeout
	case len(e.alarms) > 0:
		return errAlarm
	}
	e.commit()
	for _, m := range e.members {
		m.inUse = min(m.inUse, e.live)
	}
	return nil
}

// add takes the PeerURL and Learner of m.
func (e *etcd) add(via *member, m plan.Member) error {
	return e.request(via, entry{plan.AddLearner, m})
}

func (e *etcd) promote(via *member, id plan.ID) error {
	return e.request(via, entry{plan.Promote, plan.Member{ID: id}})
}

func (e *etcd) remove(via *member, id plan.ID) error {
	return e.request(via, entry{plan.RemoveMember, plan.Member{ID: id}})
}

func (e *etcd) request(via *member, change entry) error {
	if err := e.admit(via, change); err != nil {
		return err
	}
	return e.propose(change)
}

// admit is all of etcd's checks of a change, in their order.
func (e *etcd) admit(via *member, change entry) error {
	n, m := e.size(), e.member(change.member.ID)
	switch {
	case change.action == plan.AddLearner:
		if !change.member.Learner && n > 1 && e.voters(started) < majority(n+1) {
			return errNotEnoughStarted
		}
		if n > 1 && e.aged(via) < majority(n+1) {
			return errUnhealthy
		}
	case m == nil:
		return errNotFound
	case change.action == plan.Promote:
		return e.admitPromotion(via, m)
	case m.Learner:
	case e.voters(func(o *member) bool { return o != m && started(o) }) < majority(n-1):
		return errNotEnoughStarted
	case e.connected(via, m) && e.aged(via)-1 < majority(n-1):
		return errUnhealthy
	}
	return e.validate(via, change)
}

// admitPromotion does not ask whether the learner is alive, and lets it be a tenth of the log behind.
func (e *etcd) admitPromotion(via, m *member) error {
	switch {
	case !m.Learner:
		return errNotLearner
	case e.voters(started)+1 < majority(e.size()+1):
		return errNotEnoughStarted
	case !via.works():
		return errTimeout
	case m.log*10 < e.committed*9:
		return errNotInSync
	}
	return nil
}

// validate is what is still checked of an addition or a removal once it is proposed. The quorum is not.
func (e *etcd) validate(via *member, change entry) error {
	switch {
	case !via.works():
		return errTimeout
	case change.action == plan.RemoveMember:
		if e.member(change.member.ID) == nil {
			return errNotFound
		}
	case slices.ContainsFunc(e.members, func(m *member) bool { return m.PeerURL == change.member.PeerURL }):
		return errExists
	case change.member.Learner && len(e.members) > e.size():
		return errTooManyLearners
	}
	return nil
}

// maintain takes the calls that leave the membership as it is.
func (e *etcd) maintain(via *member, step plan.Step) error {
	switch step.Action {
	case plan.Disarm:
		return e.disarm(via, step.Alarm)
	case plan.MoveLeader:
		return e.moveLeader(via, step.Member)
	case plan.EnableDowngrade:
		return e.enableDowngrade(via, minorOf(step.Record.Downgrade.To))
	case plan.CancelDowngrade:
		return e.cancelDowngrade(via)
	}
	panic("the model of etcd does not know the action " + step.Action)
}

func (e *etcd) moveLeader(via *member, id plan.ID) error {
	heir := e.member(id)
	switch {
	case via != e.leader:
		return errNotLeader
	case heir == nil || heir.Learner:
		return errBadTransferee
	case !heir.works():
		return errTimeout
	}
	e.leader = heir
	return nil
}

// hasMembership compares members and their roles.
func (e *etcd) hasMembership(listed []plan.Member) bool {
	return slices.EqualFunc(e.members, listed, func(m *member, l plan.Member) bool { return m.ID == l.ID && m.Learner == l.Learner })
}

// list is shared by all who ask until the membership changes.
func (e *etcd) list() []plan.Member {
	if !slices.EqualFunc(e.members, e.listed, func(m *member, l plan.Member) bool { return m.Member == l }) {
		e.listed = make([]plan.Member, len(e.members))
		for i, m := range e.members {
			e.listed[i] = m.Member
		}
	}
	return e.listed
}

func find[T comparable](items []T, is func(T) bool) (found T) {
	if i := slices.IndexFunc(items, is); i >= 0 {
		found = items[i]
	}
	return found
}

func count[T comparable](items []T, is func(T) bool) int {
	n := 0
	for _, item := range items {
		if is(item) {
			n++
		}
	}
	return n
}
