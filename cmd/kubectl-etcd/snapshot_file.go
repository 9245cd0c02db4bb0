package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"
	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/keyspace"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot/trailer"
)

// fileAt takes a file of etcdctl's or of the storage, or a stopped member's database.
func (b *backups) fileAt(ctx context.Context, path string, target snapshot.Target) (s state, err error) {
	if target.Name != "" || !target.Time.IsZero() {
		return s, fail(exitUsage, "%s is one snapshot, which knows no times and no other snapshots: give a revision, or nothing", path)
	}
	if s.File, err = b.openFile(ctx, path); err != nil {
		return s, errors.WithMessagef(err, "%s cannot be read", path)
	}
	switch s.revision, s.label = s.Revision, path; {
	case target.Revision == 0:
	case target.Revision < s.Compacted || target.Revision > s.Revision:
		s.Close()
		return s, errors.Errorf("%s has revisions %d to %d, and not %d", path, max(s.Compacted, 1), s.Revision, target.Revision)
	default:
		s.revision, s.label = target.Revision, fmt.Sprintf("revision %d", target.Revision)
	}
	return s, nil
}

// openFile goes by the name's endings, which are those of the storage.
func (b *backups) openFile(ctx context.Context, path string) (*keyspace.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var plain io.Reader = file
	name, encrypted := strings.CutSuffix(path, ".age")
	if encrypted && len(b.identities) == 0 {
		return nil, errors.New("it is encrypted: pass the private key as --identity")
	} else if encrypted {
		if plain, err = age.Decrypt(file, b.identities...); errors.As(err, new(*age.NoIdentityMatchError)) {
			return nil, errors.New("no key in --identity decrypts it")
		} else if err != nil {
			return nil, errors.New("its age header is not valid")
		}
	}
	if strings.HasSuffix(name, ".zst") {
		decompressed, err := zstd.NewReader(plain)
		if err != nil {
			return nil, err
		}
		defer decompressed.Close()
		plain = decompressed
	}
	// A copy is read, because a member that runs has its database locked, and a pipe cannot be mapped.
	check := trailer.NewHasher()
	opened, err := openStream(ctx, io.TeeReader(plain, check), 0)
	const sectorBytes = 512
	switch rest := check.Written() % sectorBytes; {
	case err != nil:
		return nil, errors.WithMessage(err, "it is to be what etcdctl snapshot save writes, or that with the ending .zst or .zst.age")
	case rest != 0 && !check.Matches():
		opened.Close()
		return nil, errors.New("it does not match its SHA-256 trailer, so it is damaged or cut short")
	}
	return opened, nil
}
