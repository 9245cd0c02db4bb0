package snapshot

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pkg/errors"
	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

// OpenFolder returns the archive at path under root. Root must exist; the rest is made by the first write.
// Unless quota is zero, it bounds the bytes of all files under the first folder of path.
func OpenFolder(root, path string, quota int64, keys Keys) (*Archive, error) {
	if !fs.ValidPath(path) || path == "." {
		return nil, Unusable("the path %q leaves its folder: use names with single slashes between them", path)
	}
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	bucket, err := fileblob.OpenBucket(root, &fileblob.Options{DirFileMode: 0o700, NoTempDir: true, Metadata: fileblob.MetadataDontWrite})
	if err != nil {
		return nil, Unusable("--snapshot-dir %s is not a folder (%s): mount a volume there", root, errtext.Stable(err))
	}
	first, _, _ := strings.Cut(path, "/")
	f := folder{root: root, dir: filepath.Join(root, path), shared: filepath.Join(root, first), quota: quota}
	if err := f.checkReadable(""); err != nil {
		_ = bucket.Close()
		return nil, errors.WithMessage(f.explain(err), f.dir)
	}
	return newArchive(f, bucket, path, "file://"+f.dir, keys), nil
}

type folder struct {
	root, dir string
	// shared is the folder that quota is for.
	shared string
	quota  int64
}

// checkReadable looks at the folder that a prefix lies in and, below the top, at the folders in it. fileblob would list
// one that it cannot read as empty.
func (f folder) checkReadable(prefix string) error {
	dir := filepath.Join(f.dir, prefix[:strings.LastIndex(prefix, "/")+1])
	// Folders of days hold only files, and many.
	if depth := strings.Count(prefix, "/"); depth == 0 || depth > 2 {
		file, err := os.Open(dir)
		if err == nil {
			return file.Close()
		} else if f.missing(err) {
			return nil
		}
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() && err == nil {
			err = f.checkReadable(prefix + entry.Name() + "/")
		}
	}
	if f.missing(err) {
		return nil
	}
	return err
}

// copy counts what is stored when it begins, so writers that run at once may each use the same room.
func (f folder) copy(to io.Writer, content io.Reader) error {
	if f.quota == 0 {
		_, err := io.Copy(to, content)
		return err
	}
	room := f.quota
	err := filepath.WalkDir(f.shared, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err == nil && info.Mode().IsRegular() {
			room -= info.Size()
		}
		if f.missing(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if n, err := io.Copy(to, io.LimitReader(content, room+1)); err != nil || n <= room {
		return err
	}
	return Unusable("the namespace's snapshots would exceed the manager's --snapshot-dir-quota of %d bytes: delete some, and lower retention", f.quota)
}

// put syncs the file and its folders, which fileblob leaves to the kernel.
func (f folder) put(ctx context.Context, bucket *blob.Bucket, key string, content io.Reader) error {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	var temporary *os.File
	w, err := bucket.NewWriter(ctx, key, &blob.WriterOptions{ContentType: contentType, BeforeWrite: func(as func(any) bool) error {
		if !as(&temporary) {
			return errors.New("fileblob does not show its file")
		}
		return temporary.Chmod(0o600)
	}})
	if err != nil {
		return err
	}
	if err = f.copy(w, content); err == nil {
		err = temporary.Sync()
	}
	if err != nil {
		abort()
		_ = w.Close()
		return err
	}
	err = w.Close()
	for dir := filepath.Dir(filepath.Join(f.dir, key)); err == nil && len(dir) >= len(f.root) && dir != "/"; dir = filepath.Dir(dir) {
		err = syncDir(dir)
	}
	return err
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	return dir.Sync()
}

func (folder) explain(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return Unusable("permission denied: let the manager's user read and write --snapshot-dir")
	}
	return errtext.Stable(err)
}

func (folder) missing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

func (folder) locked(error) bool { return false }

// pageSize is large, because fileblob goes through the folder from its start for each page.
func (folder) pageSize() int { return 50_000 }

func (folder) close() {}
