package inventory

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// machines are the versions of Machines, by name.
type machines map[string]string

// machineSource lists its Machines at its version, and remembers how new the last list had to be.
type machineSource struct {
	client.Reader
	machines
	version, notOlderThan string
	lists                 int
}

func (s *machineSource) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	s.lists++
	s.notOlderThan = (&client.ListOptions{}).ApplyOptions(options).AsListOptions().ResourceVersion
	out := list.(*clusterv1.MachineList)
	out.ResourceVersion = s.version
	for name, version := range s.machines {
		out.Items = append(out.Items, *machineAt(name, version))
	}
	return nil
}

func machineAt(name, version string) *clusterv1.Machine {
	return &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version}}
}

func TestAFreshListComesFromTheCacheOnlyIfThatIsAsNew(t *testing.T) {
	wrote := func(name, version string, err error) func(*Freshness) {
		return func(f *Freshness) { f.Wrote(machineAt(name, version), err) }
	}
	aged := func(f *Freshness) {
		m := f.marks["MachineList"]
		m.consistentAt = time.Now().Add(-listLife)
		f.marks["MachineList"] = m
	}
	for name, test := range map[string]struct {
		since  func(*Freshness)
		cache  machines
		cached bool
	}{
		"it is the same":                {cache: machines{"a": "9", "b": "12"}, cached: true},
		"it has a later change":         {cache: machines{"a": "100", "b": "12"}, cached: true},
		"it has a later Machine":        {cache: machines{"a": "9", "b": "12", "c": "21"}, cached: true},
		"it lacks a change":             {cache: machines{"a": "9", "b": "11"}},
		"it lacks a Machine":            {cache: machines{"a": "9"}},
		"it has one that has gone":      {cache: machines{"a": "9", "b": "12", "c": "20"}},
		"it has our write":              {since: wrote("a", "25", nil), cache: machines{"a": "25", "b": "12"}, cached: true},
		"it lacks our write":            {since: wrote("a", "25", nil), cache: machines{"a": "9", "b": "12"}},
		"it lacks our new Machine":      {since: wrote("c", "25", nil), cache: machines{"a": "9", "b": "12"}},
		"a write may have worked":       {since: wrote("a", "9", errors.New("timeout")), cache: machines{"a": "9", "b": "12"}},
		"we have deleted something":     {since: (*Freshness).ForgetLists, cache: machines{"a": "9", "b": "12"}},
		"the last real list is too old": {since: aged, cache: machines{"a": "9", "b": "12"}},
	} {
		g, live := NewWithT(t), &machineSource{machines: machines{"a": "9", "b": "12"}, version: "20"}
		r := freshReader{live, &Freshness{}, &machineSource{machines: test.cache}}
		g.Expect(r.List(t.Context(), &clusterv1.MachineList{})).To(Succeed())
		if test.since != nil {
			test.since(r.Freshness)
		}
		var list clusterv1.MachineList
		g.Expect(r.List(t.Context(), &list)).To(Succeed())
		if test.cached {
			g.Expect(live.lists).To(Equal(1), name)
			g.Expect(versionsIn(&list)).To(BeEquivalentTo(test.cache), name)
		} else {
			g.Expect(live.lists).To(Equal(2), name)
			g.Expect(versionsIn(&list)).To(BeEquivalentTo(live.machines), name)
		}
	}
}

func TestAFreshListNeverGoesBackBehindTheCache(t *testing.T) {
	g, live, cache := NewWithT(t), &machineSource{machines: machines{"a": "9"}, version: "20"}, &machineSource{machines: machines{"a": "30"}}
	r := freshReader{live, &Freshness{}, cache}
	g.Expect(r.List(t.Context(), &clusterv1.MachineList{})).To(Succeed())
	g.Expect(r.List(t.Context(), &clusterv1.MachineList{})).To(Succeed())
	cache.machines = nil
	g.Expect(r.List(t.Context(), &clusterv1.MachineList{})).To(Succeed())
	g.Expect(live.notOlderThan).To(Equal("30"))
}
