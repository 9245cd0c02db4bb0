// Package snapshot stores etcd snapshots and reads them back. Both ways it streams, and checks etcd's own SHA-256 trailer.
package snapshot

import (
	"context"
	"io"
	"slices"
	"time"

	"filippo.io/age"
	"github.com/pkg/errors"
	"gocloud.dev/blob"
	"golang.org/x/sync/errgroup"
)

const (
	parallelRequests = 16

	// timePerDescription adds up to the deadline for reading many.
	timePerDescription = 20 * time.Millisecond
)

// Archive is the snapshots of one cluster: the objects directly under one prefix, and its changes below that.
// It takes one writer at a time,
// and its methods are not for concurrent use.
type Archive struct {
	// IdentityPlace, if set, names where the private keys are from, for those that are not from a spec.
	IdentityPlace string

	store store
	keys  Keys
	// bucket has the prefix built in, so that no key can name anything outside it.
	bucket *blob.Bucket
	url    string

	timeouts timeouts
	// capacity is how many files of a listing are held at once.
	capacity int
	// loaded is the keyring, once it has been asked for.
	loaded *Keyring
	// recipients are kept for segments, of which there are many.
	recipients *[]age.Recipient
}

// store is what differs between kinds of storage.
type store interface {
	// put stores all of content or, if reading it fails, nothing.
	put(ctx context.Context, bucket *blob.Bucket, key string, content io.Reader) error
	// explain words a fault of the store so that it holds no secret, and stays the same while the fault does.
	explain(err error) error
	// missing tells an object that does not exist from other faults, such as a bucket that does not.
	missing(err error) bool
	// locked tells that an object may not be changed or deleted yet.
	locked(err error) bool
	// pageSize is how many objects to list at a time.
	pageSize() int
	close()
}

// Keys are asked for only when needed, so that writing does not depend on the private ones.
type Keys interface {
	// Recipients are who new snapshots are encrypted to. With none, they are not encrypted.
	Recipients(ctx context.Context) ([]age.Recipient, error)
	Identities(ctx context.Context) ([]age.Identity, error)
	Keyring(ctx context.Context) (Keyring, error)
}

func (a *Archive) keyring(ctx context.Context) (Keyring, error) {
	if a.loaded == nil {
		keyring, err := a.keys.Keyring(ctx)
		if err != nil {
			return Keyring{}, err
		}
		a.loaded = &keyring
	}
	return *a.loaded, nil
}

func newArchive(s store, bucket *blob.Bucket, prefix, url string, keys Keys) *Archive {
	return &Archive{store: s, keys: keys, timeouts: defaultTimeouts, capacity: maxObjects, bucket: blob.PrefixedBucket(bucket, prefix+"/"), url: url + "/"}
}

// Close drops the connections to the store.
func (a *Archive) Close() {
	_ = a.bucket.Close()
	a.store.close()
}

// Location is the URL of a snapshot's data.
func (a *Archive) Location(d Description) string { return a.url + d.dataKey() }

// List returns the snapshots, newest first. One whose description is damaged is listed with a Fault,
// so that an older one is never taken for the latest. It alone refuses an archive of more than maxObjects objects.
func (a *Archive) List(ctx context.Context) ([]Description, error) {
	return a.describe(ctx, "", a.capacity, func(Description) bool { return true })
}

// Named is List for the snapshots of one name. It reads no other description.
func (a *Archive) Named(ctx context.Context, name string) ([]Description, error) {
	return a.describe(ctx, "", 0, func(d Description) bool { return d.Name == name })
}

// Since is List for the snapshots that were taken at t or later. It reads no other description.
func (a *Archive) Since(ctx context.Context, t time.Time) ([]Description, error) {
	return a.describe(ctx, "", 0, func(d Description) bool { return !d.TakenAt.Before(t) })
}

// describe takes prefix and limit as walk does.
func (a *Archive) describe(ctx context.Context, prefix string, limit int, wanted func(Description) bool) ([]Description, error) {
	found := window{size: a.capacity, order: newestFirst}
	err := a.walk(ctx, prefix, limit, func(f file) {
		if f.describes() && wanted(f.named()) {
			found.add(f)
		}
	})
	if err != nil {
		return nil, err
	}
	files := found.sorted()
	if found.cut {
		return nil, a.tooMany()
	}
	return a.readDescriptions(ctx, files)
}

// readDescriptions leaves out those that are gone.
func (a *Archive) readDescriptions(ctx context.Context, files []file) ([]Description, error) {
	if len(files) == 0 {
		return nil, nil
	}
	keyring, err := a.keyring(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeouts.stall+time.Duration(len(files))*timePerDescription)
	defer cancel()
	found := make([]Description, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for i, f := range files {
		group.Go(func() error {
			text, err := a.readSmall(ctx, f.key)
			switch {
			case err == nil:
				found[i] = keyring.unmarshal(text, f.named(), a.url+f.key)
			case !a.store.missing(err):
				return a.fault("reading", f.key, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(found, func(d Description) bool { return d.Name == "" }), nil
}

func (a *Archive) readSmall(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, a.timeouts.stall)
	defer cancel()
	reader, err := a.bucket.NewReader(ctx, key, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()
	return io.ReadAll(io.LimitReader(reader, maxDescriptionBytes))
}

func (a *Archive) fault(doing, key string, err error) error {
	return errors.WithMessagef(a.store.explain(err), "%s %s", doing, a.url+key)
}
