package snapshot

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/pkg/errors"
	"gocloud.dev/blob"
)

// download is stored data on its way. A connection that breaks or stalls is replaced by one from the same offset.
// It remembers a fault of the store, which the decoders would report as damage.
//
// Only the time spent waiting for the store counts against it, so a slow receiver does not end it.
type download struct {
	archive *Archive
	of      Description
	ctx     context.Context
	cancel  context.CancelFunc

	mu     sync.Mutex
	conn   *connection
	offset int64
	// rate and total bound the download as a whole, over all its connections.
	rate, total meter
	failed      error
}

// connection is one request for the rest of the data. It has no body until the store has answered.
type connection struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	body   *blob.Reader
	rate   meter
}

var errSilent = errors.New("the store has almost stopped sending")

// download returns once the store has begun to answer.
func (a *Archive) download(ctx context.Context, d Description) (*download, error) {
	l := &download{
		archive: a, of: d,
		rate: meter{step: stallStep, limit: a.timeouts.stall}, total: meter{step: d.StoredSize + 1, limit: Allowance(d.Size)},
	}
	l.ctx, l.cancel = context.WithCancel(ctx)
	_, err := l.try(nil)
	for errors.Is(err, errSilent) && l.rate.left() > 0 {
		_, err = l.try(nil)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *download) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.offset == l.of.StoredSize {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), l.of.StoredSize-l.offset)]
	for pause := l.archive.timeouts.reconnect / 128; l.failed == nil; pause = min(2*pause, l.archive.timeouts.reconnect/4) {
		n, err := l.try(p)
		l.offset += int64(n)
		switch {
		case l.offset == l.of.StoredSize:
		case l.ctx.Err() != nil:
			l.failed = l.archive.fault("reading", l.of.dataKey(), l.ctx.Err())
		case errors.Is(err, ErrUnusable), errors.As(err, new(badReply)):
			l.failed = err
		case l.rate.left() <= 0 && err != nil:
			l.failed = errors.WithMessage(err, l.archive.timeouts.stalled().Error())
		case l.rate.left() <= 0:
			l.failed = l.archive.fault("reading", l.of.dataKey(), l.archive.timeouts.stalled())
		case l.total.left() <= 0:
			l.failed = l.archive.fault("reading", l.of.dataKey(), errors.Errorf("the store has not sent it within %s", l.total.limit))
		case n == 0 && err != nil:
			_ = sleep(l.ctx, pause)
			l.count(0, pause)
			continue
		}
		return n, l.failed
	}
	return 0, l.failed
}

// try connects if need be, and reads once. After a failure there is no connection.
func (l *download) try(p []byte) (n int, err error) {
	if l.conn == nil {
		l.conn = &connection{rate: meter{step: reconnectStep, limit: l.archive.timeouts.reconnect}}
		l.conn.ctx, l.conn.cancel = context.WithCancelCause(l.ctx)
	}
	conn, began := l.conn, time.Now()
	defer time.AfterFunc(conn.rate.left(), func() { conn.cancel(errSilent) }).Stop()
	if conn.body == nil {
		conn.body, err = l.archive.bucket.NewRangeReader(conn.ctx, l.of.dataKey(), l.offset, -1, nil)
	}
	sound := err != nil || conn.body.Size() == l.of.StoredSize
	if err == nil && sound && len(p) > 0 {
		n, err = conn.body.Read(p)
	}
	conn.rate.add(n, time.Since(began))
	l.count(n, time.Since(began))

	switch {
	case !sound:
		err = l.damaged(errors.Errorf("it has %d bytes, and %d were stored", conn.body.Size(), l.of.StoredSize))
	case err == nil:
		return n, nil
	case l.archive.store.missing(err):
		err = lostError{l.archive.Location(l.of) + " is gone"}
	case errors.Is(context.Cause(conn.ctx), errSilent):
		err = l.archive.fault("reading", l.of.dataKey(), errSilent)
	default:
		err = l.archive.fault("reading", l.of.dataKey(), err)
	}
	l.disconnect()
	return n, err
}

func (l *download) count(bytes int, waited time.Duration) {
	l.rate.add(bytes, waited)
	l.total.add(bytes, waited)
}

func (l *download) disconnect() {
	if l.conn == nil {
		return
	}
	l.conn.cancel(nil)
	if l.conn.body != nil {
		_ = l.conn.body.Close()
	}
	l.conn = nil
}

// classify takes a decoder's error for damage, unless the store has failed.
func (l *download) classify(err error) error {
	if err == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failed != nil {
		return l.failed
	}
	return l.damaged(err)
}

func (l *download) damaged(err error) error {
	return lostError{fmt.Sprintf("%s is damaged (%s)", l.archive.Location(l.of), err)}
}

func (l *download) close() {
	l.cancel()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.disconnect()
	if l.failed == nil {
		l.failed = io.ErrClosedPipe
	}
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}
