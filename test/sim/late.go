package sim

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	// retransmission is how long Linux goes on sending what a closed connection has left.
	retransmission = 100 * time.Second
	// apiTimeout is how long the API server works on a request.
	apiTimeout = time.Minute
)

var errLate = errors.New("no answer in time")

// recipient is whom a request is for.
type recipient uint8

const (
	toEtcd recipient = iota
	toAgent
	toAPI
)

// lateRequests take effect after the manager has seen them fail. Only their recipient's own checks hold then.
type lateRequests struct {
	// lateIn counts down, for each recipient, to the request that is late.
	lateIn [toAPI + 1]int
	// lateBy is how late it is. If it is zero the dice decide, and what becomes of the host meanwhile.
	lateBy time.Duration
	// inFlight are those that may arrive at any moment, also between a plan and its action.
	inFlight []*lateRequest
	// outstanding counts all that have not arrived.
	outstanding int
}

type lateRequest struct {
	what   string
	sentAt time.Duration
	sender *memory
	// removalsKnown is the oracle's count of the removals that the sender could know of.
	removalsKnown int
	do            func() error
}

func willBeLate(to recipient, among int) func(*world) string {
	return func(w *world) string {
		w.lateIn[to] = 1 + w.dice.below(among)
		return "soon"
	}
}

func (w *world) isLate(to recipient) bool {
	if w.lateIn[to] == 0 {
		return false
	}
	w.lateIn[to]--
	return w.lateIn[to] == 0
}

func (w *world) arrive(r *lateRequest) {
	if r.do == nil {
		return
	}
	w.inFlight = slices.DeleteFunc(w.inFlight, func(other *lateRequest) bool { return other == r })
	w.react()
	w.say("the late", r.what, "arrives")
	w.oracle.landing, w.oracle.sentAt, w.oracle.sender, w.oracle.removalsKnown = true, r.sentAt, r.sender, r.removalsKnown
	if err := r.do(); err != nil {
		w.say("and is refused:", err.Error())
	} else {
		w.seen["a late request takes effect"]++
	}
	r.do, w.oracle.landing = nil, false
	w.outstanding--
	w.react()
}

func (w *world) arriveAfter(d time.Duration, r *lateRequest) {
	r.sentAt, r.sender, r.removalsKnown = w.now, w.manager.memory, w.oracle.removalsProbed
	w.outstanding++
	w.mendAfter(d, "the delay of "+r.what, func() { w.arrive(r) })
}

// overtake lets a late request arrive just before an action, and returns what the action was planned on.
func (m *manager) overtake(known *objects) *objects {
	if len(m.inFlight) == 0 || m.lateBy > 0 || !m.dice.oneIn(3) {
		return known
	}
	known, m.ambushed = known.clone(), true
	m.arrive(m.inFlight[0])
	return known
}

// delayAt holds a request up on its way to a host. A reboot or a restart of its recipient ends it.
func (w *world) delayAt(h *host, step plan.Step, do func() error) error {
	boots := h.boots
	r := &lateRequest{what: string(step.Action) + " for " + h.name, do: func() error {
		if h.power != on || h.boots != boots {
			return errDropped
		}
		return do()
	}}
	d, way := w.lateBy, w.dice.below(4)
	switch {
	case d == 0 && way == 0:
		d = w.spell()
		w.freezeFor(h, d)
	case d == 0 && way == 1:
		// The manager's packets arrive, and no more of the host's.
		w.hideFor(h, w.spell())
	default:
		d = cmp.Or(d, min(w.spell(), retransmission))
		// etcd has no compare-and-swap with which to notice a new leader within a pass.
		if step.Action != plan.MoveLeader {
			w.inFlight = append(w.inFlight, r)
		}
	}
	w.arriveAfter(d, r)
	w.react()
	return errLate
}

// delayChange holds a call up before etcd's checks of the quorum, or after them: a follower forwards a
// proposal to whoever leads by then.
func (m *manager) delayChange(via *member, step plan.Step, change entry) error {
	e := via.cluster
	checked := step.Action != plan.Promote && change.action != "" && m.dice.oneIn(2) && e.admit(via, change) == nil
	return m.delayAt(via.host, step, func() error {
		switch {
		case !via.host.up():
			return errDropped
		case checked:
			return m.landChange(e, change, e.validate(via, change))
		case change.action != "":
			return m.landChange(e, change, e.admit(via, change))
		}
		return e.maintain(via, step)
	})
}

func (w *world) landChange(e *etcd, change entry, refusal error) error {
	if refusal != nil {
		return refusal
	}
	w.oracle.changingLate(e, change)
	return e.propose(change)
}

// delayCommand keeps what the request was made of: the objects, the certificates and the host's token.
func (m *manager) delayCommand(known *objects, h *host, step plan.Step) error {
	known = known.clone()
	signed, before, token := m.signMember(), h.credential, h.fence
	return m.delayAt(h, step, func() error {
		starts := step.Action == plan.StartSeed || step.Action == plan.StartLearner
		switch {
		case m.now < h.backAt:
			return errDropped
		case h.fence != token && (starts || (step.Action == plan.FenceHosts && h.fence != step.Token)):
			return errOtherToken
		case step.Action == plan.RenewCertificates && h.expiry != before.expiry:
			return errors.New("the certificates are for an earlier key")
		}
		last := h.credential
		err := m.obey(known, h, step)
		switch {
		case h.credential == last:
		case step.Action == plan.RenewCertificates:
			h.issuer, h.expiry = signed.issuer, signed.expiry
		case starts || step.Action == plan.StartRestored:
			h.credential = signed
		}
		return err
	})
}

func (w *world) delayWrite(what string, do func() error) error {
	r, d := &lateRequest{what: what, do: do}, cmp.Or(w.lateBy, min(w.spell(), apiTimeout))
	w.inFlight = append(w.inFlight, r)
	w.arriveAfter(d, r)
	return errLate
}

func (m *manager) delayRecord(known *objects, record plan.Record) error {
	known = known.clone()
	return m.delayWrite("record", func() error { return m.swapRecord(known, record) })
}

// delayPatch keeps the patch's resource version. A deletion has none, and only names the Machine.
func (m *manager) delayPatch(seen machine, step plan.Step) error {
	return m.delayWrite(string(step.Action)+" of "+seen.Name, func() error {
		if live := m.api.machine(seen.Name); live != nil && step.Action == plan.DeleteMachine {
			seen.resourceVersion = live.resourceVersion
		}
		return m.patch(&seen, func(live *machine) { m.change(live, step) })
	})
}

// delayCreation keeps the seal that the Machine was sent with.
func (m *manager) delayCreation(c *config, step plan.Step, aliases []string) error {
	sealedBy := m.api.ca.agents.current
	return m.delayWrite("creation of "+c.name, func() error {
		err := m.makeMachine(c, step, aliases)
		if err == nil {
			m.api.machine(c.name).sealedBy = sealedBy
		}
		return err
	})
}

func (m *manager) delayDiscard(seen config) error {
	return m.delayWrite("deletion of the pieces of "+seen.name, func() error { return m.discard(seen) })
}
