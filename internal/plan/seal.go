package plan

import "fmt"

// Seal tells whether the annotations that say where a Machine's host is, and by which key it is known, are the
// controller's own. Whoever may patch a Machine can change them, but cannot seal them.
type Seal int

// The states of a seal.
const (
	SealIntact Seal = iota
	// SealRetiring is intact, but from the agents' CA that is being replaced. The host takes commands from that CA.
	SealRetiring
	// SealBroken is missing, wrong, or older than the last that the controller wrote.
	SealBroken
)

func (s *participant) unsealed() bool { return s.Seal == SealBroken }

// Believed is the Machine as far as its seal allows. Whoever answers for one with a broken seal may be anyone, so its
// host counts as unknown: it is told nothing, nothing is signed for it, and no Machine is a copy of it.
func (m Machine) Believed() Machine {
	switch m.Seal {
	case SealRetiring:
		m.UpToDate, m.InPlace = false, false
	case SealBroken:
		m.Host, m.Altered, m.Aliases = Host{Detail: "The seal of its Machine is broken, so its agent is not called"}, true, nil
	}
	return m
}

// applySeals has etcd itself say where the member of a Machine with a broken seal is. So the published endpoints stay,
// a live member is not repaired, and the Machine can still be replaced, which takes a member whose health is known.
func (c *cluster) applySeals() {
	for _, s := range c.all((*participant).unsealed) {
		if len(c.Spec.StableEndpoints) > 0 {
			s.Aliases = c.Record.Endpoints
		}
		switch answered := c.Probes[s.ClientURL].MemberID; {
		case s.member != nil && answered != s.member.ID:
			s.ClientURL, s.PeerURL = s.member.ClientURL, s.member.PeerURL
		case s.member == nil && answered == 0:
			s.ClientURL = ""
		}
	}
}

// respectSeals keeps a restore from taking a host for silent that is only not called: etcd is not stopped while such
// a host could not be fenced, and the host is neither replaced nor deleted.
func (c *cluster) respectSeals(step *Step) {
	goesOn := step.Action == CreateMachine || (c.Record.Restore.Phase == Verifying && step.Record.Restore.Phase == Fencing)
	if !c.restoring() || c.Teardown != NoTeardown || (!goesOn && step.Action != DeleteMachine) {
		return
	}
	if s := c.first(func(s *participant) bool {
		return s.unsealed() && s.live() && !c.poweredOff(s.Name) && (goesOn || s.Name == step.Machine)
	}); s != nil {
		*step = blocked(ReasonSealBroken, fmt.Sprintf("The restore cannot fence %s. %s", s.Name, brokenSeals([]string{s.Name})))
	}
}

func reportBrokenSeals(c *cluster) []Step {
	if c.Teardown != NoTeardown {
		return nil
	}
	var names []string
	for _, s := range c.all(func(s *participant) bool { return s.unsealed() && s.live() }) {
		names = append(names, s.Name)
	}
	if len(names) > 0 {
		return []Step{blocked(ReasonSealBroken, brokenSeals(names))}
	}
	if s := c.first(func(s *participant) bool { return s.unsealed() && c.latecomer(s) }); s != nil {
		return []Step{blocked(ReasonSealBroken, fmt.Sprintf("%s may run a member from before a restore, and cannot be fenced, because its seal is broken. "+
			"See that its deletion ends, or undo the change.", s.Name))}
	}
	return nil
}

func brokenSeals(machines []string) string {
	return fmt.Sprintf("The seal of %s is broken: the address, the agent's pin or another sealed field is not as the controller wrote it. "+
		"Its host gets no command and no certificate. Undo the change, or delete the Machine to have it replaced. docs/seals.md has the details.", list(machines))
}
