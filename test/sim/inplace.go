package sim

import (
	"errors"
	"strings"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// Settings are a version followed by extra arguments, of which these three are faulty.
const (
	// fatalArgs make etcd exit, and with deafArgs it runs but never serves. The agent's checks pass both.
	fatalArgs = "+fatal"
	deafArgs  = "+deaf"
	// missingArgs fail the installation.
	missingArgs = "+missing"
)

var (
	errNotStaged = errors.New("those settings are not staged")
	errOutgrown  = errors.New("the earlier etcd can no longer open the data")
	errRejected  = errors.New("the new agent did not start")
	errFenced    = errors.New("etcd is fenced")
)

func versionOf(settings string) string {
	version, _, _ := strings.Cut(settings, "+")
	return version
}

func argsOf(settings string) string { return settings[len(versionOf(settings)):] }

func faulty(args string) bool { return args == fatalArgs || args == deafArgs || args == missingArgs }

// updates is what an agent keeps for changes in place.
type updates struct {
	// args and the host's version are its settings.
	args                      string
	staged, earlier, reverted string
	stagedAt                  time.Duration
	// program numbers the agent's release. It does not answer until backAt.
	program, rejected int
	backAt            time.Duration
}

func (h *host) settings() string { return h.version + h.args }

// relaunch closes the member's connections, so its peers miss it at once.
func (w *world) relaunch(h *host, settings string) {
	h.version, h.args = versionOf(settings), argsOf(settings)
	h.process, h.missedAt, h.defragmenting = launching, 0, false
	h.readyAt = w.now + 100*time.Millisecond + w.dice.upTo(oneOf(&w.dice, time.Second, time.Second, 2*unhealthyTimeout))
}

func (m *manager) stageSettings(known *objects, h *host) error {
	h.staged, h.reverted, h.stagedAt = known.cluster.spec.Settings, "", m.now+m.dice.upTo(2*time.Second)
	return nil
}

func (m *manager) switchSettings(known *objects, h *host, settings string) error {
	switch {
	case h.settings() == settings:
		return nil
	case h.fenced():
		return errFenced
	case h.staged != settings || !h.staging(m.now).Done:
		return errNotStaged
	}
	m.oracle.switching(known, h, settings)
	h.earlier, h.staged = h.settings(), ""
	m.relaunch(h, settings)
	return nil
}

func (m *manager) revertSettings(h *host, settings string) error {
	switch {
	case h.settings() != settings || h.earlier == "":
		return nil
	case h.fenced():
		return errFenced
	case h.member != nil && minorOf(h.earlier) < h.member.cluster.minor:
		m.oracle.refusingRevert(h)
		m.relaunch(h, h.settings())
		return errOutgrown
	}
	m.oracle.reverting(h)
	m.relaunch(h, h.earlier)
	h.earlier, h.reverted = "", settings
	return nil
}

func (h *host) staging(now time.Duration) plan.Job {
	switch {
	case h.staged == "" || now < h.stagedAt:
		return plan.Job{For: h.staged}
	case argsOf(h.staged) == missingArgs:
		return plan.Job{For: h.staged, Error: "GET etcd.tar.gz: 404"}
	}
	return plan.Job{For: h.staged, Done: true}
}

func (m *manager) recordUpdate(known *objects, step plan.Step) error {
	seen, spec := known.machine(step.Machine), known.cluster.spec
	return m.writeAll(
		func() error {
			if c := m.api.config(seen.Name); c != nil && step.Revision != plan.Superseded {
				c.settings = spec.Settings
			}
			return nil
		},
		func() error { return m.patch(seen, func(live *machine) { live.config.revision = step.Revision }) },
		func() error { return m.writeRecord(known, step.Record) })
}

// interrupt takes a member out of service, after the required voters have answered again.
func (m *manager) interrupt(known *objects, step plan.Step) error {
	if step.Action == plan.Defragment {
		if err := m.write(func() error { return m.writeRecord(known, step.Record) }); err != nil {
			return err
		}
	}
	if step.Action == plan.SwitchSettings {
		if err := m.write(func() error {
			return m.patch(known.machine(step.Machine), func(live *machine) { live.config.revision = plan.Superseded })
		}); err != nil {
			return err
		}
	}
	if !m.recall(step.RequiredVoters) {
		return errVoterSilent
	}
	if step.Action == plan.Defragment {
		return m.defragment(known, m.at(known.machine(step.Machine).ClientURL))
	}
	return m.command(known, step)
}

// Of the manager's releases, every third has an agent that does not start.
func (m *manager) updateAgent(h *host) error {
	switch m.release {
	case h.program:
		return nil
	case h.rejected:
		return errRejected
	}
	m.oracle.updatingAgent(h)
	if h.backAt = m.now + m.dice.upTo(5*time.Second); m.release%3 == 0 {
		h.rejected = m.release
	} else {
		h.program = m.release
	}
	return nil
}

func (w *world) changeArgs() string {
	args := oneOf(&w.dice, "", "", "+a", "+a", "+b", fatalArgs, fatalArgs, deafArgs, missingArgs)
	before := argsOf(w.api.cluster.spec.Settings)
	w.setArgs(args)
	if args == missingArgs || w.dice.oneIn(3) {
		w.until("the change to "+args, func() {
			if argsOf(w.api.cluster.spec.Settings) == args && before != missingArgs {
				w.setArgs(before)
			}
		})
	}
	return w.api.cluster.spec.Settings
}

func (w *world) setArgs(args string) {
	w.api.cluster.spec.Settings = w.api.cluster.spec.Version + args
	w.revise(w.api.cluster.template, w.api.cluster.spec.Version)
}

func (w *world) upgradeManager() string {
	w.release++
	w.manager.crash()
	return "with another agent"
}
