package migration_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan/migration"
)

const (
	seeds     = 20
	maxPasses = 20_000
)

// run is the plugin, which keeps nothing between two steps: being cut off after a write only gives the others more time.
// It ends when the migration does, is blocked, or has made that many writes.
func (w *world) run(writes int) (last migration.Step) {
	for range maxPasses {
		if w.state == nil || w.broken != "" || writes == 0 {
			return last
		}
		v := w.view()
		if last = migration.Next(v); last.Action == migration.Blocked {
			return last
		}
		w.idle(3)
		if last.Acts() {
			w.transcript = append(w.transcript, last.Message)
			w.act(v, last)
			writes--
			w.idle([]int{1, 10, 300}[w.dice.IntN(3)])
		}
	}
	w.fail("it never ends: " + last.Message)
	return last
}

func (w *world) idle(most int) {
	for range w.dice.IntN(most) {
		w.tick()
	}
}

func (w *world) abort() bool {
	aborted, allowed := w.state.Abort()
	if allowed {
		w.transcript, w.state = append(w.transcript, "--abort"), &aborted
	}
	return allowed
}

// requireAtRest is for a control plane that has that kind of etcd, and nothing of the other or of the migration.
func (w *world) requireAtRest(kind migration.Direction) {
	if w.state != nil {
		w.fail("the migration has not ended: " + migration.Next(w.view()).Message)
		return
	}
	for range 1000 {
		w.tick()
	}
	cp, stacked := &w.controlPlane, kind == migration.Stacked
	voters := 3
	if stacked {
		voters = cp.Replicas
	}
	switch {
	case !cp.Exists || cp.Stacked != stacked || cp.Annotated || cp.Interim || w.class.Paused || !w.secretsOwned:
		w.fail(fmt.Sprintf("the control plane is %+v", *cp))
	case len(w.machines) != cp.Replicas || slices.ContainsFunc(w.machines, func(m *machine) bool { return m.stacked != stacked || m.Hooked || !m.owned || m.Deleting }):
		w.fail("a Machine is missing, or is not the control plane's own")
	case len(w.voters) != voters || (w.ourVoters() == 0) != stacked:
		w.fail(fmt.Sprint("the voters are ", w.voters))
	case w.etcd.Exists == stacked || w.etcd.Joins || w.trust.HasKey != stacked || !w.trust.Exists || w.workload.LocalEtcd != stacked || w.workload.EndpointPod:
		w.fail("something of the other kind of etcd is left")
	}
}

// afterEachWrite plays every kind of migration up to each of its writes, and then the rest.
func afterEachWrite(t *testing.T, rest func(w *world, to, from migration.Direction)) {
	t.Helper()
	for to, from := range map[migration.Direction]migration.Direction{migration.External: migration.Stacked, migration.Stacked: migration.External} {
		for seed := range uint64(seeds) {
			for writes := 0; ; writes++ {
				w := newWorld(seed, to, 1+2*int(seed%2), seed%4 >= 2)
				if w.run(writes); w.state == nil {
					break
				}
				if rest(w, to, from); w.broken != "" {
					t.Fatalf("to %s, seed %d, after %d writes: %s\n%s", to, seed, writes, w.broken, strings.Join(w.transcript, "\n"))
				}
			}
		}
	}
}

func TestAMigrationResumesAfterEachWrite(t *testing.T) {
	afterEachWrite(t, func(w *world, to, _ migration.Direction) {
		w.idle(2000)
		w.run(-1)
		w.requireAtRest(to)
		if w.class.Used && !w.class.Changed {
			w.fail("the class is the old one")
		}
	})
}

func TestAMigrationIsAbortedAtEachStepThatAllowsIt(t *testing.T) {
	aborted, refused := 0, 0
	afterEachWrite(t, func(w *world, _, from migration.Direction) {
		if !w.abort() {
			refused++
			return
		}
		aborted++
		w.run(-1)
		w.requireAtRest(from)
		for i := range w.controlPlane.Replicas {
			if w.machine(fmt.Sprint("m", i+1)) == nil || w.class.Changed || w.template || len(w.configs)+len(w.infraMachines) > 0 {
				w.fail("it is not as it was")
			}
		}
	})
	if aborted == 0 || refused == 0 {
		t.Errorf("%d were aborted, and %d refused", aborted, refused)
	}
}

func TestAToolThatPutsTheOldControlPlaneBackStopsTheMigration(t *testing.T) {
	finished := 0
	afterEachWrite(t, func(w *world, to, from migration.Direction) {
		if w.controlPlane.Deleting || !w.putSourceBack() {
			return
		}
		w.transcript = append(w.transcript, "the old control plane is put back")
		w.idle([]int{1, 30, 1000}[w.dice.IntN(3)])
		if step := w.run(-1); w.state == nil || !w.state.Stopped || !w.controlPlane.Annotated {
			w.fail("it has not stopped: " + step.Message)
			return
		}
		if w.state.Stopped = false; w.dice.IntN(2) == 0 && w.abort() {
			w.run(-1)
			w.requireAtRest(from)
		} else if w.run(-1); w.state == nil {
			finished++
			w.requireAtRest(to)
		} else if w.abort() {
			w.run(-1)
			w.requireAtRest(from)
		} else {
			w.fail("it can be neither finished nor undone: " + migration.Next(w.view()).Message)
		}
	})
	if finished == 0 {
		t.Error("none was finished")
	}
}

func TestAnAbortKeepsOurMembersIfNoStackedOneIsLeft(t *testing.T) {
	w := newWorld(0, migration.External, 1, false)
	for !w.etcd.Exists {
		w.run(1)
	}
	for !w.etcd.Ready {
		w.tick()
	}
	w.removeVoter("m1")
	w.report()
	aborted, _ := w.state.Abort()
	w.state = &aborted
	if step := migration.Next(w.view()); step.Action != migration.Blocked || !strings.Contains(step.Message, "the only data") {
		t.Errorf("the step is %s: %s", step.Action, step.Message)
	}
}

func TestAControlPlaneThatBeginsARolloutBeforeItsPauseStopsTheMigration(t *testing.T) {
	w := newWorld(0, migration.External, 3, false)
	w.addMachine(true)
	w.controlPlane.Annotated = true
	if step := w.run(-1); !strings.Contains(step.Message, "has begun to change its Machines") || w.etcd.Exists || !w.abort() {
		t.Errorf("it ends with %q, after:\n%s", step.Message, strings.Join(w.transcript, "\n"))
	}
}
