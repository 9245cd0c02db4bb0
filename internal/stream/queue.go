package stream

import (
	"sync"
	"sync/atomic"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// These bound the compressed segments that wait for a store. Each stream can always have two, whatever the others hold.
const (
	maxQueueBytes  = 16 << 20
	maxBudgetBytes = 64 << 20
)

// Budget is the memory that all streams of a process share. The zero value is unused.
type Budget struct{ used atomic.Int64 }

// queue holds the segments that are not stored yet, oldest first.
type queue struct {
	budget *Budget
	added  chan struct{}

	mu     sync.Mutex
	drafts []snapshot.Draft
	bytes  int64
}

// push always takes the draft. It is true if no more should be made until the queue is empty.
func (q *queue) push(d snapshot.Draft) (full bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.drafts, q.bytes = append(q.drafts, d), q.bytes+d.Bytes()
	shared := q.budget.used.Add(d.Bytes())
	signal(q.added)
	return len(q.drafts) > 1 && (q.bytes > maxQueueBytes || shared > maxBudgetBytes)
}

func (q *queue) first() (snapshot.Draft, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.drafts) == 0 {
		return snapshot.Draft{}, false
	}
	return q.drafts[0], true
}

func (q *queue) pop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.bytes -= q.drafts[0].Bytes()
	q.budget.used.Add(-q.drafts[0].Bytes())
	q.drafts[0], q.drafts = snapshot.Draft{}, q.drafts[1:]
}

func (q *queue) empty() bool {
	_, found := q.first()
	return !found
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
