package backup

import (
	"cmp"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// workers shares the right to copy a snapshot between namespaces. They take turns, and none holds more than half.
// Nobody blocks on it: a cluster that is refused keeps its place, and is woken when its turn has come.
// The zero value sets no limit.
type workers struct {
	size int

	mu   sync.Mutex
	wake func(client.ObjectKey)
	busy int
	// clock orders turns and places.
	clock      uint64
	namespaces map[string]*namespaceQueue
}

// namespaceQueue is a namespace that has or wants a worker.
type namespaceQueue struct {
	busy int
	// turn is when it came, or last got a worker.
	turn uint64
	// places has when each of its clusters began to wait.
	places map[string]uint64
}

func (w *workers) wakeBy(wake func(client.ObjectKey)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wake = wake
}

// acquire must be followed by release if it is true, and otherwise by another acquire or by leave.
func (w *workers) acquire(key client.ObjectKey) bool {
	if w.size == 0 {
		return true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.clock++
	l := w.namespaces[key.Namespace]
	if l == nil {
		if w.namespaces == nil {
			w.namespaces = map[string]*namespaceQueue{}
		}
		l = &namespaceQueue{turn: w.clock, places: map[string]uint64{}}
		w.namespaces[key.Namespace] = l
	}
	l.places[key.Name] = cmp.Or(l.places[key.Name], w.clock)
	if next, found := w.next(); !found || next != key {
		return false
	}
	delete(l.places, key.Name)
	w.busy, l.busy, l.turn = w.busy+1, l.busy+1, w.clock
	w.advance(key.Namespace)
	return true
}

func (w *workers) release(key client.ObjectKey) {
	if w.size == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.busy--
	w.namespaces[key.Namespace].busy--
	w.advance(key.Namespace)
}

// leave gives up the cluster's place, if it has one.
func (w *workers) leave(key client.ObjectKey) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l := w.namespaces[key.Namespace]; l != nil && l.places[key.Name] != 0 {
		delete(l.places, key.Name)
		w.advance(key.Namespace)
	}
}

// advance follows every change to a namespace's line that may make it another cluster's turn.
func (w *workers) advance(namespace string) {
	if l := w.namespaces[namespace]; l.busy == 0 && len(l.places) == 0 {
		delete(w.namespaces, namespace)
	}
	if next, found := w.next(); found && w.wake != nil {
		w.wake(next)
	}
}

func (w *workers) next() (key client.ObjectKey, found bool) {
	var first *namespaceQueue
	for namespace, l := range w.namespaces {
		eligible := w.busy < w.size && len(l.places) > 0 && l.busy < (w.size+1)/2
		if eligible && (first == nil || cmp.Or(cmp.Compare(l.busy, first.busy), cmp.Compare(l.turn, first.turn)) < 0) {
			first, key.Namespace = l, namespace
		}
	}
	if first == nil {
		return key, false
	}
	for name, place := range first.places {
		if key.Name == "" || place < first.places[key.Name] {
			key.Name = name
		}
	}
	return key, true
}
