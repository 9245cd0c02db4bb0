package snapshot

import (
	"context"
	"crypto/sha256"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot/trailer"
)

// readAheadBytes bounds the segments that are held beyond the one that is being passed on.
const readAheadBytes = 24 << 20

// ChangeBytes is the size of the chain's plain records.
func (c Chain) ChangeBytes() (bytes int64) {
	for _, s := range c.Segments {
		bytes += s.Size
	}
	return bytes
}

// Bytes is how many ReadChain gives.
func (c Chain) Bytes() int64 {
	if len(c.Segments) == 0 {
		return c.Size
	}
	return c.Size + c.ChangeBytes() + trailer.Size
}

// ReadChain streams the plain snapshot and, if it has segments, their records and then the SHA-256 of all before.
// As with Read, a receiver that gets every byte has nothing that is not verified.
func (a *Archive) ReadChain(ctx context.Context, c Chain) (io.ReadCloser, error) {
	if len(c.Segments) == 0 {
		return a.Read(ctx, c.Description)
	}
	ctx, cancel := context.WithCancel(ctx)
	base, err := a.Read(ctx, c.Description)
	if err != nil {
		cancel()
		return nil, err
	}
	return piped(cancel, func(to io.Writer) error {
		defer func() { _ = base.Close() }()
		sum := sha256.New()
		both := io.MultiWriter(sum, to)
		if _, err := io.CopyBuffer(both, base, make([]byte, 256<<10)); err != nil {
			return err
		}
		if err := a.writeRecords(ctx, c, both); err != nil {
			return err
		}
		_, err := to.Write(sum.Sum(nil))
		return err
	}), nil
}

// fetch is a segment on its way.
type fetch struct {
	done    chan struct{}
	weight  int64
	records []byte
	err     error
}

// writeRecords downloads several segments at once, and writes them in order.
func (a *Archive) writeRecords(ctx context.Context, c Chain, to io.Writer) error {
	reader, err := a.segmentReader(ctx, c.caution)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	room, queue := semaphore.NewWeighted(readAheadBytes), make(chan *fetch, parallelRequests-1)
	defer func() {
		cancel()
		for f := range queue {
			<-f.done
		}
	}()
	go func() {
		defer close(queue)
		for _, s := range c.Segments {
			f := &fetch{done: make(chan struct{}), weight: min(s.Size+2*s.StoredSize, readAheadBytes)}
			if room.Acquire(ctx, f.weight) != nil {
				return
			}
			queue <- f
			go func() {
				defer close(f.done)
				f.records, f.err = reader.records(ctx, s)
			}()
		}
	}()
	for f := range queue {
		if <-f.done; f.err != nil {
			return f.err
		}
		if _, err := to.Write(f.records); err != nil {
			return err
		}
		room.Release(f.weight)
	}
	return ctx.Err()
}
