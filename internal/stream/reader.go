package stream

import (
	"context"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

const (
	// segmentBytes seals a segment before its interval is over.
	segmentBytes = 2 << 20
	// readingInterval is how exactly a restore can say what it holds. A reading also shows that the member has quorum.
	readingInterval = time.Second
	usersInterval   = time.Minute
	// watchSilence is how long a watch may deliver nothing while the revision is ahead of it.
	watchSilence = 30 * time.Second
	// faultLife keeps faults that take turns, as those of several members do, from each being shown.
	faultLife        = 5 * time.Minute
	longestReadPause = 2 * time.Second
)

var errAnotherCluster = errors.New("another etcd cluster answers")

// gapError is why a stream must end.
type gapError string

func (e gapError) Error() string { return string(e) }

const errWentBack gapError = "etcd's revision has gone back"

// endsStream is true for a fault after which the next change cannot be had.
func endsStream(err error) bool {
	return errors.As(err, new(gapError)) || errors.Is(err, etcd.ErrCompacted) || errors.Is(err, etcd.ErrRevisionTooLarge) || errors.Is(err, etcd.ErrRevisionMissing)
}

// reader follows one member after another, and fills the queue.
type reader struct {
	*Recorder
	// builder is nil between two streams, and ended is when the last one did.
	builder *builder
	ended   time.Time
	// held is true while the queue must empty. Then nothing is watched, and the changes wait in etcd's own history.
	held bool
	// sealAt is when the open segment is due, and zero once it is. With wanted, it is due as soon as it has that revision.
	sealAt     time.Time
	wanted     int64
	faultShown time.Time
}

func newReader(r *Recorder, tip snapshot.Tip) *reader {
	if tip.Stream.ClusterID == "" || tip.Gap != "" {
		return &reader{Recorder: r, ended: tip.Until}
	}
	return &reader{Recorder: r, builder: continueAt(tip)}
}

func (r *reader) run(ctx context.Context) {
	for attempt, failures := 0, 0; ; attempt, failures = attempt+1, failures+1 {
		began := time.Now()
		err := safely(ctx, func() error { return r.follow(ctx, attempt) })
		if r.seal(); ctx.Err() != nil {
			return
		}
		if endsStream(err) {
			r.endStream(err.Error())
		} else if r.State().ReadFault == nil || time.Since(r.faultShown) > faultLife {
			r.faultShown = time.Now()
			r.update(func(s *State) { s.ReadFault = err })
		}
		if time.Since(began) > watchSilence {
			failures = 0
		}
		if !pause(ctx, failures, longestReadPause) {
			return
		}
	}
}

// endStream stores the cause, so that no later recorder goes on with the stream. It takes none if another etcd follows.
func (r *reader) endStream(gap string) {
	if r.builder == nil {
		return
	}
	if gap != "" {
		r.held = r.queue.push(r.builder.seal(gap)) || r.held
	}
	r.seal()
	r.builder, r.ended = nil, r.builder.sealed
	r.update(func(s *State) { s.Gap = gap })
}

func (r *reader) seal() {
	r.sealAt, r.wanted = time.Now().Add(r.config.Interval), 0
	if r.builder != nil && len(r.builder.records) > 0 {
		r.held = r.queue.push(r.builder.seal("")) || r.held
	}
}

// follow returns only with an error.
func (r *reader) follow(ctx context.Context, attempt int) error {
	select {
	case gap := <-r.end:
		return gap
	default:
	}
	member, err := r.config.Connect(ctx, attempt)
	if err != nil {
		return err
	}
	defer member.Close()
	if err := r.attach(ctx, member); err != nil {
		return err
	}
	s := session{reader: r, member: member}
	defer s.stopWatch()
	return s.run(ctx)
}

// attach begins a stream, unless the member's cluster is the one that is being recorded.
func (r *reader) attach(ctx context.Context, member *etcd.Client) error {
	clusterID, first, err := read(ctx, member)
	if err != nil {
		return err
	}
	if r.builder != nil && r.builder.open.Stream.ClusterID != clusterID {
		r.endStream("")
	}
	if r.builder == nil {
		r.builder, r.wanted = beginAt(clusterID, first, r.ended), first.revision
	}
	return r.note(clusterID, first)
}

func read(ctx context.Context, member *etcd.Client) (clusterID string, r reading, err error) {
	r.asked = time.Now()
	id, revision, err := member.Revision(ctx)
	r.revision, r.answered = revision, time.Now()
	return id.String(), r, err
}

func (r *reader) note(clusterID string, latest reading) error {
	switch b := r.builder; {
	case clusterID != b.open.Stream.ClusterID:
		return errAnotherCluster
	case latest.revision < b.open.Last:
		return errWentBack
	}
	if r.builder.note(latest); !r.held {
		r.builder.settle()
	}
	return nil
}
