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
	leader  *member
	electAt time.Duration
	// committed is the leader's log, so it falls if a member that lacks entries is ever elected.
	committed uint64
	minor     int
	raiseAt   time.Duration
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
		e.leader, e.electAt = nil, now+electionTime
	}
	if e.leader == nil && now >= e.electAt {
		for _, m := range e.members {
			if e.hasMajority(m) && (e.leader == nil || m.log > e.leader.log) {
				e.leader = m
			}
		}
	}
	if e.leader == nil {
		return
	}
	e.replicate()
	if slices.ContainsFunc(e.members, func(m *member) bool { return m.minor <= e.minor }) {
		e.raiseAt = now + versionDelay
	} else if now >= e.raiseAt {
		e.minor++
	}
}

func (e *etcd) replicate() {
	e.committed = e.leader.log
	for _, m := range e.members {
		if !e.follows(m) {
			continue
		}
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

// connected is what via believes, which outlasts a peer that falls silent.
func (e *etcd) connected(via, m *member) bool {
	return linked(via.host, m.host) || (m.host != nil && e.clock.now < m.host.missedAt)
}

func (e *etcd) aged(via *member) int {
	return e.voters(func(m *member) bool {
		return m == via || (e.connected(via, m) && e.clock.now-max(via.host.linkedAt, m.host.linkedAt) >= ageing)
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

// add takes the PeerURL and Learner of entry.
func (e *etcd) add(via *member, entry plan.Member) error {
	n := e.size()
	switch {
	case !entry.Learner && n > 1 && e.voters(started) < majority(n+1):
		return errNotEnoughStarted
	case n > 1 && e.aged(via) < majority(n+1):
		return errUnhealthy
	case !via.works():
		return errTimeout
	case slices.ContainsFunc(e.members, func(m *member) bool { return m.PeerURL == entry.PeerURL }):
		return errExists
	case entry.Learner && len(e.members) > n:
		return errTooManyLearners
	}
	entry.ID = e.clock.newID()
	e.commit()
	e.members = append(e.members, &member{Member: entry, cluster: e})
	return nil
}

// promote does not ask whether the learner is alive, and lets it be a tenth of the log behind.
func (e *etcd) promote(via *member, id plan.ID) error {
	m := e.member(id)
	switch {
	case m == nil:
		return errNotFound
	case !m.Learner:
		return errNotLearner
	case e.voters(started)+1 < majority(e.size()+1):
		return errNotEnoughStarted
	case !via.works():
		return errTimeout
	case m.log*10 < e.committed*9:
		return errNotInSync
	}
	e.commit()
	m.Learner = false
	return nil
}

func (e *etcd) remove(via *member, id plan.ID) error {
	m := e.member(id)
	if m == nil {
		return errNotFound
	}
	needed := majority(e.size() - 1)
	switch {
	case !m.Learner && e.voters(func(o *member) bool { return o != m && started(o) }) < needed:
		return errNotEnoughStarted
	case !m.Learner && e.connected(via, m) && e.aged(via)-1 < needed:
		return errUnhealthy
	case !via.works():
		return errTimeout
	}
	e.commit()
	m.removed = true
	e.members = slices.DeleteFunc(e.members, func(o *member) bool { return o == m })
	return nil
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

func (e *etcd) list() []plan.Member {
	list := make([]plan.Member, len(e.members))
	for i, m := range e.members {
		list[i] = m.Member
	}
	return list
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
