package e2e

import (
	"maps"
	"slices"
	"sync"

	. "github.com/onsi/gomega"
	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// census follows every change of a cluster's Machines, so that it misses no state between two polls.
type census struct {
	mu sync.Mutex
	// present maps each Machine that exists to its latest version.
	present map[string]*clusterv1.Machine
	tally   tally
	broken  error
}

// tally is what has happened since a census began.
type tally struct {
	// Made is the number of new Machines.
	Made int
	// Peak is the most Machines that existed at once and were not being deleted.
	Peak int
}

// watchMachines starts a census. The function that it returns gives the tally up to that moment.
func (c cluster) watchMachines() func() tally {
	c.t.Helper()
	list := &clusterv1.MachineList{}
	c.must(shared.Client.List(c.ctx, list, client.InNamespace(c.Namespace)))
	s := &census{present: map[string]*clusterv1.Machine{}}
	for i, m := range list.Items {
		s.present[m.Name] = &list.Items[i]
	}
	s.tally.Peak = s.live()
	changes, err := shared.Client.Watch(c.ctx, &clusterv1.MachineList{},
		&client.ListOptions{Namespace: c.Namespace, Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	c.must(err)
	c.t.Cleanup(changes.Stop)
	go s.follow(changes)

	return func() (t tally) {
		c.t.Helper()
		c.Eventually(func(g Gomega) {
			names := c.machineNames()
			s.mu.Lock()
			defer s.mu.Unlock()
			c.must(s.broken)
			g.Expect(slices.Sorted(maps.Keys(s.present))).To(Equal(names), "the census has caught up")
			t = s.tally
		}).Should(Succeed())
		return t
	}
}

func (s *census) follow(changes watch.Interface) {
	for change := range changes.ResultChan() {
		m, ok := change.Object.(*clusterv1.Machine)
		if !ok {
			break
		}
		s.note(change.Type, m)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = errors.New("the API server has ended the watch on the Machines")
}

func (s *census) note(change watch.EventType, m *clusterv1.Machine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.present[m.Name] = m
	switch change {
	case watch.Added:
		s.tally.Made++
	case watch.Deleted:
		delete(s.present, m.Name)
	}
	s.tally.Peak = max(s.tally.Peak, s.live())
}

func (s *census) live() (n int) {
	for _, m := range s.present {
		if m.DeletionTimestamp.IsZero() {
			n++
		}
	}
	return n
}
