// Package stream records the changes of one etcd cluster as segments in its archive. It only reads from etcd, and only
// adds to the archive, so two recorders of one cluster do no harm.
package stream

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	"k8s.io/klog/v2"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/panics"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// drainTimeout is how long a recorder that is stopped goes on storing what it has.
const drainTimeout = 5 * time.Second

// Config says what to record, and where.
type Config struct {
	// Interval is the longest that a change waits for its segment to be sealed. It is whole seconds.
	Interval time.Duration
	// Connect returns a voter. It is to try another for each attempt.
	Connect func(ctx context.Context, attempt int) (*etcd.Client, error)
	// Open is called again now and then, for new credentials and keys.
	Open   func(context.Context) (*snapshot.Archive, error)
	Budget *Budget
	// Changed is called when State has another stream, its end or another fault. It must not block.
	Changed func()
}

// State is how far a recorder has come.
type State struct {
	// Tip is the last segment that was stored and read back, perhaps by an earlier recorder.
	Tip snapshot.Tip
	// Stored adds up what this recorder has stored.
	Stored snapshot.Backlog
	// Users is etcd's version of its users and roles, as of a minute ago, or zero.
	Users uint64
	// Gap is why the last stream of this etcd ended, if this recorder knows.
	Gap string
	// ReadFault and StoreFault are set until the next success.
	ReadFault, StoreFault error
}

// Recorder runs until its context ends.
type Recorder struct {
	config        Config
	queue         queue
	flush         chan struct{}
	end           chan gapError
	newKeys       atomic.Bool
	ended         chan struct{}
	queueWasEmpty chan struct{}

	mu    sync.Mutex
	state State
}

// Start goes on with the archive's newest stream if etcd still has the changes that follow it, and else begins another.
func Start(ctx context.Context, config Config) *Recorder {
	r := &Recorder{
		config: config, queue: queue{budget: config.Budget, added: make(chan struct{}, 1)},
		flush: make(chan struct{}, 1), end: make(chan gapError, 1), queueWasEmpty: make(chan struct{}, 1), ended: make(chan struct{}),
	}
	go r.run(ctx)
	return r
}

func (r *Recorder) run(ctx context.Context) {
	defer close(r.ended)
	u := &uploader{Recorder: r}
	defer u.close()
	if !u.findTip(ctx) {
		return
	}
	draining, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	readerEnded := make(chan struct{})
	go func() {
		newReader(r, r.State().Tip).run(ctx)
		close(readerEnded)
		time.AfterFunc(drainTimeout, giveUp)
	}()
	u.run(draining, readerEnded)
}

// Ended is closed once the recorder has stopped.
func (r *Recorder) Ended() <-chan struct{} { return r.ended }

// Flush has all that was acknowledged so far stored now, and not at the end of the interval.
func (r *Recorder) Flush() { signal(r.flush) }

// EndStream has a new one begun. The cause completes "the next changes were not recorded, because".
func (r *Recorder) EndStream(cause string) {
	select {
	case r.end <- gapError(cause):
	default:
	}
}

// ReloadKeys has the next segment stored with the keys as they are now.
func (r *Recorder) ReloadKeys() { r.newKeys.Store(true) }

// State may be called at any time.
func (r *Recorder) State() State {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

func (r *Recorder) update(change func(*State)) {
	r.mu.Lock()
	before := r.state
	change(&r.state)
	after := r.state
	r.mu.Unlock()
	news := func(s State) [4]string {
		return [4]string{s.Tip.Stream.String(), s.Tip.Gap, textOf(s.ReadFault), textOf(s.StoreFault)}
	}
	if news(before) != news(after) && r.config.Changed != nil {
		r.config.Changed()
	}
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// safely keeps one cluster's panic from ending the manager.
func safely(ctx context.Context, work func() error) (err error) {
	if caught := panics.Catch(func() { err = work() }); caught != nil {
		klog.FromContext(ctx).Error(nil, "The continuous backup has panicked", "cause", caught.String())
		return errors.New("it met a fault in the manager: see its log")
	}
	return err
}

// pause waits longer after each failure, and is false if ctx has ended.
func pause(ctx context.Context, failures int, longest time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(min(50*time.Millisecond<<min(failures, 16), longest)):
		return true
	}
}
