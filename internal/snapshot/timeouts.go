package snapshot

import (
	"time"

	"github.com/pkg/errors"
)

// timeouts are how long a store is waited for.
type timeouts struct {
	// stall bounds a listing, a small request, and each stallStep bytes of a transfer.
	stall time.Duration
	// reconnect bounds each reconnectStep bytes on one connection of a download, which then resumes on another.
	// It leaves several tries before an agent that is being fed gives up.
	reconnect time.Duration
}

var defaultTimeouts = timeouts{stall: 2 * time.Minute, reconnect: 15 * time.Second}

const (
	stallStep     = 1 << 20
	reconnectStep = 64 << 10

	// maxTimedSize is the largest database that etcd recommends. A claim of more gains no more time.
	maxTimedSize = 8 << 30
)

// Allowance is how long one copy of size bytes may take: five minutes, and a second for each MiB.
func Allowance(size int64) time.Duration {
	return 5*time.Minute + time.Duration(min(max(size, 0), maxTimedSize)>>20)*time.Second
}

func (t timeouts) stalled() error { return errors.Errorf("almost no data moved for %s", t.stall) }

// meter counts the time that is spent waiting for the next step bytes. A trickle does not reset it.
type meter struct {
	step  int64
	limit time.Duration

	moved  int64
	waited time.Duration
}

func (m *meter) add(bytes int, waited time.Duration) {
	m.moved, m.waited = m.moved+int64(bytes), m.waited+waited
	if m.moved >= m.step {
		m.moved, m.waited = 0, 0
	}
}

func (m *meter) left() time.Duration { return m.limit - m.waited }

// segment bounds one request for a segment. It is short, because a stream falls behind meanwhile.
func (t timeouts) segment(size int64) time.Duration {
	return t.reconnect + time.Duration(size>>20)*time.Second
}
