package sim

import (
	"slices"
	"strconv"
	"time"
)

const (
	// leaseDuration is how long a manager must stall before another takes over.
	leaseDuration = 15 * time.Second
	// renewDeadline is how long it then goes on, trying to renew the lease, before it exits.
	renewDeadline = 10 * time.Second
)

// overlap is a manager that has lost its lease without knowing. Between passes the manager's memory is its successor's.
type overlap struct {
	// deposed runs until exitsAt.
	deposed *memory
	exitsAt time.Duration
	// successor is set while the deposed one finishes the pass in which it stalled.
	successor *memory
	// inPass is true during any pass, and nested during one that runs in the middle of another.
	inPass, nested bool
}

func (o *overlap) twoManagers() bool { return o.deposed != nil || o.nested }

func (w *world) loseLease() string {
	passes := w.dice.below(oneOf(&w.dice, 4, 32))
	if w.manager.twoManagers() {
		return ""
	}
	w.manager.stall(func() {
		var p pacer
		for i := 0; i < passes && w.oracle.broken == "" && !w.api.cluster.gone; i++ {
			p.run(w, 2*time.Second)
		}
	})
	return "and wakes after " + strconv.Itoa(passes) + " passes of its successor"
}

// stall stops the manager wherever it is, while another takes the lease and does meanwhile.
func (m *manager) stall(meanwhile func()) {
	old, next := m.memory, newMemory()
	if old.lag.kinds == 0 {
		old.lag = lag{kinds: m.dice.below(lagAll + 1), at: m.api.clone()}
	}
	m.say("the manager stalls, and another takes the lease")
	m.interleave(next, func() {
		m.crash()
		m.advance(leaseDuration)
		meanwhile()
	})
	m.deposed, m.exitsAt = old, m.now+renewDeadline
	if m.inPass {
		m.successor = next
	} else {
		m.memory = next
	}
}

// interleave runs another process, and then goes on with what this one had seen.
func (m *manager) interleave(other *memory, run func()) {
	own, seen, inPass, tampered := m.memory, m.oracle.suspendPass(), m.inPass, m.tampered
	m.memory, m.nested = other, true
	run()
	m.memory, m.nested, m.inPass, m.tampered, m.ambushed = own, false, inPass, tampered, true
	m.oracle.resumePass(seen)
}

// yield may let the deposed manager make a pass, at any moment of its successor's.
func (m *manager) yield() {
	switch {
	case m.deposed == nil || m.nested || m.successor != nil:
	case m.now >= m.exitsAt:
		m.deposed = nil
	case !m.api.cluster.gone && m.dice.oneIn(3):
		if m.dice.oneIn(2) {
			m.deposed.lag = lag{}
		}
		m.say("the old manager makes a pass")
		m.interleave(m.deposed, func() {
			if m.pass().Acts() {
				m.seen["a manager acts without the lease"]++
			}
		})
		m.say("the new manager goes on")
	}
}

func (m *manager) endPass() {
	if m.inPass = false; m.successor != nil {
		m.memory, m.successor = m.successor, nil
	}
}

// suspendedPass is what the oracle knew of a pass when another began.
type suspendedPass struct {
	pass           int
	facts          []facts
	audible        []*host
	committed      uint64
	hadQuorum      bool
	removalsProbed int
}

func (o *oracle) suspendPass() suspendedPass {
	return suspendedPass{o.pass, slices.Clone(o.facts), slices.Clone(o.audible), o.committed, o.hadQuorum, o.removalsProbed}
}

// resumePass credits a pass with no answer that only the other manager got.
func (o *oracle) resumePass(p suspendedPass) {
	o.pass++
	for i := range o.facts {
		f := &o.facts[i]
		if f.failed >= p.pass {
			f.failed = o.pass
		}
		if i < len(p.facts) && p.facts[i].answered == p.pass {
			f.answered = o.pass
		}
		if i < len(p.facts) && p.facts[i].served == p.pass {
			f.served = o.pass
		}
	}
	o.audible, o.committed, o.hadQuorum = p.audible, p.committed, o.hadQuorum || p.hadQuorum
	o.removalsProbed = p.removalsProbed
}
