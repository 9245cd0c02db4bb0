package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

var (
	errCrash       = errors.New("the manager crashed")
	errReplyLost   = errors.New("the reply was lost")
	errDropped     = errors.New("the request was lost")
	errConflict    = errors.New("the object has changed")
	errNoAgent     = errors.New("the agent does not answer")
	errVoterSilent = errors.New("a required voter no longer answers")
	errDenied      = errors.New("permission denied")
	errNoRoute     = errors.New("the joiner does not reach its peers")
)

// unknownAction is what the model panics with. An error would only be a backoff, and a history could pass with it.
func unknownAction(action plan.Action) string {
	return "the model does not know the action " + string(action)
}

// act carries a step out. known is what the step was planned on, and may be out of date by now.
func (m *manager) act(known *objects, step plan.Step) error {
	m.oracle.attempting(known, step)
	m.oracle.respectingSeals(known, step)
	known = m.overtake(known)
	err := m.carryOut(known, step)
	m.oracle.checkTrust()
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
	if step.Action.Traits().StartsProcess {
		m.backoffs[step.Attempt()], m.expiry[step.Attempt()] = plan.Backoff{Routine: true}, m.now+time.Second
	}
	return nil
}

func (m *manager) carryOut(known *objects, step plan.Step) error {
	switch step.Action {
	case plan.Prepare:
		return m.onEach(step, func(name string) error { return m.prepare(known.machine(name)) })
	case plan.FenceHosts:
		return m.onEach(step, func(name string) error {
			return m.command(known, plan.Step{Action: step.Action, Machine: name, Token: step.Token})
		})
	case plan.CreateMachine:
		return m.create(known, step)
	case plan.StartSeed, plan.StartLearner, plan.StartRestored, plan.StageSettings,
		plan.RenewCertificates, plan.UpdateAgent, plan.RestoreOwnData, plan.ResetHost:
		return m.command(known, step)
	case plan.RevertSettings:
		if step.Record.Restart.Machine != "" {
			if err := m.write(func() error { return m.writeRecord(known, step.Record) }); err != nil {
				return err
			}
		}
		return m.command(known, step)
	case plan.SwitchSettings, plan.SwitchTrust, plan.Defragment:
		return m.interrupt(known, step)
	case plan.AddLearner, plan.Promote, plan.MoveLeader, plan.RemoveMember, plan.Disarm:
		return m.changeEtcd(known, step)
	case plan.CompareHashes:
		return m.compareHashes(step.RequiredVoters)
	case plan.RecordUpdate:
		return m.recordUpdate(known, step)
	case plan.IssueClientSecret, plan.RenewClientSecret:
		return m.issueClientSecret(known, step.Signer)
	case plan.RollControlPlane:
		return m.rollControlPlane(known)
	case plan.FindSnapshot:
		return m.findSnapshot(known, step.Record)
	case plan.SendSnapshot:
		return m.sendSnapshot(known, step)
	case plan.Rehearse:
		return m.rehearse(known, step)
	case plan.OfferEndpoints:
		return m.writeAll(
			func() error {
				m.api.controlPlane.asked = step.Record.Endpoints
				return nil
			},
			func() error { return m.writeRecord(known, step.Record) })
	}
	return m.write(func() error { return m.store(known, step) })
}

func (m *manager) holdBack(attempt plan.Attempt, err error) {
	routine := errors.Is(err, errUnhealthy) || errors.Is(err, errNotInSync)
	delay := 50 * time.Millisecond
	if !routine {
		delay += m.dice.upTo(10 * time.Second)
	}
	m.backoffs[attempt], m.expiry[attempt] = plan.Backoff{Detail: err.Error(), Routine: routine}, m.now+delay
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
	case plan.WriteRecord:
		return m.writeRecord(known, step.Record)
	case plan.ClearAck, plan.ClearCredentialsAck:
		if known.cluster.resourceVersion != api.cluster.resourceVersion {
			return errConflict
		}
		if api.cluster.edit(); step.Action == plan.ClearAck {
			api.cluster.ack = plan.Ack{}
		} else {
			api.cluster.loaded = false
		}
	case plan.ConfirmCredentials:
		return m.editClient(known, func(c *clientSecrets) { c.held = 0 })
	case plan.AdvanceAgentCA:
		return m.advanceAgentCA(known)
	case plan.AdvanceRotation:
		return m.advanceRotation(known)
	case plan.TakeSnapshot:
		m.takePreUpgradeSnapshot(known)
	case plan.SaveOldData:
		m.saveOldData(known)
	case plan.Finalize:
		api.cluster.edit().gone = true
	case plan.DiscardLeftover:
		if api.machine(step.Machine) != nil {
			return errConflict
		}
		if m.isLate(toAPI) {
			return m.delayDiscard(*known.config(step.Machine))
		}
		return m.discard(*known.config(step.Machine))
	case plan.Adopt, plan.Hook, plan.Unhook, plan.Release, plan.RecordMember, plan.LabelReady, plan.ForgetMember, plan.DeleteMachine:
		if m.isLate(toAPI) {
			return m.delayPatch(*known.machine(step.Machine), step)
		}
		seen := known.machine(step.Machine)
		if live := api.machine(step.Machine); live != nil && step.Action == plan.DeleteMachine {
			seen = live // a deletion names the Machine, and no version of it
		}
		return m.patch(seen, func(live *machine) { m.change(live, step) })
	default:
		panic(unknownAction(step.Action))
	}
	return nil
}

// discard is a compare-and-swap. Pieces get their Machine as an owner, and so another version, before they get a host.
func (m *manager) discard(seen config) error {
	switch live := m.api.config(seen.name); {
	case live == nil:
	case live.host != seen.host:
		return errConflict
	case live.host != nil:
		m.oracle.destroying(live.host)
		m.destroy(live.host)
	}
	m.api.dropConfig(seen.name)
	return nil
}

func (m *manager) writeRecord(known *objects, record plan.Record) error {
	if m.isLate(toAPI) {
		return m.delayRecord(known, record)
	}
	return m.swapRecord(known, record)
}

func (m *manager) swapRecord(known *objects, record plan.Record) error {
	if known.record.resourceVersion != m.api.record.resourceVersion {
		return errConflict
	}
	m.oracle.recording(known, record)
	m.api.record.set(record)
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
	if step.Action != plan.DeleteMachine {
		m.takeOver(live, step)
	}
	switch step.Action {
	case plan.ForgetMember:
		live.MemberID, live.AddedAt, live.Ready = 0, time.Time{}, false
		fallthrough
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
		panic(unknownAction(step.Action))
	}
	live.exposed = live.exposed && !live.Hooked
}

// create writes the config, the InfraMachine and the Machine.
func (m *manager) create(known *objects, step plan.Step) error {
	template, settings := known.cluster.template, known.cluster.spec.Settings
	if like := known.config(step.Like); like != nil {
		template, settings = like.template, like.settings
	}
	c := m.api.config(step.Machine)
	return m.writeAll(
		func() error {
			if c == nil {
				c = m.addConfig(template, settings)
			}
			return nil
		},
		func() error { return nil },
		func() error {
			aliases := m.viewed.AliasesFor(stableEndpointsOf(c.template))
			if m.isLate(toAPI) {
				return m.delayCreation(c, step.FailureDomain, aliases)
			}
			return m.makeMachine(c, step.FailureDomain, aliases)
		})
}

// makeMachine gets no host for a Machine whose pieces have gone meanwhile. One that was made and forced away
// meanwhile has its host still, and a seal that the ledger has passed if that host was enrolled.
func (m *manager) makeMachine(c *config, domain string, aliases []string) error {
	if m.api.machine(c.name) != nil {
		return errConflict
	}
	if h := c.host; h != nil && m.api.config(c.name) != nil {
		if again := m.addMachineOnItsHost(c, domain, aliases); h.agent >= installing {
			again.forged = &forgery{}
		}
		return nil
	}
	h := m.addMachine(c, domain, aliases).config.host
	if m.api.config(c.name) == nil {
		h.flaw = neverBoots
	}
	m.say("made", c.name, "at", h.address.client)
	return nil
}

func (m *manager) writeAll(writes ...func() error) error {
	for _, do := range writes {
		if err := m.write(do); err != nil {
			return err
		}
	}
	return nil
}

func (m *manager) onEach(step plan.Step, work func(name string) error) error {
	for _, name := range step.Machines {
		err := work(name)
		if errors.Is(err, errCrash) {
			return err
		}
		if err != nil {
			m.say(string(step.Action), name, "fails:", err.Error())
			m.holdBack(plan.Attempt{Action: step.Action, Machine: name}, err)
		}
	}
	return nil
}

// prepare delivers the agent, records its address and pin, and has it install etcd.
func (m *manager) prepare(seen *machine) error {
	h := m.hostOf(seen)
	if !h.reachableOn(agentPort) || (seen.pin != 0 && seen.pin != h.key) {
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
	if h := m.hostOf(seen); h.reachableOn(agentPort) && h.key == seen.pin && !h.moved && m.now >= h.backAt {
		return h
	}
	return nil
}

// command is one request to an agent.
func (m *manager) command(known *objects, step plan.Step) error {
	h := m.agentOf(known.machine(step.Machine))
	if h == nil {
		return errNoAgent
	}
	return m.write(func() error {
		// An agent's program is sent only once the agent asks for it, so it cannot arrive after its call.
		if step.Action != plan.UpdateAgent && m.isLate(toAgent) {
			return m.delayCommand(known, h, step)
		}
		return m.obey(known, h, step)
	})
}

func (m *manager) obey(known *objects, h *host, step plan.Step) error {
	switch step.Action {
	case plan.StageSettings:
		return m.stageSettings(known, h)
	case plan.SwitchSettings:
		return m.switchSettings(known, h, step.Settings)
	case plan.RevertSettings:
		return m.revertSettings(h, step.Settings)
	case plan.SwitchTrust:
		return m.switchTrust(known, h)
	case plan.RenewCertificates:
		return m.renewCertificates(h)
	case plan.UpdateAgent:
		return m.updateAgent(h)
	case plan.FenceHosts:
		return m.fenceHost(known, h, step.Token)
	case plan.RestoreOwnData:
		return m.restoreOwnData(known, h, step.Token)
	case plan.StartRestored:
		return m.startRestored(known, h, step.Token)
	case plan.ResetHost:
		return m.resetHost(h, step.Token)
	case plan.StartSeed, plan.StartLearner:
		return m.startEtcd(h, step)
	}
	panic(unknownAction(step.Action))
}

func (m *manager) startEtcd(h *host, step plan.Step) error {
	switch {
	case h.fenced():
		return errFenced
	case h.lost || h.agent < installed:
		return errNoData
	case h.member == nil:
		h.credential = m.signMember()
	}
	if step.Action == plan.StartLearner {
		m.start(h, step.Peers)
	} else if h.agent == installed {
		m.seed(h)
	}
	return nil
}

// recall is true if every required voter answers again, and lists the members that it did.
func (m *manager) recall(voters []plan.Member) bool {
	return !slices.ContainsFunc(voters, func(voter plan.Member) bool {
		h := m.at(voter.ClientURL)
		if !h.reachableOn(clientPort) || !h.up() || h.expired || h.member.ID != voter.ID || !h.member.works() {
			return true
		}
		listed := m.probes[voter.ClientURL].Members
		return listed != nil && !h.member.cluster.hasMembership(listed)
	})
}

func (m *manager) changeEtcd(known *objects, step plan.Step) error {
	if !m.recall(step.RequiredVoters) {
		return errVoterSilent
	}
	if step.Joiner != "" {
		h := m.agentOf(known.machine(step.Joiner))
		if h == nil {
			return errNoAgent
		}
		if h.flaw == firewalled || slices.ContainsFunc(step.RequiredVoters, func(voter plan.Member) bool { return !connects(h, m.at(voter.ClientURL)) }) {
			return errNoRoute
		}
	}
	if len(step.Record.Removals) > 0 {
		if err := m.write(func() error { return m.writeRecord(known, step.Record) }); err != nil {
			return err
		}
		if !m.recall(step.RequiredVoters) {
			return errVoterSilent
		}
	}
	h := m.at(step.Via)
	if !h.reachableOn(clientPort) || !h.up() {
		return errTimeout
	}
	if m.denied {
		return errDenied
	}
	via, e := h.member, h.member.cluster
	m.oracle.changing(known, e, step)
	var change entry
	switch step.Action {
	case plan.AddLearner:
		change = entry{step.Action, plan.Member{PeerURL: known.machine(step.Machine).PeerURL, Learner: true}}
	case plan.Promote, plan.RemoveMember:
		change = entry{step.Action, plan.Member{ID: step.Member}}
	}
	return m.write(func() error {
		switch {
		case m.isLate(toEtcd):
			return m.delayChange(via, step, change)
		case change.action == "":
			return e.maintain(via, step)
		}
		return m.changeMembership(via, change)
	})
}
