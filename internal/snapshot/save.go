package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot/trailer"
)

const (
	// compressionWindow spans many of etcd's values, and bounds the memory of both the writer and the reader.
	compressionWindow = 1 << 20
	cleanupTimeout    = 10 * time.Second
	// assemblyRate is the bytes a second at which a store may put the parts of an upload together.
	assemblyRate = 16 << 20
)

// Source writes a plain snapshot, with its trailer, to w.
type Source func(ctx context.Context, w io.Writer) error

// Save stores what source writes, reads it back, and returns d with its sizes and digests. The description is written
// only once the data has been read back, and after a failure there is none.
func (a *Archive) Save(ctx context.Context, d Description, source Source) (Description, error) {
	return a.SaveWithFindings(ctx, d, source, func(context.Context) Findings { return d.Findings })
}

// SaveWithFindings calls inspect as soon as the data is copied.
func (a *Archive) SaveWithFindings(ctx context.Context, d Description, source Source, inspect func(context.Context) Findings) (Description, error) {
	recipients, err := a.keys.Recipients(ctx)
	if err != nil {
		return Description{}, err
	}
	keyring, err := a.keyring(ctx)
	if err != nil {
		return Description{}, err
	}
	d.Cluster, d.Purpose, d.Trust = keyring.Cluster, cmp.Or(d.Purpose, Manual), Authentic
	if len(keyring.Sign) == 0 {
		d.Purpose, d.Disputed, d.Trust = purposeByName(d.Name), false, Unsigned
	}
	d.Format, d.Encrypted, d.TakenAt = descriptionFormat, len(recipients) > 0, d.TakenAt.UTC().Truncate(time.Millisecond)
	if _, valid := parseKey(d.dataKey()); !valid {
		return Description{}, Unusable("metadata.name: use at most %d lower-case letters, digits, dashes and dots", MaxNameLength)
	}
	switch taken, err := a.Named(ctx, d.Name); {
	case err != nil:
		return Description{}, err
	case len(taken) > 0 && !d.TakenAt.After(taken[0].TakenAt):
		return Description{}, errors.Errorf("%s has the same name and is no older: check the clocks, or use another name", a.url+taken[0].ID())
	}

	if d, err = a.putData(ctx, d, recipients, source); err == nil {
		d.Findings = inspect(ctx)
		d.CopiedAt = RoundUp(d.CopiedAt)
		err = a.verifyData(ctx, d)
	}
	if err == nil {
		err = a.putDescription(ctx, keyring, d)
	}
	if err == nil {
		err = a.verifyDescription(ctx, d)
	}
	if err != nil {
		// A write may succeed and lose its reply. What cannot be deleted now is whole or has no description.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(cleanupTimeout, a.timeouts.stall))
		defer cancel()
		_ = a.remove(ctx, d.ID()+descriptionSuffix, d.dataKey())
		return Description{}, err
	}
	return d, nil
}

func (a *Archive) putData(ctx context.Context, d Description, recipients []age.Recipient, source Source) (Description, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	errStalled := a.timeouts.stalled()
	watchdog := time.AfterFunc(a.timeouts.stall, func() { cancel(errStalled) })
	defer watchdog.Stop()
	sourceCtx, stopSource := context.WithCancel(ctx)
	defer stopSource()

	content, pipe := io.Pipe()
	plain, sum := trailer.NewHasher(), sha256.New()
	// sourceFailed is sent to before the store sees the failure, so whichever side failed first is the one to blame.
	sourceFailed, finished := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(finished)
		stored := writerFunc(func(p []byte) (int, error) {
			sum.Write(p)
			d.StoredSize += int64(len(p))
			return pipe.Write(p)
		})
		// A store that is slow holds up the source, so this measures both, however well the data compresses.
		var next int64
		progress := writerFunc(func(p []byte) (int, error) {
			if plain.Written() >= next {
				next = plain.Written() + stallStep
				watchdog.Reset(a.timeouts.stall)
			}
			return len(p), nil
		})
		err := encode(stored, recipients, func(w io.Writer) error { return source(sourceCtx, io.MultiWriter(plain, progress, w)) })
		if err == nil {
			watchdog.Reset(a.timeouts.stall + time.Duration(d.StoredSize/assemblyRate)*time.Second)
		}
		if err == nil && !plain.Matches() {
			err = errors.Errorf("the %d bytes from %s do not match their SHA-256 trailer", plain.Written(), d.Member)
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
	d.Size, d.Trailer, d.StoredSHA256 = plain.Written(), hex.EncodeToString(plain.Trailer()), hex.EncodeToString(sum.Sum(nil))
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

func (a *Archive) putDescription(ctx context.Context, keyring Keyring, d Description) error {
	ctx, cancel := context.WithTimeout(ctx, a.timeouts.stall)
	defer cancel()
	text, err := keyring.marshal(d)
	if err != nil {
		return err
	}
	key := d.ID() + descriptionSuffix
	if err := a.store.put(ctx, a.bucket, key, bytes.NewReader(text)); err != nil {
		return a.fault("writing", key, err)
	}
	return nil
}

// RoundUp gives a time the precision that is stored, so that what had happened by then still has.
func RoundUp(t time.Time) time.Time {
	return t.UTC().Add(time.Millisecond - 1).Truncate(time.Millisecond)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
