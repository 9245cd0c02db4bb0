package host

import (
	"context"
	"log"
	"os"
	"sync"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

const (
	maintainInterval = 5 * time.Second
	// restoreLife is how long prepared data waits for a fence, and a broken transfer for its rest, beside the Allowance for
	// their size. The controller does not say when a restore is cancelled, and sends the snapshot again if it is not.
	restoreLife = time.Hour
)

// maintain does what no call may come for, until ctx ends.
func (h *host) maintain(ctx context.Context) {
	var sockets peerSockets
	var warning sync.Once
	for sleep(ctx, maintainInterval) {
		if h.member.checkRestartable() == nil {
			if err := sockets.limitWrites(ctx, h.member.supervisor); err != nil {
				warning.Do(func() {
					log.Printf("Cannot reach etcd's sockets, so removing a peer that has just lost power may stall etcd for 10 s: %v", err)
				})
			}
		}
		if !h.changing.TryLock() {
			continue
		}
		if h.member.launchDue() && h.member.checkRestartable() == nil {
			if err := h.member.finishLaunch(ctx); err != nil {
				log.Printf("Launching etcd failed again: %v", err)
			}
		}
		if err := h.restorer.expire(); err != nil {
			log.Printf("Deleting the data of a restore that was given up failed: %v", err)
		}
		h.changing.Unlock()
	}
}

func (r *restorer) expire() error {
	outlived := func(path string, size int64) bool {
		info, err := os.Stat(r.options.path(path))
		return err == nil && time.Since(info.ModTime()) >= restoreLife+agent.Allowance(size)
	}
	if received := r.partial.Load(); received != nil && !r.work.busy() && outlived(snapshotPath, received.Size) {
		return r.abandon(received.Token)
	}
	last := r.last.Load()
	if last == nil || last.Status.State != agent.InstallDone || r.member.fence.Load().active() || r.member.usesToken(last.Status.Token) {
		return nil
	}
	if !outlived(restorationPath, last.Request.Size) {
		return nil
	}
	return r.abandon(last.Status.Token)
}
