package storage

import (
	"context"
	"path/filepath"

	"filippo.io/age"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// GivenKeys are from a person, and not from a spec's Secrets. They only read.
type GivenKeys struct {
	Private []age.Identity
	Signing [][]byte
	// Places names where they were asked for.
	Places string
}

// Recipients implements snapshot.Keys.
func (GivenKeys) Recipients(context.Context) ([]age.Recipient, error) { return nil, nil }

// Identities implements snapshot.Keys.
func (k GivenKeys) Identities(context.Context) ([]age.Identity, error) { return k.Private, nil }

// Keyring implements snapshot.Keys. It accepts the snapshots of any cluster.
func (k GivenKeys) Keyring(context.Context) (snapshot.Keyring, error) {
	return snapshot.Keyring{Verify: append(signingKeysOf(k.Private), k.Signing...), Places: k.Places}, nil
}

// OpenCopy opens a local copy of one cluster's folder or prefix.
func OpenCopy(dir string, keys GivenKeys) (*snapshot.Archive, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	return snapshot.OpenFolder(filepath.Dir(dir), filepath.Base(dir), 0, keys)
}
