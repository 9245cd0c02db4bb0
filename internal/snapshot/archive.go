// Package snapshot stores etcd snapshots and reads them back. Both ways it streams, and checks etcd's own SHA-256 trailer.
package snapshot

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"filippo.io/age"
	"github.com/pkg/errors"
	"gocloud.dev/blob"
	"golang.org/x/sync/errgroup"
)

const parallelRequests = 16

// Archive is the snapshots of one cluster: the objects directly under one prefix. It takes one writer at a time.
type Archive struct {
	store store
	keys  Keys
	// bucket has the prefix built in, so that no key can name anything outside it.
	bucket *blob.Bucket
	url    string
}

// store is what differs between kinds of storage.
type store interface {
	// put stores all of content or, if reading it fails, nothing.
	put(ctx context.Context, bucket *blob.Bucket, key string, content io.Reader) error
	// explain words a fault of the store so that it holds no secret, and stays the same while the fault does.
	explain(err error) error
	// missing tells an object that does not exist from other faults, such as a bucket that does not.
	missing(err error) bool
	close()
}

// Keys are asked for only when needed, so that writing does not depend on the private ones.
type Keys interface {
	// Recipients are who new snapshots are encrypted to. With none, they are not encrypted.
	Recipients(ctx context.Context) ([]age.Recipient, error)
	Identities(ctx context.Context) ([]age.Identity, error)
}

// Close drops the connections to the store.
func (a *Archive) Close() {
	_ = a.bucket.Close()
	a.store.close()
}

// Location is the URL of a snapshot's data.
func (a *Archive) Location(d Description) string { return a.url + d.dataKey() }

// List returns the snapshots, newest first. One whose description is damaged is listed with a Fault,
// so that an older one is never taken for the latest.
func (a *Archive) List(ctx context.Context) ([]Description, error) {
	return a.describe(ctx, func(Description) bool { return true })
}

// Named is List for the snapshots of one name. It reads no other description.
func (a *Archive) Named(ctx context.Context, name string) ([]Description, error) {
	return a.describe(ctx, func(d Description) bool { return d.Name == name })
}

func (a *Archive) describe(ctx context.Context, wanted func(Description) bool) ([]Description, error) {
	files, err := a.files(ctx)
	if err != nil {
		return nil, err
	}
	files = slices.DeleteFunc(files, func(f file) bool { return !f.describes || !wanted(f.of) })
	found := make([]Description, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for i, f := range files {
		group.Go(func() (err error) {
			found[i], err = a.readDescription(ctx, f)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(found, func(d Description) bool { return d.Name == "" }), nil
}

// files returns the newest first.
func (a *Archive) files(ctx context.Context) ([]file, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	var files []file
	for objects := a.bucket.List(&blob.ListOptions{Delimiter: "/"}); ; {
		object, err := objects.Next(ctx)
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a lost connection, and not the end of the list.
			break
		}
		if err != nil {
			return nil, a.fault("listing", "", err)
		}
		if f, ours := parseKey(object.Key); ours {
			files = append(files, f)
		}
	}
	slices.SortFunc(files, func(a, b file) int { return strings.Compare(b.key, a.key) })
	return files, nil
}

// readDescription returns the zero value if there is none.
func (a *Archive) readDescription(ctx context.Context, f file) (Description, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	reader, err := a.bucket.NewReader(ctx, f.key, nil)
	if a.store.missing(err) {
		return Description{}, nil
	}
	if err != nil {
		return Description{}, a.fault("reading", f.key, err)
	}
	defer func() { _ = reader.Close() }()
	text, err := io.ReadAll(io.LimitReader(reader, maxDescriptionBytes))
	if err != nil {
		return Description{}, a.fault("reading", f.key, err)
	}

	var d Description
	switch err := json.Unmarshal(text, &d); {
	case d.Format > descriptionFormat:
		f.of.Fault = fmt.Sprintf("%s has format %d, and this release reads %d: run the release that wrote it", a.url+f.key, d.Format, descriptionFormat)
	case err != nil || d.Format != descriptionFormat || d.ID() != f.of.ID() || d.Size <= trailerSize:
		f.of.Fault = a.url + f.key + " is damaged: " + chooseAnother
	default:
		return d, nil
	}
	return f.of, nil
}

func (a *Archive) fault(doing, key string, err error) error {
	return errors.WithMessagef(a.store.explain(err), "%s %s", doing, a.url+key)
}
