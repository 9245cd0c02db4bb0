package plan

import (
	"fmt"
	"time"
)

// AgentUpdate is the one host whose agent may be updated now. It is recorded first, so that a manager which has lost
// its lease and its successor do not each choose another.
type AgentUpdate struct {
	Machine string
	At      time.Time
}

func (s *participant) hasOutdatedAgent() bool {
	return ((s.live() && s.voter()) || s.readySpare()) && s.Host.Outdated
}

// updateAgents goes on only while every agent answers, so that a bad one reaches one host at a time.
func updateAgents(c *cluster) []Step {
	s := c.first(func(s *participant) bool { return s.hasOutdatedAgent() && !s.Suspended })
	silent := func(s *participant) bool {
		return s.live() && s.voter() && s.Host.Stage == HostSilent && len(s.OtherPeerURLs) == 0
	}
	if s == nil || !c.calm() || c.first(silent) != nil {
		return nil
	}
	update := c.Record.AgentUpdate
	switch chosen := c.first(func(s *participant) bool { return s.Name == update.Machine && s.hasOutdatedAgent() }); {
	case chosen == nil, c.Now.Sub(update.At) >= callPatience:
	case chosen.Suspended:
		return nil // a call may be on its way
	case c.Now.Sub(update.At) < callOffer:
		return []Step{on(chosen, UpdateAgent, ReasonUpdatingAgent, fmt.Sprintf("Updating the agent on %s.", chosen.Name))}
	default:
		s = chosen
	}
	record := c.Record
	record.AgentUpdate = AgentUpdate{Machine: s.Name, At: c.Now}
	return []Step{write(record, ReasonCleaningUp, fmt.Sprintf("Recording that the agent on %s is next to be updated.", s.Name))}
}
