package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/plane"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

type scenario struct {
	name     string
	replicas int32
	run      func(*trial, context.Context) error
}

var scenarios = []scenario{
	{"create", 3, (*trial).create},
	{"scale", 1, (*trial).scale},
	{"roll", 3, (*trial).roll},
	{"repair", 3, (*trial).repair},
	{"dead", 3, (*trial).removeDead},
	{"spare", 3, (*trial).spare},
	{"rest", 3, (*trial).rest},
	{"planned", 3, (*trial).planned},
	{"snapshot", 1, (*trial).snapshot},
	{"restore", 1, (*trial).restore},
	{"large", 1, (*trial).large},
	{"compare", 1, (*trial).compare},
}

// sized is true of the scenarios that take -size. They are long, and run only when named.
func (s scenario) sized() bool { return s.name == "large" || s.name == "compare" }

const restWindow = 25 * time.Second

func (t *trial) create(ctx context.Context) error {
	s, err := t.time(ctx, func() error { return t.lab.Create(ctx, t.wanted) }, t.ready)
	if err != nil {
		return err
	}
	t.results.addSpan(t.kind, operation{name: "create 3", containerRatio: 1.15}, s)
	return nil
}

func (t *trial) scale(ctx context.Context) error {
	if err := t.lab.Create(ctx, t.wanted); err != nil {
		return err
	}
	for _, step := range []struct {
		operation
		replicas int32
	}{
		{operation{name: "scale 1 to 3"}, 3},
		{operation{name: "scale 3 to 5", note: "etcd imposes no wait here, so the true floor is HOSTS UP"}, 5},
		{operation{name: "scale 5 to 3", note: "etcd imposes no wait and no host is made, so the true floor is 0"}, 3},
	} {
		if err := t.age(ctx); err != nil {
			return err
		}
		s, err := t.time(ctx, func() error { return t.cluster.Scale(ctx, step.replicas) }, t.whole)
		if err != nil {
			return err
		}
		t.results.addSpan(t.kind, step.operation, s)
	}
	return nil
}

func (t *trial) roll(ctx context.Context) error {
	if err := t.establish(ctx); err != nil {
		return err
	}
	change := func() error { return t.cluster.SetTemplate(ctx, labv1.LabMachineSpec{HostKind: t.kind}) }
	s, err := t.time(ctx, change, t.whole)
	if err != nil {
		return err
	}
	t.results.addSpan(t.kind, operation{name: "roll 3, empty"}, s)

	writer, err := t.cluster.StartLoad(ctx)
	if err != nil {
		return err
	}
	if err := t.age(ctx); err != nil {
		return err
	}
	if s, err = t.time(ctx, change, t.whole); err != nil {
		return err
	}
	// A gap that the last removal causes ends only with a later write.
	if err := writer.WaitForWrites(ctx, 10); err != nil {
		return err
	}
	report, err := writer.Finish(ctx)
	if err != nil {
		return err
	}
	t.results.addSpan(t.kind, operation{name: "roll 3, in use", containerRatio: 1.15}, s)
	t.results.add(t.kind, figure{name: "roll: longest gap between writes", unit: seconds}, report.LongestGap.Seconds())
	t.results.add(t.kind, figure{name: "roll: writes that failed or timed out", unit: count}, float64(report.Failed))
	return nil
}

func (t *trial) rest(ctx context.Context) error {
	if err := t.establish(ctx); err != nil {
		return err
	}
	start := time.Now()
	if err := measure.Sleep(ctx, restWindow); err != nil {
		return err
	}
	writes, err := t.lab.Writes(t.cluster.Namespace)
	if err != nil {
		return err
	}
	if len(writes) == 0 {
		return errors.New("the audit log lacks the writes that made the cluster, so it says nothing of those at rest")
	}
	writes = slices.DeleteFunc(writes, func(w plane.Write) bool { return w.Time.Before(start) })
	for _, write := range writes {
		fmt.Println("  written at rest:", write)
	}
	t.results.add(t.kind, figure{name: fmt.Sprint("rest: API writes in ", restWindow), unit: count, limit: new(0.0)}, float64(len(writes)))
	return t.weigh(ctx)
}

func (t *trial) weigh(ctx context.Context) error {
	manager, err := memoryOf(t.manager.PID())
	if err != nil {
		return err
	}
	hosts, err := t.cluster.Hosts(ctx)
	if err != nil {
		return err
	}
	var agent memory
	for _, h := range hosts {
		running := h.Processes("etcd-agent")
		if len(running) != 1 {
			return errors.Errorf("%s runs %d agents", h.Name(), len(running))
		}
		m, err := memoryOf(running[0].PID)
		if err != nil {
			return err
		}
		agent = memory{resident: max(agent.resident, m.resident), peak: max(agent.peak, m.peak)}
	}
	t.results.add(t.kind, figure{name: "rest: manager, resident", unit: megabytes, limit: new(80.0)}, manager.resident)
	t.results.add(t.kind, figure{name: "rest: manager, peak", unit: megabytes, limit: new(80.0), note: "since the manager started"}, manager.peak)
	t.results.add(t.kind, figure{name: "rest: largest agent, resident", unit: megabytes, limit: new(25.0)}, agent.resident)
	t.results.add(t.kind, figure{name: "rest: largest agent, peak", unit: megabytes, limit: new(25.0)}, agent.peak)
	return nil
}

// memory is in millions of bytes.
type memory struct{ resident, peak float64 }

func memoryOf(pid int) (m memory, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return m, errors.WithStack(err)
	}
	for field, value := range map[string]*float64{"VmRSS:": &m.resident, "VmHWM:": &m.peak} {
		_, rest, _ := strings.Cut(string(status), field)
		if _, err := fmt.Sscan(rest, value); err != nil {
			return m, errors.Wrapf(err, "%s of process %d", field, pid)
		}
		*value *= 1024 / 1e6
	}
	return m, nil
}
