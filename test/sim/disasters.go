package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// ask creates an EtcdRestore under a new name.
func (w *world) ask(source plan.Source, fenceTimeout time.Duration) string {
	w.restoresAsked++
	name := "r" + strconv.Itoa(w.restoresAsked)
	w.api.requests = append(slices.Clip(w.api.requests), plan.Request{Name: name, Source: source, FenceTimeout: fenceTimeout})
	return name
}

func (w *world) askForRestore() string {
	source, what := plan.Source{}, " from the latest snapshot"
	switch w.dice.below(4) {
	case 0:
		source.Kind, what = plan.FromSurvivor, " from a survivor"
	case 1:
		source.Name = "s" + strconv.Itoa(1+w.dice.below(len(w.storage.snapshots)+1))
		what = " from " + source.Name
	}
	return w.ask(source, oneOf(&w.dice, 0, 20*time.Second, 20*time.Second)) + what
}

// sufferDisaster takes most hosts away from the manager. Some are dead, and others only seem so.
func (w *world) sufferDisaster() string {
	for _, h := range w.hosts {
		if h.power != on {
			continue
		}
		switch w.dice.below(8) {
		case 0, 1, 2:
			w.kill(h)
		case 3:
			w.hideFor(h, w.spell())
		case 4:
			w.freezeFor(h, w.spell())
		case 5:
			w.reboot(h, w.spell())
		}
		if m := w.api.machine(h.name); m != nil && w.api.cluster.teardown == plan.NoTeardown && w.dice.oneIn(4) {
			m.stuck = true
		}
	}
	w.react()
	if w.dice.oneIn(2) {
		return w.ask(plan.Source{Kind: plan.FromSurvivor}, 20*time.Second) + " from a survivor"
	}
	return w.askForRestore()
}

func (w *world) reapplyRestore() string {
	if w.restoresAsked == 0 {
		return ""
	}
	name := "r" + strconv.Itoa(1+w.dice.below(w.restoresAsked))
	if r := w.api.editRequest(name); r != nil {
		r.Begun, r.Settled = false, false
	} else {
		w.api.requests = append(slices.Clip(w.api.requests), plan.Request{Name: name})
	}
	return name
}

func (w *world) dropRequest(name string) {
	w.api.requests = slices.DeleteFunc(slices.Clone(w.api.requests), func(r plan.Request) bool { return r.Name == name })
}

func (w *world) deleteRestore() string {
	n := len(w.api.requests)
	if n == 0 {
		return ""
	}
	name := w.api.requests[max(w.dice.below(n), w.dice.below(n))].Name
	w.dropRequest(name)
	return name
}

// declareOff names a host, or a member by its ID, in the restore that is under way.
func (w *world) declareOff(name string) bool {
	r := w.api.editRequest(w.api.record.Restore.Name)
	if r == nil || slices.Contains(r.PoweredOff, name) {
		return false
	}
	r.PoweredOff = append(slices.Clip(r.PoweredOff), name)
	return true
}

// declareOffForAWhile is a person who is right when they say it, but powers the host on again later.
func (w *world) declareOffForAWhile() string {
	m := pick(&w.dice, w.api.machines, func(m *machine) bool { return m.config.host.power == on && m.Ready })
	if m == nil || w.api.record.Restore.Phase == plan.Growing || !w.declareOff(m.Name) {
		return ""
	}
	m.stuck, m.config.host.declaredOff = w.api.cluster.teardown == plan.NoTeardown, true
	w.reboot(m.config.host, w.spell())
	return m.Name
}
