// Package panics brings the panic of a goroutine to the one that waits for it. controller-runtime recovers only there,
// and anywhere else a panic would end the manager for every cluster.
package panics

import (
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Caught is a panic, and the stack on which it happened.
type Caught struct {
	text string
}

func (c *Caught) String() string { return c.text }

// Catch returns nil unless work panics.
func Catch(work func()) (caught *Caught) {
	defer func() {
		if value := recover(); value != nil {
			caught = &Caught{fmt.Sprintf("%v\n%s", value, debug.Stack())}
		}
	}()
	work()
	return nil
}

// Raise panics again. It does nothing for nil.
func (c *Caught) Raise() {
	if c != nil {
		panic(c)
	}
}

// Group is an errgroup.Group whose goroutines panic in Wait. The zero value is ready.
type Group struct {
	group  errgroup.Group
	caught atomic.Pointer[Caught]
}

// Go starts work.
func (g *Group) Go(work func() error) {
	g.group.Go(func() (err error) {
		g.caught.CompareAndSwap(nil, Catch(func() { err = work() }))
		return err
	})
}

// Wait waits for all. Then it raises the first panic, once, or returns the first error.
func (g *Group) Wait() error {
	err := g.group.Wait()
	g.caught.Swap(nil).Raise()
	return err
}

// WaitGroup is a Group for work that cannot fail.
type WaitGroup struct{ group Group }

// Go starts work.
func (w *WaitGroup) Go(work func()) { w.group.Go(func() error { work(); return nil }) }

// Wait waits for all, and raises the first panic.
func (w *WaitGroup) Wait() { _ = w.group.Wait() }
