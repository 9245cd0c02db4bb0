package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

var (
	errCrash     = errors.New("the manager crashed")
	errReplyLost = errors.New("the reply was lost")
	errDropped   = errors.New("the request was lost")
	errConflict  = errors.New("the object has changed")
	errNoAgent   = errors.New("the agent does not answer")
	errWitness   = errors.New("a witness no longer answers")
	errNoRoute   = errors.New("the joiner does not reach its peers")
)

// act carries a step out. known is what the step was planned on, and may be out of date by now.
func (m *manager) act(known *objects, step plan.Step) error {
	m.oracle.attempting(known, step)
	var err error
	switch step.Action {
	case plan.Prepare:
		err = m.prepareAll(known, step.Machines)
	case plan.CreateMachine:
		err = m.create(known, step)
	case plan.StartSeed, plan.StartLearner:
		err = m.startEtcd(known.machine(step.Machine), step)
	case plan.AddLearner, plan.Promote, plan.MoveLeader, plan.RemoveMember:
		err = m.changeEtcd(known, step)
	case plan.OfferEndpoints:
		err = m.writeAll(
			func() error {
				m.api.controlPlane.asked = step.Record.Endpoints
				return nil
			},
			func() error { return m.store(known, step) })
	default:
		err = m.write(func() error { return m.store(known, step) })
	}

	if err != nil {
		m.say(string(step.Action), "fails:", step.Message, "-", err.Error())
		m.holdBack(step.Attempt(), err)
		return err
	}
	m.say(string(step.Action)+":", step.Message)
	m.seen[string(step.Action)]++
	if m.transcript != nil {
		m.done = append(m.done, step)
	}
	if step.Action == plan.StartSeed || step.Action == plan.StartLearner {
		m.setbacks[step.Attempt()], m.expiry[step.Attempt()] = plan.Setback{Routine: true}, m.now+time.Second
	}
	return nil
}

func (m *manager) holdBack(attempt plan.Attempt, err error) {
	routine := errors.Is(err, errUnhealthy) || errors.Is(err, errNotInSync)
	delay := 50 * time.Millisecond
	if !routine {
		delay += m.dice.upTo(10 * time.Second)
	}
	m.setbacks[attempt], m.expiry[attempt] = plan.Setback{Detail: err.Error(), Routine: routine}, m.now+delay
}

// write is every external write, and so the one place where requests, replies and the manager get lost.
func (m *manager) write(do func() error) error {
	m.writes++
	var mishap error
	if m.mishapIn--; m.mishapIn == 0 {
		mishap = m.mishap
		m.seen[mishap.Error()]++
	}
	if errors.Is(mishap, errDropped) {
		return mishap
	}
	err := do()
	m.react()
	if mishap != nil {
		return mishap
	}
	return err
}

func (m *manager) store(known *objects, step plan.Step) error {
	api := m.api
	switch step.Action {
	case plan.WakeControlPlane:
		api.controlPlane.woken = true
	case plan.WriteRecord, plan.OfferEndpoints:
		if known.record.resourceVersion != api.record.resourceVersion {
			return errConflict
		}
		m.oracle.recording(known, step.Record)
		api.record.set(step.Record)
	case plan.ClearAck:
		if known.cluster.resourceVersion != api.cluster.resourceVersion {
			return errConflict
		}
		api.cluster.edit().ack = plan.Ack{}
	case plan.IssueClientSecret:
		api.secret = true
	case plan.Finalize:
		api.cluster.edit().gone = true
	case plan.DiscardLeftover:
		if c := api.config(step.Machine); c != nil && c.host != nil {
			m.oracle.destroying(c.host)
			m.destroy(c.host)
		}
		api.dropConfig(step.Machine)
	default:
		return m.patch(known.machine(step.Machine), func(live *machine) { m.change(live, step) })
	}
	return nil
}

func (m *manager) patch(seen *machine, change func(*machine)) error {
	live := m.api.machine(seen.Name)
	if live == nil || live.resourceVersion != seen.resourceVersion {
		return errConflict
	}
	change(live.edit())
	return nil
}

func (m *manager) change(live *machine, step plan.Step) {
	switch step.Action {
	case plan.Adopt:
		live.Ownership, live.Hooked = plan.Owned, live.Hooked || !live.Deleting
	case plan.Hook:
		live.Hooked = true
	case plan.RecordMember:
		live.MemberID, live.AddedAt = step.Member, m.time()
	case plan.LabelReady:
		live.Ready = true
	case plan.Release:
		live.Ownership = plan.Released
	case plan.DeleteMachine:
		live.Deleting = true
	case plan.Unhook:
		live.Hooked = false
	default:
		panic("the model does not know the action " + step.Action)
	}
	live.exposed = live.exposed && !live.Hooked
}

// create writes the config, the InfraMachine and the Machine.
func (m *manager) create(known *objects, step plan.Step) error {
	revision, version := known.cluster.spec.Revision, known.cluster.spec.Version
	if like := known.machine(step.Like); like != nil {
		revision, version = like.config.revision, like.config.version
	}
	c := m.api.config(step.Machine)
	return m.writeAll(
		func() error {
			if c == nil {
				c = m.addConfig(revision, version)
			}
			return nil
		},
		func() error { return nil },
		func() error {
			m.say("made", c.name, "at", m.addMachine(c, step.FailureDomain).config.host.address.client)
			return nil
		})
}

func (m *manager) writeAll(writes ...func() error) error {
	for _, do := range writes {
		if err := m.write(do); err != nil {
			return err
		}
	}
	return nil
}

func (m *manager) prepareAll(known *objects, names []string) error {
	for _, name := range names {
		err := m.prepare(known.machine(name))
		if errors.Is(err, errCrash) {
			return err
		}
		if err != nil {
			m.say("preparing", name, "fails:", err.Error())
			m.holdBack(plan.Attempt{Action: plan.Prepare, Machine: name}, err)
		}
	}
	return nil
}

// prepare delivers the agent, records its address and pin, and has it install etcd.
func (m *manager) prepare(seen *machine) error {
	h := m.hostOf(seen)
	if !h.reachable() || (seen.pin != 0 && seen.pin != h.key) {
		return errNoAgent
	}
	return m.writeAll(
		func() error {
			h.agent = max(h.agent, delivered)
			return nil
		},
		func() error {
			return m.patch(seen, func(live *machine) { live.ClientURL, live.PeerURL, live.pin = h.address.client, h.address.peer, h.key })
		},
		func() error {
			h.agent, h.readyAt = max(h.agent, installing), m.now+m.dice.upTo(time.Second)
			return nil
		})
}

func (m *manager) agentOf(seen *machine) *host {
	if h := m.hostOf(seen); h.reachable() && h.key == seen.pin && h.agent >= installed && !h.lost {
		return h
	}
	return nil
}

func (m *manager) startEtcd(seen *machine, step plan.Step) error {
	h := m.agentOf(seen)
	if h == nil {
		return errNoAgent
	}
	return m.write(func() error {
		switch {
		case step.Action == plan.StartLearner:
			m.start(h, step.Peers)
		case h.agent == installed:
			m.seed(h)
		}
		return nil
	})
}

func (m *manager) changeEtcd(known *objects, step plan.Step) error {
	if slices.ContainsFunc(step.Witnesses, func(witness plan.Member) bool {
		h := m.at(witness.ClientURL)
		return !h.reachable() || !h.up() || h.member.ID != witness.ID || !h.member.works()
	}) {
		return errWitness
	}
	if step.Joiner != "" {
		h := m.agentOf(known.machine(step.Joiner))
		if h == nil {
			return errNoAgent
		}
		if h.flaw == firewalled || slices.ContainsFunc(step.Witnesses, func(witness plan.Member) bool { return m.at(witness.ClientURL).cutOff != h.cutOff }) {
			return errNoRoute
		}
	}
	h := m.at(step.Via)
	if !h.reachable() || !h.up() {
		return errTimeout
	}
	via, e := h.member, h.member.cluster
	m.oracle.changing(known, e, step)
	return m.write(func() error {
		switch step.Action {
		case plan.AddLearner:
			return e.add(via, plan.Member{PeerURL: known.machine(step.Machine).PeerURL, Learner: true})
		case plan.Promote:
			return e.promote(via, step.Member)
		case plan.MoveLeader:
			return e.moveLeader(via, step.Member)
		}
		return e.remove(via, step.Member)
	})
}
