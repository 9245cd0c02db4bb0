package sim

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// system is etcd or its model. Members go by name, and calls go through the seed unless they name another.
type system interface {
	addLearner(name string) error
	promote(name string) error
	remove(name string) error
	moveLeader(via, heir string) error
	put(via string) error
	raiseAlarm(name string) error
	disarm(name string) error

	// start returns once the member has caught up, or errExited.
	start(name string, how launch) error
	// exit returns errExited once a member has ended by itself.
	exit(name string) error
	kill(name string) error
	freeze(name string) error
	// thaw returns once the cluster takes writes.
	thaw(name string) error
	// removeUnheard freezes a voter without which nothing commits, and then removes a learner.
	removeUnheard(voter, learner string) error
	// shutOut restarts a member where no peer can connect to it, and returns once it takes writes.
	shutOut(name string) error
	// age lets well over five seconds pass.
	age() error
	membership() string
}

type launch int

const (
	properly launch = iota
	withStalePeers
	withOlderMinor
)

var errExited = errors.New("the process exited")

type operation struct {
	what string
	do   func(system) error
	want error
	// hasty operations get their outcome only within five seconds of the last start or freeze.
	hasty bool
}

func starts(name string, how launch) func(system) error {
	return func(s system) error { return s.start(name, how) }
}

func call(method func(system, string) error, name string) func(system) error {
	return func(s system) error { return method(s, name) }
}

func moves(via, heir string) func(system) error {
	return func(s system) error { return s.moveLeader(via, heir) }
}

// script starts from the seed "a".
var script = []operation{
	{what: "a sole voter takes a learner at once", do: call(system.addLearner, "b")},
	{what: "a repeated add", do: call(system.addLearner, "b"), want: errExists},
	{what: "a second learner", do: call(system.addLearner, "c"), want: errTooManyLearners},
	{what: "promoting a learner that never started", do: call(system.promote, "b"), want: errNotInSync},
	{what: "a start with a stale initial cluster", do: starts("b", withStalePeers), want: errExited},
	{what: "a start with the current one", do: starts("b", properly)},
	{what: "a write through a learner", do: call(system.put, "b"), want: errLearner},
	{what: "moving leadership to a learner", do: moves("a", "b"), want: errBadTransferee},
	{what: "promoting it", do: call(system.promote, "b")},
	{what: "an add while the second voter is young", do: call(system.addLearner, "c"), want: errUnhealthy, hasty: true},
	{what: "a repeated promotion", do: call(system.promote, "b"), want: errNotLearner},
	{what: "time passes", do: system.age},
	{what: "the add once it has aged", do: call(system.addLearner, "c")},
	{what: "a start with an older minor version", do: starts("c", withOlderMinor), want: errExited},
	{what: "the third starts", do: starts("c", properly)},
	{what: "and is promoted", do: call(system.promote, "c")},
	{what: "and dies", do: call(system.kill, "c")},
	{what: "time passes", do: system.age},
	{what: "an add with one of three dead", do: call(system.addLearner, "d"), want: errUnhealthy},
	{what: "removing a live voter then", do: call(system.remove, "b"), want: errUnhealthy},
	{what: "removing the dead one", do: call(system.remove, "c")},
	{what: "a repeated removal", do: call(system.remove, "c"), want: errNotFound},
	{what: "the add after that", do: call(system.addLearner, "d")},
	{what: "the learner starts", do: starts("d", properly)},
	{what: "and dies", do: call(system.kill, "d")},
	{what: "promoting a dead learner", do: call(system.promote, "d")},
	{what: "it has an alarm", do: call(system.raiseAlarm, "d")},
	{what: "and is removed", do: call(system.remove, "d")},
	{what: "a write while the alarm outlives it", do: call(system.put, "a"), want: errAlarm},
	{what: "the alarm is disarmed", do: call(system.disarm, "d")},
	{what: "a write after that", do: call(system.put, "b")},
	{what: "another learner", do: call(system.addLearner, "e")},
	{what: "starts", do: starts("e", properly)},
	{what: "and is removed", do: call(system.remove, "e")},
	{what: "so it exits", do: call(system.exit, "e"), want: errExited},
	{what: "a last learner", do: call(system.addLearner, "f")},
	{what: "starts", do: starts("f", properly)},
	{what: "and is promoted", do: call(system.promote, "f")},
	{what: "time passes", do: system.age},
	{what: "a learner that never starts", do: call(system.addLearner, "c")},
	{what: "moving leadership through a follower", do: moves("b", "f"), want: errNotLeader},
	{what: "moving it through the leader", do: moves("a", "b")},
	{what: "and back", do: moves("b", "a")},
	{what: "a voter falls silent", do: call(system.freeze, "f")},
	{what: "removing a healthy one before that is noticed", do: call(system.remove, "b"), hasty: true},
	{what: "a write after that", do: call(system.put, "a"), want: errTimeout},
	{what: "the voter returns", do: call(system.thaw, "f")},
	{what: "a removal that only the leader has in its log", do: func(s system) error { return s.removeUnheard("f", "c") }, want: errTimeout},
	{what: "commits after its timeout", do: call(system.thaw, "f")},
	{what: "so it cannot be repeated", do: call(system.remove, "c"), want: errNotFound},
	{what: "a voter that only makes connections still serves", do: call(system.shutOut, "f")},
	{what: "time passes", do: system.age},
	{what: "but does not count for an add", do: call(system.addLearner, "c"), want: errUnhealthy},
}

func TestTheModelFollowsTheScript(t *testing.T) {
	m := newModel("3.6.18")
	for _, op := range script {
		if got := op.do(m); !errors.Is(got, op.want) {
			t.Fatalf("%s: got %v, want %v", op.what, got, op.want)
		}
	}
}

// A hasty operation that a slow machine made late is no failure: the model is then late too, and must still agree.
func TestTheModelAgreesWithRealEtcd(t *testing.T) {
	for _, version := range []string{"3.5.37", "3.6.18", "3.7.5"} {
		t.Run(version[:3], func(t *testing.T) {
			t.Parallel()
			actual, m := newRealEtcd(t, minorOf(version)), newModel(version)
			for _, op := range script {
				if version[:3] == "3.5" && strings.Contains(op.what, "older minor") {
					continue // no older release is supported
				}
				var got error
				if op.hasty {
					got = op.do(actual)
					if !errors.Is(got, op.want) && time.Since(actual.disturbed) > ageing/2 {
						t.Logf("%s came late", op.what)
						m.pass(2 * ageing)
					}
				}
				want := op.do(m)
				if !op.hasty {
					actual.expect(want)
					got = op.do(actual)
				}
				if !errors.Is(got, want) {
					t.Fatalf("%s: etcd says %v, and the model %v", op.what, got, want)
				}
				if got, want := actual.membership(), m.membership(); got != want {
					t.Fatalf("%s: etcd lists %s, and the model %s", op.what, got, want)
				}
			}
		})
	}
}

func describe(members []plan.Member) string {
	var entries []string
	for _, m := range members {
		entry := "voter:" + m.Name
		if m.Learner {
			entry = "learner:" + m.Name
		}
		entries = append(entries, entry)
	}
	slices.Sort(entries)
	return listOf(entries)
}

type model struct {
	fleet   fleet
	etcd    *etcd
	version string
	ids     map[string]plan.ID
}

func newModel(version string) *model {
	m := &model{version: version, ids: map[string]plan.ID{}}
	for i, name := range strings.Split("abcdef", "") {
		m.fleet.hosts = append(m.fleet.hosts, &host{name: name, address: addressOf(i), version: version, power: on})
	}
	m.fleet.seed(m.host("a"))
	m.etcd, m.ids["a"] = m.seed().cluster, m.seed().ID
	return m
}

func (m *model) host(name string) *host { return m.fleet.hosts[name[0]-'a'] }

func (m *model) seed() *member { return m.host("a").member }

func (m *model) pass(d time.Duration) {
	m.fleet.now += d
	m.fleet.step()
}

func (m *model) then(err error) error {
	m.pass(0)
	return err
}

func (m *model) addLearner(name string) error {
	err := m.etcd.add(m.seed(), plan.Member{PeerURL: m.host(name).address.peer, Learner: true})
	if err == nil {
		m.ids[name] = m.fleet.lastID
	}
	return m.then(err)
}

func (m *model) promote(name string) error { return m.then(m.etcd.promote(m.seed(), m.ids[name])) }

func (m *model) remove(name string) error { return m.then(m.etcd.remove(m.seed(), m.ids[name])) }

func (m *model) moveLeader(via, heir string) error {
	return m.then(m.etcd.moveLeader(m.host(via).member, m.ids[heir]))
}

func (m *model) put(via string) error { return m.etcd.put(m.host(via).member) }

func (m *model) raiseAlarm(name string) error {
	m.etcd.alarms = []plan.Alarm{{Member: m.ids[name], Type: "NOSPACE"}}
	return nil
}

func (m *model) disarm(string) error {
	m.etcd.alarms = nil
	return nil
}

func (m *model) start(name string, how launch) error {
	h, peers := m.host(name), m.etcd.list()
	h.version = m.version
	switch how {
	case withStalePeers:
		peers = append(peers, plan.Member{PeerURL: m.host("f").address.peer})
	case withOlderMinor:
		h.version = versions[slices.Index(versions, m.version)-1]
	}
	m.fleet.start(h, peers)
	return m.exit(name)
}

// exit also keeps the process down, as nothing restarts the real one.
func (m *model) exit(name string) error {
	if h := m.host(name); h.process <= crashing {
		h.process = stopped
		return errExited
	}
	return nil
}

func (m *model) kill(name string) error {
	m.host(name).process = stopped
	return m.then(nil)
}

func (m *model) freeze(name string) error {
	m.fleet.freeze(m.host(name))
	return m.then(nil)
}

func (m *model) thaw(name string) error {
	m.host(name).power = on
	m.fleet.resume(m.host(name))
	m.pass(electionTime)
	return m.put("a")
}

func (m *model) removeUnheard(voter, learner string) error {
	m.etcd.holdNext = true
	err := m.etcd.remove(m.seed(), m.ids[learner])
	m.fleet.freeze(m.host(voter))
	return m.then(err)
}

func (m *model) shutOut(name string) error {
	m.host(name).oneWay.passes = dialsOnly
	m.fleet.restart(m.host(name))
	m.pass(0)
	return m.put(name)
}

func (m *model) age() error {
	m.pass(2 * ageing)
	return nil
}

func (m *model) membership() string { return describe(m.etcd.list()) }
