package host

import "runtime"

// parentThread runs functions on one thread of the operating system.
//
// The kernel sends a child its parent-death signal when the thread that forked it ends, and an exec ends every thread
// but the caller's. So the thread that starts etcd must be the one that replaces the agent's program. The next program
// finds that thread to be its main one, which is why package main calls Run on its own main thread.
type parentThread chan func()

// withParentThread lends the calling thread to work, which runs on another.
func withParentThread(work func(parentThread) error) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	thread := make(parentThread)
	go func() {
		defer close(thread)
		err = work(thread)
	}()
	for job := range thread {
		job()
	}
	return err
}

func (t parentThread) do(job func()) {
	done := make(chan struct{})
	t <- func() {
		defer close(done)
		job()
	}
	<-done
}
