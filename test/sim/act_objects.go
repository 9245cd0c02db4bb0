package sim

import (
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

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
	case plan.TakeSpare, plan.Adopt, plan.Hook, plan.Unhook, plan.Release, plan.RecordMember, plan.LabelReady, plan.ForgetMember, plan.DeleteMachine:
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
		live.MemberID, live.AddedAt, live.Ready, live.Spare = 0, time.Time{}, false, false
		fallthrough
	case plan.Adopt:
		live.Ownership, live.Hooked = plan.Owned, live.Hooked || !live.Deleting
	case plan.Hook:
		live.Hooked = true
	case plan.RecordMember:
		live.MemberID, live.AddedAt = step.Member, m.time()
	case plan.LabelReady:
		live.Ready, live.Spare = true, false
	case plan.TakeSpare:
		live.Spare, live.TakenAt = false, m.time()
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
				return m.delayCreation(c, step, aliases)
			}
			return m.makeMachine(c, step, aliases)
		})
}

// makeMachine gets no host for a Machine whose pieces have gone meanwhile. One that was made and forced away
// meanwhile has its host still, and a seal that the ledger has passed if that host was enrolled.
func (m *manager) makeMachine(c *config, step plan.Step, aliases []string) error {
	if m.api.machine(c.name) != nil {
		return errConflict
	}
	if h := c.host; h != nil && m.api.config(c.name) != nil {
		again := m.addMachineOnItsHost(c, step.FailureDomain, aliases)
		if again.Spare = step.Spare; h.agent >= installing {
			again.forged = &forgery{}
		}
		return nil
	}
	made := m.addMachine(c, step.FailureDomain, aliases)
	h := made.config.host
	if made.Spare = step.Spare; m.api.config(c.name) == nil {
		h.flaw = neverBoots
	}
	m.say("made", c.name, "at", h.address.client)
	return nil
}
