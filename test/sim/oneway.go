package sim

import "time"

// direction is what still passes between a host and its peers.
type direction uint8

const (
	bothWays direction = iota
	// sendsOnly and receivesOnly lose every message of the other direction, so no new connection is made either.
	sendsOnly
	receivesOnly
	// dialsOnly and acceptsOnly are firewalls. raft does not mind who has made a connection, but a joiner must
	// connect to a peer, and the leader to the joiner to send it the database.
	dialsOnly
	acceptsOnly
)

var directionNames = [...]string{sendsOnly: "only sends to", receivesOnly: "only receives from", dialsOnly: "only connects to", acceptsOnly: "only accepts connections from"}

// oneWay is a host's fault towards one peer, or towards all if that is nil.
type oneWay struct {
	passes direction
	peer   *host
}

func (h *host) towards(peer *host) direction {
	if h == peer || (h.oneWay.peer != nil && h.oneWay.peer != peer) {
		return bothWays
	}
	return h.oneWay.passes
}

func carries(from, to *host) bool {
	return from.cutOff == to.cutOff && from.towards(to) != receivesOnly && to.towards(from) != sendsOnly
}

// connects is true if from could open a connection to a port of to.
func connects(from, to *host) bool {
	return carries(from, to) && carries(to, from) && !firewall(from, to)
}

func firewall(from, to *host) bool {
	return from.towards(to) == acceptsOnly || to.towards(from) == dialsOnly
}

func connectsEitherWay(a, b *host) bool { return connects(a, b) || connects(b, a) }

// overhears is true if a member gets the messages of one that does not get its own.
func overhears(to, from *host) bool {
	return to.up() && from.up() && !to.expired && !from.expired && carries(from, to) && !carries(to, from)
}

func (w *world) restrictFor(h *host, fault oneWay, d time.Duration) {
	h.oneWay = fault
	w.mendAfter(d, "the one-way partition of "+h.name, func() {
		if h.oneWay == fault {
			h.oneWay = oneWay{}
			w.resume(h)
		}
	})
}

func (w *world) partitionOneWay() string {
	h := pick(&w.dice, w.hosts, func(h *host) bool { return h.power != dead })
	if h == nil {
		return ""
	}
	fault, peers := oneWay{passes: oneOf(&w.dice, sendsOnly, receivesOnly, dialsOnly, acceptsOnly)}, "its peers"
	if w.dice.oneIn(2) {
		if fault.peer = pick(&w.dice, w.hosts, func(p *host) bool { return p != h && p.up() }); fault.peer != nil {
			peers = fault.peer.name
		}
	}
	if fault.passes == receivesOnly && fault.peer == nil {
		w.silence(h)
	}
	w.restrictFor(h, fault, w.spell())
	return h.name + " " + directionNames[fault.passes] + " " + peers
}

// port is one of the two on which the manager calls a host.
type port uint8

const (
	clientPort port = iota + 1
	agentPort
)

func (h *host) reachableOn(p port) bool { return h.reachable() && h.blocked != p }

// blocks spares the client port of a sole member that is being restarted. Nothing then tells the manager that member
// from one whose new settings keep it from serving, and it is rolled back.
func blocks(p port) func(*world, *host, time.Duration) {
	return func(w *world, h *host, d time.Duration) {
		sole := count(w.api.machines, func(m *machine) bool { return m.Ready }) == 1
		if p == clientPort && sole && w.api.record.Restart.Machine == h.name {
			return
		}
		h.blocked = p
		w.mendAfter(d, "the blocked port of "+h.name, func() { h.blocked = 0 })
	}
}
