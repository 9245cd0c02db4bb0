package sim

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// epoch is off the whole second, so that a timer which rounds the wrong way shows.
var epoch = time.Date(2030, 1, 1, 0, 0, 0, 7e8, time.UTC)

// clock hands out what only ever rises: time and identifiers.
type clock struct {
	now    time.Duration
	lastID plan.ID
}

func (c *clock) time() time.Time { return epoch.Add(c.now) }

func (c *clock) newID() plan.ID {
	c.lastID++
	return c.lastID
}

type address struct{ client, peer string }

func addressOf(n int) address {
	host := "https://h" + strconv.Itoa(n)
	return address{client: host + ":2379", peer: host + ":2380"}
}

type power int

const (
	booting power = iota
	on
	frozen
	dead
)

// flaw is what is wrong with a host from its birth, and for good.
type flaw int

const (
	sound flaw = iota
	neverBoots
	cannotInstall
	cannotStart
	// firewalled fails the agent's check that it reaches its peers.
	firewalled
	// rejectedByPeers passes that check, but its peer traffic comes from an address that they refuse.
	rejectedByPeers
)

type agentState int

const (
	noAgent agentState = iota
	delivered
	installing
	installed
	told
)

type process int

const (
	stopped process = iota
	// crashing has exited with an error before it had data, so it is started again and again.
	crashing
	// calling is a joiner that waits for an answer from a listed peer.
	calling
	// launching has been restarted, and is up at the host's readyAt. deaf runs, but never serves.
	launching
	deaf
	// leaderless has seen no leader since it started, and serves nothing on its client port.
	leaderless
	serving
)

type host struct {
	name    string
	address address
	version string
	flaw    flaw
	power   power
	// readyAt is when the boot, or else the installation, ends.
	readyAt time.Duration

	// cutOff hosts reach only each other. hidden ones are out of the manager's reach alone.
	cutOff, hidden bool
	// beyondProxy is true while the proxy is down.
	beyondProxy bool
	oneWay      oneWay
	// blocked is a port that the manager cannot reach.
	blocked port
	boots   int
	// slow hosts take no new entries.
	slow bool
	// lost hosts know that their data or their address is gone.
	lost, moved bool
	// defragmenting members follow the leader, but answer no client. Those whose certificates have expired reach nobody.
	defragmenting, expired bool
	diskFull               bool
	// declaredOff hosts were named as powered off. If one serves again, that is the person's doing.
	declaredOff bool
	// surrendered hosts were let go by a restore.
	surrendered bool
	// idlesUntil is when a joiner whose own request came in a snapshot opens its client port.
	idlesUntil time.Duration
	// joinedIn is the pass in which a person started its member.
	joinedIn int
	// linkedAt is when its peer connections were made; missedAt is when its peers notice that it is silent.
	linkedAt, missedAt time.Duration

	agent agentState
	// key stands for the agent's own key, which a wipe changes.
	key     plan.ID
	process process
	peers   []plan.Member
	member  *member
	// namedPeersOnly is only reported: the model has no names in its certificates.
	namedPeersOnly bool

	updates
	recovery
	credential
}

func (h *host) up() bool { return h != nil && h.power == on && h.process >= leaderless }

func (h *host) reachable() bool { return h != nil && h.power == on && !h.hidden && !h.beyondProxy }

func linked(a, b *host) bool {
	return a.up() && b.up() && a.cutOff == b.cutOff && (a == b || (!a.expired && !b.expired)) &&
		(a.oneWay.passes|b.oneWay.passes == bothWays || connectsEitherWay(a, b))
}

func minorOf(version string) int { return int(version[2] - '0') }

// fleet is every host and every etcd cluster, and knows nothing of Kubernetes.
type fleet struct {
	clock
	hosts    []*host
	clusters []*etcd
	lateRequests
	// uncommittedIn counts down to the manager's change of membership that is left uncommitted.
	uncommittedIn int
	// idleJoins is true if the log is compacted, so that a learner of 3.6 or later idles.
	idleJoins bool
	// fall is what then becomes of the leader and its entry.
	fall func(*etcd)
}

func (f *fleet) at(url string) *host {
	return find(f.hosts, func(h *host) bool { return h.power != dead && (h.address.client == url || h.address.peer == url) })
}

func (f *fleet) step() {
	for _, h := range f.hosts {
		h.expired = h.endedBy(f.now)
	}
	for _, e := range f.clusters {
		e.step()
	}
	for _, h := range f.hosts {
		if h.power == booting && h.flaw != neverBoots && f.now >= h.readyAt {
			h.power = on
			f.restart(h)
		}
		switch {
		case h.power != on:
		case h.agent == installing && h.installs() && f.now >= h.readyAt:
			h.agent = installed
		case h.process == launching && f.now >= h.readyAt:
			f.restart(h)
		case h.process == crashing || h.process == calling:
			f.join(h)
		case h.up() && h.member.removed && slices.ContainsFunc(h.member.cluster.members, func(m *member) bool { return linked(h, m.host) }):
			h.process = stopped
		}
	}
}

func (h *host) installs() bool { return h.flaw != cannotInstall && h.args != missingArgs }

func (h *host) starts() bool { return h.flaw != cannotStart && !faulty(h.args) }

func (f *fleet) restart(h *host) {
	h.process, h.defragmenting, h.idlesUntil = stopped, false, 0
	switch {
	case h.agent != told || h.lost || h.fenced():
	case h.member != nil && (h.args == fatalArgs || minorOf(h.version) < h.member.cluster.minor):
	case h.member != nil && h.args == deafArgs:
		h.process = deaf
	case h.member != nil:
		h.process, h.linkedAt, h.member.minor = leaderless, f.now, minorOf(h.version)
	case h.peers != nil:
		h.process = crashing
	}
}

func (f *fleet) seed(h *host) {
	if e := f.found(h); e != nil {
		f.restart(h)
		e.step()
	}
}

// found writes the data of a cluster of one. The log starts long, so that a tenth of it is more than a few entries.
func (f *fleet) found(h *host) *etcd {
	h.agent = told
	if !h.starts() {
		return nil
	}
	e := &etcd{clock: &f.clock, id: f.newID(), minor: minorOf(h.version), live: usualSize}
	h.member = &member{Member: plan.Member{ID: f.newID(), PeerURL: h.address.peer}, cluster: e, host: h, minor: e.minor, log: 1000}
	h.member.size, h.member.inUse = e.live, e.live
	e.members = []*member{h.member}
	f.clusters = append(f.clusters, e)
	return e
}

// start gives a host its --initial-cluster, which means nothing once there is data.
func (f *fleet) start(h *host, peers []plan.Member) {
	if h.agent = told; h.member == nil && !h.lost {
		h.peers = peers
		f.join(h)
	}
}

func (f *fleet) join(h *host) {
	h.process = crashing
	var e *etcd
	hung := false
	for _, peer := range h.peers {
		p := f.at(peer.PeerURL)
		if p.up() && connects(h, p) && !p.member.removed {
			e = p.member.cluster
		}
		hung = hung || (p != nil && p.power == frozen)
	}
	if e == nil || !h.starts() || minorOf(h.version) < e.minor || e.downgrade != 0 ||
		!slices.EqualFunc(h.peers, e.members, func(p plan.Member, m *member) bool { return p.PeerURL == m.PeerURL }) {
		return
	}
	m := find(e.members, func(m *member) bool { return m.PeerURL == h.address.peer })
	switch {
	case m == nil || started(m):
	case h.flaw == rejectedByPeers || (hung && minorOf(h.version) == 5):
		h.process = calling
	default:
		h.member, m.host, m.minor = m, h, minorOf(h.version)
		if f.restart(h); f.idleJoins && m.Learner && m.minor > 5 {
			h.idlesUntil = f.now + 7*time.Second
		}
		e.step()
	}
}

// idle is a learner that has caught up, and answers no client.
func (f *fleet) idle(h *host) bool {
	return f.now < h.idlesUntil && h.process == serving && h.member.Learner
}

// silence comes before anything that stops a host's packets without closing its connections.
func (f *fleet) silence(h *host) {
	if h.up() && !h.cutOff {
		h.missedAt = f.now + ageing
	}
}

// resume keeps the connections of a host that nobody has missed yet.
func (f *fleet) resume(h *host) {
	if f.now >= h.missedAt {
		h.linkedAt = f.now
	}
	h.missedAt = 0
}

func (f *fleet) freeze(h *host) {
	f.silence(h)
	h.power = frozen
}

func (f *fleet) reboot(h *host, downtime time.Duration) {
	h.power, h.process, h.readyAt, h.missedAt = booting, stopped, f.now+downtime, 0
	h.boots++
}

func (f *fleet) kill(h *host) {
	f.silence(h)
	h.power, h.process = dead, stopped
}

func (f *fleet) dropData(h *host) {
	if h.member != nil {
		h.member.host = nil
	}
	h.member, h.peers, h.process = nil, nil, stopped
}

func (f *fleet) destroy(h *host) {
	f.dropData(h)
	h.power = dead
	f.hosts = slices.DeleteFunc(f.hosts, func(o *host) bool { return o == h })
}

var storageVersions = [...]string{5: "3.5.0", 6: "3.6.0", 7: "3.7.0", 8: "3.8.0"}

// probe is what the manager gets from a client URL.
func (f *fleet) probe(url string) plan.Probe {
	h := f.at(url)
	switch {
	case !h.reachableOn(clientPort) || h.expired || h.defragmenting || h.process == calling || h.process == deaf || h.process == leaderless || f.idle(h):
		return plan.Probe{}
	case h.process != serving:
		return plan.Probe{Answer: plan.Refused, Detail: "connection refused"}
	}
	m, e := h.member, h.member.cluster
	p := plan.Probe{
		Answer: plan.Answered, ClusterID: e.id, MemberID: m.ID, Version: h.version,
		Committed: m.log, Applied: m.log, Alarms: e.alarms,
		Revision: int64(m.log), Size: m.size, InUse: m.inUse, Quota: quota,
	}
	if m.minor > 5 {
		downgrade := m.downgrade
		if e.follows(m) {
			downgrade = e.downgrade
		}
		p.StorageVersion, p.Downgrade = storageVersions[e.minor], strings.TrimSuffix(storageVersions[downgrade], ".0")
	}
	// A learner never campaigns, so it goes on naming a leader that it has lost.
	if e.leader != nil && (m.Learner || e.follows(m) || (!m.removed && overhears(h, e.leader.host))) {
		p.Leader = e.leader.ID
	}
	if !m.Learner && m.works() {
		p.Answer, p.Members = plan.Serving, e.list()
	}
	return p
}

// askAgent is what the manager gets from an agent port, given the key that it has pinned, if any.
func (m *manager) askAgent(h *host, pin plan.ID) plan.Host {
	switch {
	case !h.reachableOn(agentPort) || m.now < h.backAt:
		return plan.Host{}
	case pin != 0 && pin != h.key:
		return plan.Host{Stage: plan.HostStranger, Detail: "another key answers"}
	case h.moved:
		return plan.Host{Stage: plan.HostLost, Detail: "the address has changed"}
	case pin == 0:
		return plan.Host{Stage: plan.HostFresh}
	}
	a := h.stage()
	a.Agent, a.Outdated = true, h.program != m.release && h.rejected != m.release
	a.Idle, a.NamedPeersOnly = m.idle(h), h.namedPeersOnly
	if a.DiskFree = 8 * quota; h.diskFull {
		a.DiskFree = 1
	}
	a.Expiry, a.Issuer, a.Trust = instant(h.expiry), h.issuer.String(), h.trust.String()
	a.Staged, a.Reverted, a.Restored, a.Fence = h.staging(m.now), h.reverted, h.prepared.job(m.now), h.viewFence(m.now)
	if h.agent >= installed {
		a.Settings = h.settings()
	}
	if a.Restored.Done {
		m.oracle.about(pin).preparedFor = h.prepared.token
	}
	return a
}

func (h *host) stage() plan.Host {
	switch {
	case h.fenced():
		return plan.Host{Stage: plan.HostStopped, Detail: "etcd is fenced"}
	case h.lost:
		return plan.Host{Stage: plan.HostLost, Detail: "the data is gone"}
	case h.agent < installing:
		return plan.Host{Stage: plan.HostFresh}
	case h.agent == installing && !h.installs():
		return plan.Host{Stage: plan.HostInstallFailed, Detail: "GET etcd.tar.gz: 404"}
	case h.agent == installing:
		return plan.Host{Stage: plan.HostInstalling}
	case h.agent == installed:
		return plan.Host{Stage: plan.HostInstalled}
	case h.process <= crashing:
		return plan.Host{Stage: plan.HostStopped, Detail: "etcd exited"}
	}
	return plan.Host{Stage: plan.HostRunning}
}
