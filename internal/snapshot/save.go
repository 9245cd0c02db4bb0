package snapshot

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"github.com/pkg/errors"
)

const (
	// compressionWindow spans many of etcd's values, and bounds the memory of both the writer and the reader.
	compressionWindow = 1 << 20
	cleanupTimeout    = 10 * time.Second
)

// Source writes a plain snapshot, with its trailer, to w.
type Source func(ctx context.Context, w io.Writer) error

// Save stores what source writes, and returns d with its sizes and trailer. After a failure there is no description.
func (a *Archive) Save(ctx context.Context, d Description, source Source) (Description, error) {
	recipients, err := a.keys.Recipients(ctx)
	if err != nil {
		return Description{}, err
	}
	d.Format, d.Encrypted, d.TakenAt = descriptionFormat, len(recipients) > 0, d.TakenAt.UTC().Truncate(time.Millisecond)
	if _, valid := parseKey(d.dataKey()); !valid || len(d.Name) > MaxNameLength {
		return Description{}, Unusable("metadata.name: use at most %d lower-case letters, digits, dashes and dots", MaxNameLength)
	}
	switch taken, err := a.Named(ctx, d.Name); {
	case err != nil:
		return Description{}, err
	case len(taken) > 0 && !d.TakenAt.After(taken[0].TakenAt):
		return Description{}, errors.Errorf("%s has the same name and is no older: check the clocks, or use another name", a.url+taken[0].ID())
	}

	if d, err = a.putData(ctx, d, recipients, source); err == nil {
		err = a.putDescription(ctx, d)
	}
	if err != nil {
		// A write may succeed and lose its reply. What cannot be deleted now is whole or has no description.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = a.remove(ctx, d.ID()+descriptionSuffix, d.dataKey())
		return Description{}, err
	}
	return d, nil
}

func (a *Archive) putData(ctx context.Context, d Description, recipients []age.Recipient, source Source) (Description, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer watchdog.Stop()
	sourceCtx, stopSource := context.WithCancel(ctx)
	defer stopSource()

	content, pipe := io.Pipe()
	plain := newDigest()
	// sourceFailed is sent to before the store sees the failure, so whichever side failed first is the one to blame.
	sourceFailed, finished := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(finished)
		stored := writerFunc(func(p []byte) (int, error) {
			watchdog.Reset(stallTimeout)
			d.StoredSize += int64(len(p))
			return pipe.Write(p)
		})
		err := encode(stored, recipients, func(w io.Writer) error { return source(sourceCtx, io.MultiWriter(plain, w)) })
		if err == nil && !plain.matches() {
			err = errors.Errorf("the %d bytes from %s do not match their SHA-256 trailer", plain.size, d.Member)
		}
		sourceFailed <- err
		pipe.CloseWithError(err)
	}()

	err := a.store.put(ctx, a.bucket, d.dataKey(), content)
	if err != nil {
		err = a.fault("writing", d.dataKey(), err)
	}
	select {
	case first := <-sourceFailed:
		if first != nil {
			err = first
		}
	default:
	}
	stopSource()
	_ = content.Close()
	<-finished
	if err != nil && errors.Is(context.Cause(ctx), errStalled) {
		err = errors.WithMessagef(errStalled, "copying from %s to %s", d.Member, a.url)
	}
	d.Size, d.Trailer = plain.size, plain.trailer()
	return d, err
}

// encode compresses, and encrypts if there are recipients, what fill writes.
func encode(to io.Writer, recipients []age.Recipient, fill func(io.Writer) error) error {
	seal := func() error { return nil }
	if len(recipients) > 0 {
		encrypted, err := age.Encrypt(to, recipients...)
		if err != nil {
			return err
		}
		to, seal = encrypted, encrypted.Close
	}
	// With a concurrency above one, receiving, matching and entropy coding overlap.
	compressed, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(compressionWindow), zstd.WithEncoderConcurrency(2))
	if err != nil {
		return err
	}
	if err := fill(compressed); err != nil {
		compressed.Reset(io.Discard) // waits for its goroutines
		return err
	}
	if err := compressed.Close(); err != nil {
		return err
	}
	return seal()
}

func (a *Archive) putDescription(ctx context.Context, d Description) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	text, err := json.MarshalIndent(d, "", "  ")
	if err != nil {
		return err
	}
	key := d.ID() + descriptionSuffix
	if err := a.store.put(ctx, a.bucket, key, bytes.NewReader(append(text, '\n'))); err != nil {
		return a.fault("writing", key, err)
	}
	return nil
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
