package host

import (
	"context"
	"sync"
)

// job is work in the background, one piece at a time. The zero value is idle.
type job struct {
	mu     sync.Mutex
	cancel context.CancelFunc
	ended  chan struct{}
}

// claim ends the work in progress and waits for that. The next claim cancels the context, and waits for release.
func (j *job) claim() (ctx context.Context, release func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	j.mu.Lock()
	cancelLast, lastEnded := j.cancel, j.ended
	j.cancel, j.ended = cancel, ended
	j.mu.Unlock()
	if cancelLast != nil {
		cancelLast()
		<-lastEnded
	}
	return ctx, func() { close(ended) }
}

func (j *job) begin(work func(context.Context)) {
	ctx, release := j.claim()
	go func() {
		defer release()
		work(ctx)
	}()
}

func (j *job) stop() {
	_, release := j.claim()
	release()
}

func (j *job) done() <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ended == nil {
		j.ended = make(chan struct{})
		close(j.ended)
	}
	return j.ended
}

func (j *job) busy() bool {
	select {
	case <-j.done():
		return false
	default:
		return true
	}
}
