package snapshot

import (
	"context"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	"gocloud.dev/blob"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/panics"
)

const (
	// maxObjects bounds what is kept of a listing, and so the memory that a store can take. A snapshot is two objects.
	maxObjects = 100_000
	// maxPages ends a listing that has no end.
	maxPages = 2_000
	// timePerObject adds up to the deadline of a long listing.
	timePerObject = time.Millisecond
)

// walk shows visit each object that this package wrote and whose key has the prefix, in any order and perhaps twice.
// It keeps none. Unless limit is zero, it fails if the store lists more objects than that.
func (a *Archive) walk(ctx context.Context, prefix string, limit int, visit func(file)) error {
	return a.list(ctx, prefix, limit, func(object *blob.ListObject) {
		if f, ours := parseKey(object.Key); ours {
			f.key, f.size = strings.Clone(f.key), object.Size
			visit(f)
		}
	})
}

// list is walk for any object or folder directly under the prefix.
func (a *Archive) list(ctx context.Context, prefix string, limit int, visit func(*blob.ListObject)) error {
	pages, seen, began := 0, 0, time.Now()
	endless := Unusable("%s lists more than %d pages: delete some objects, or use another prefix", a.url, maxPages)
	options := &blob.ListOptions{Prefix: prefix, Delimiter: "/", BeforeList: func(func(any) bool) error {
		if pages++; pages > maxPages {
			return endless
		}
		return nil
	}}
	for token := blob.FirstPageToken; len(token) > 0; {
		ctx, cancel := context.WithDeadline(ctx, began.Add(a.timeouts.stall+time.Duration(seen)*timePerObject))
		objects, next, err := a.page(ctx, token, options)
		cancel()
		switch token, seen = next, seen+len(objects); {
		case pages > maxPages:
			return endless
		case err != nil:
			return a.fault("listing", "", err)
		case limit > 0 && seen > limit:
			return a.tooMany()
		}
		for _, object := range objects {
			visit(object)
		}
	}
	return nil
}

// page survives a reply that lacks what a driver takes for granted.
func (a *Archive) page(ctx context.Context, token []byte, options *blob.ListOptions) (objects []*blob.ListObject, next []byte, err error) {
	if f, local := a.store.(folder); local {
		if err := f.checkReadable(options.Prefix); err != nil {
			return nil, nil, err
		}
	}
	// In a folder, a file that goes during a listing fails it.
	for try := 0; try == 0 || try < listingTries && errors.Is(err, fs.ErrNotExist); try++ {
		if panics.Catch(func() { objects, next, err = a.bucket.ListPage(ctx, token, a.store.pageSize(), options) }) != nil {
			err = badReply("a listing cannot be decoded")
		}
	}
	return objects, next, err
}

func (a *Archive) tooMany() error {
	return Unusable("%s lists more than %d objects: delete some, or use another prefix", a.url, a.capacity)
}

// window keeps the first size files, in its order, of any number that it is given.
type window struct {
	size  int
	order func(a, b file) int
	files []file
	// cut is true once a file has been left out.
	cut bool
}

func newestFirst(a, b file) int { return strings.Compare(b.key, a.key) }
func oldestFirst(a, b file) int { return strings.Compare(a.key, b.key) }

func (w *window) add(f file) {
	if w.files = append(w.files, f); len(w.files) > w.size+w.size/2 {
		w.sorted()
	}
}

// sorted has no file twice, so that none is counted twice.
func (w *window) sorted() []file {
	slices.SortFunc(w.files, w.order)
	w.files = slices.CompactFunc(w.files, func(a, b file) bool { return a.key == b.key })
	if len(w.files) > w.size {
		w.files, w.cut = w.files[:w.size], true
	}
	return w.files
}
