package stream

import (
	"context"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
)

// session is the work on one member.
type session struct {
	*reader
	member *etcd.Client
	// These are nil while nothing is watched.
	batches     chan etcd.Batch
	watchEnded  chan error
	cancelWatch context.CancelFunc

	delivered, askedForUsers time.Time
}

func (s *session) run(ctx context.Context) (err error) {
	readings := time.NewTicker(readingInterval)
	defer readings.Stop()
	for s.readUsers(ctx); err == nil; {
		s.sealIfDue()
		if s.held = s.held && !s.queue.empty(); s.held {
			s.stopWatch()
		} else if s.batches == nil {
			s.startWatch(ctx)
		}
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case gap := <-s.end:
			err = gap
		case err = <-s.watchEnded:
		case batch := <-s.batches:
			err = s.add(ctx, batch)
		case <-s.queueWasEmpty:
		case <-s.flush:
			s.askedForUsers = time.Time{}
			s.readUsers(ctx)
			s.wanted, err = s.takeReading(ctx)
		case <-readings.C:
			s.readUsers(ctx)
			if _, err = s.takeReading(ctx); err == nil {
				s.update(func(state *State) { state.ReadFault = nil })
			}
			// A segment that is nearly due would otherwise wait for the next reading.
			if time.Until(s.sealAt) < readingInterval/2 {
				s.sealAt = time.Time{}
			}
		}
	}
	return err
}

func (s *session) sealIfDue() {
	b := s.builder
	if !s.held && (len(b.records) >= segmentBytes || s.sealAt.IsZero() || s.wanted != 0 && b.open.Last >= s.wanted) {
		s.seal()
	}
}

func (s *session) takeReading(ctx context.Context) (revision int64, err error) {
	clusterID, latest, err := read(ctx, s.member)
	if err == nil {
		err = s.note(clusterID, latest)
	}
	if len(s.builder.readings) == 0 || s.held {
		s.delivered = time.Now()
	}
	if err == nil && time.Since(s.delivered) > watchSilence {
		err = errors.Errorf("the member has sent no change for %s, though it has some", watchSilence)
	}
	return latest.revision, err
}

func (s *session) readUsers(ctx context.Context) {
	if time.Since(s.askedForUsers) < usersInterval {
		return
	}
	s.askedForUsers = time.Now()
	if users, err := s.member.Users(ctx); err == nil {
		s.update(func(state *State) { state.Users = users })
	}
}

func (s *session) add(ctx context.Context, batch etcd.Batch) error {
	if batch.ClusterID.String() != s.builder.open.Stream.ClusterID {
		return errAnotherCluster
	}
	for _, lease := range batch.Leases {
		if s.builder.leases[lease] {
			continue
		}
		ttl, err := s.member.GrantedTTL(ctx, lease)
		if err != nil {
			return errors.WithMessage(err, "asking for a lease's TTL")
		}
		s.builder.grant(changes.Lease{ID: lease, TTL: ttl})
	}
	s.builder.add(batch)
	s.delivered = time.Now()
	return nil
}

func (s *session) startWatch(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	batches, ended, after := make(chan etcd.Batch), make(chan error, 1), s.builder.open.Last
	s.batches, s.watchEnded, s.cancelWatch, s.delivered = batches, ended, cancel, time.Now()
	go func() {
		ended <- safely(ctx, func() error {
			return s.member.Watch(ctx, after, func(batch etcd.Batch) error {
				select {
				case batches <- batch:
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			})
		})
	}()
}

func (s *session) stopWatch() {
	if s.cancelWatch != nil {
		s.cancelWatch()
	}
	s.batches, s.watchEnded, s.cancelWatch = nil, nil, nil
}
