package sim

import (
	"time"
)

func (w *world) rollOutIn(d time.Duration) {
	w.api.cluster.edit().spec.RolloutAfter = w.time().Add(d)
}

// silenceAgent leaves etcd running, and outlasts any certificate.
func (w *world) silenceAgent() string {
	m := pick(&w.dice, w.api.machines, func(m *machine) bool { return m.Ready && m.pin != 0 })
	if m == nil {
		return ""
	}
	h := m.config.host
	h.backAt = w.now + 100*validity
	w.mendAfter(100*validity, "the silence of the agent of "+h.name, func() { h.backAt = 0 })
	return h.name
}
