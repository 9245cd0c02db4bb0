package stream

import (
	"context"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

const (
	// archiveLife is how long credentials and keys are used before they are read again, and failingArchiveLife
	// how long while the store fails.
	archiveLife        = 5 * time.Minute
	failingArchiveLife = 30 * time.Second
	// openTimeout bounds reading them.
	openTimeout       = 10 * time.Second
	longestStorePause = 10 * time.Second
)

// uploader stores the queue's segments in order.
type uploader struct {
	*Recorder
	archive *snapshot.Archive
	opened  time.Time
}

// refresh keeps the archive that it has if no other can be opened, so that changes are stored while the management
// cluster's API is down.
func (u *uploader) refresh(ctx context.Context) error {
	if wanted := u.newKeys.Swap(false); !wanted && u.archive != nil && time.Since(u.opened) < archiveLife {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	u.opened = time.Now()
	archive, err := u.config.Open(ctx)
	if err == nil {
		if err = archive.LoadKeys(ctx); err != nil {
			archive.Close()
		}
	}
	switch {
	case err == nil:
		u.closeArchive()
		u.archive = archive
	case u.archive == nil:
		return err
	}
	return nil
}

// retry is false if ctx ends before work has succeeded.
func (u *uploader) retry(ctx context.Context, work func() error) bool {
	for failures := 0; ; failures++ {
		err := safely(ctx, func() error {
			if err := u.refresh(ctx); err != nil {
				return err
			}
			return work()
		})
		if ctx.Err() != nil {
			return false
		}
		if u.update(func(s *State) { s.StoreFault = err }); err == nil {
			return true
		}
		if time.Since(u.opened) > failingArchiveLife {
			u.ReloadKeys()
		}
		if !pause(ctx, failures+2, longestStorePause) {
			return false
		}
	}
}

func (u *uploader) findTip(ctx context.Context) bool {
	return u.retry(ctx, func() error {
		tip, err := u.archive.Tip(ctx)
		if err == nil {
			u.update(func(s *State) { s.Tip, s.Gap = tip, tip.Gap })
		}
		return err
	})
}

// run returns when ctx ends, or when all is stored that was made before last was closed.
func (u *uploader) run(ctx context.Context, last <-chan struct{}) {
	for {
		draft, found := u.queue.first()
		if !found {
			signal(u.queueWasEmpty)
			select {
			case <-u.queue.added:
			case <-last:
				if u.queue.empty() {
					return
				}
			}
			continue
		}
		if !u.retry(ctx, func() error { return u.archive.Append(ctx, draft) }) {
			return
		}
		u.queue.pop()
		u.update(func(s *State) {
			s.Tip, s.Stored = draft.Tip, s.Stored.Plus(snapshot.Backlog{Bytes: draft.Size, Segments: 1})
		})
	}
}

func (u *uploader) closeArchive() {
	if u.archive != nil {
		u.archive.Close()
	}
}

// close gives the budget back.
func (u *uploader) close() {
	u.closeArchive()
	for !u.queue.empty() {
		u.queue.pop()
	}
}
