package sim

import (
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	onlySealed  rule = "nothing is signed for or told to a host that a forged Machine names"
	keepCommand rule = "the manager has the CA of every Machine's agent, and knows which it is"
)

// agentCAs is the Secret of the agents' CA. They are numbered from 0.
type agentCAs struct {
	current    int
	inUseSince time.Duration
	// previous is true while the one before is kept.
	previous, missing bool
	// due is the oracle's: a person has asked for a newer one.
	due bool
}

func (m *manager) advanceAgentCA(known *objects) error {
	a := &m.api.ca.agents
	switch {
	case a.missing || known.ca.agents.current != a.current || known.ca.agents.previous != a.previous:
		return errConflict
	case m.viewed.Credentials.AgentCA == plan.RotationDue:
		if !a.due || a.previous {
			m.oracle.fail(keepCA, "the agents' CA is replaced unasked, or while the one before it is kept")
		}
		*a = agentCAs{current: a.current + 1, inUseSince: m.now, previous: true, due: m.time().Before(m.api.cluster.rotateAgentCAAfter)}
		return nil
	}
	if old := find(m.api.machines, func(m *machine) bool { return m.config.agentCA != a.current }); old != nil {
		m.oracle.fail(keepCommand, "the CA of "+old.Name+" is dropped")
	}
	a.previous = false
	return nil
}

func (w *world) askForAgentCA() string {
	w.api.cluster.edit().rotateAgentCAAfter, w.api.ca.agents.due = w.time(), w.now > w.api.ca.agents.inUseSince
	return "from now on"
}

// forgery is what somebody who may patch a Machine has made it name.
type forgery struct {
	// url takes the place of the member's, unless it is empty. host is what the forger's own agent answers.
	url  string
	host plan.Host
}

func (w *world) forge(m *machine) {
	certified := plan.Host{Agent: true, Stage: plan.HostRunning, Issuer: "the forger's", Trust: "the forger's", Expiry: w.time().Add(day), Outdated: true}
	m.forged = &forgery{url: oneOf(&w.dice, "", "forger"), host: oneOf(&w.dice,
		certified, certified, plan.Host{Stage: plan.HostFresh}, plan.Host{Agent: true, Stage: plan.HostInstalled}, plan.Host{Agent: true, Stage: plan.HostLost})}
	if !w.dice.oneIn(3) {
		w.until("the forgery of "+m.Name, func() { m.edit().forged = nil })
	}
}

// readSeal hands the view the forger's word, which the controller would not even ask for.
func (m *manager) readSeal(known *objects, machine *machine, seen *plan.Machine, answer *plan.Host) {
	if machine.sealedBy != machine.config.agentCA {
		m.oracle.fail(keepCommand, machine.Name+" is taken to have another CA than its user data has")
	}
	if machine.sealedBy < known.ca.agents.current {
		seen.Seal = plan.SealRetiring
	}
	if f := machine.forged; f != nil {
		seen.Seal, *answer = plan.SealBroken, f.host
		if f.url != "" && seen.ClientURL != "" {
			seen.ClientURL, seen.PeerURL = f.url, f.url
		}
	}
}

var hostActions = []plan.Action{
	plan.Prepare, plan.StartSeed, plan.StartLearner, plan.RenewCertificates, plan.UpdateAgent, plan.StageSettings, plan.RevertSettings,
	plan.SwitchSettings, plan.SwitchTrust, plan.Rehearse, plan.SendSnapshot, plan.RestoreOwnData, plan.FenceHosts, plan.StartRestored,
	plan.ResetHost, plan.AddLearner,
}

// respectingSeals judges a step by the objects that it was planned on.
func (o *oracle) respectingSeals(known *objects, step plan.Step) {
	for _, m := range known.machines {
		switch named := step.Machine == m.Name || slices.Contains(step.Machines, m.Name); {
		case m.forged == nil:
		case named && slices.Contains(hostActions, step.Action), step.Like == m.Name:
			o.fail(onlySealed, string(step.Action)+" goes by the word of "+m.Name)
		case m.forged.url != "" && slices.Contains(step.Record.Endpoints, m.forged.url):
			o.fail(onlySealed, "the forged address of "+m.Name+" is published")
		case named && step.Action == plan.DeleteMachine && underRestore(known) && known.cluster.teardown == plan.NoTeardown &&
			m.Ready && m.config.host.reachable() && !m.config.host.declaredOff:
			o.fail(onlySealed, m.Name+" is taken for silent")
		}
	}
}

// mendSeals is the remedy for whatever a forgery holds up, provided that a person was called.
func (w *world) mendSeals(step plan.Step) remedy {
	forged := find(w.api.machines, func(m *machine) bool { return m.forged != nil })
	return when(forged != nil && (step.Action == plan.Blocked || forged.Deleting), func() {
		forged.edit().forged = nil
		// A Machine that was made again gets its annotations back.
		if h := forged.config.host; forged.pin == 0 && h.agent >= installing && !forged.config.takenOver {
			forged.ClientURL, forged.PeerURL, forged.pin = h.address.client, h.address.peer, h.key
		}
	})
}

// freeOldAgentCA is the remedy for an old CA that is kept for a Machine which will not go, or for a member without one.
func (w *world) freeOldAgentCA() remedy {
	hung := find(w.api.machines, func(m *machine) bool { return m.stuck && m.Deleting && m.sealedBy < w.api.ca.agents.current })
	if hung == nil && w.api.ca.agents.previous {
		return w.removeStray(func(*member) bool { return true })
	}
	return when(hung != nil, func() { hung.stuck = false })
}
