package plainetcd

import (
	"cmp"
	"context"
	"io"
	"os"

	"filippo.io/age"
	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot/trailer"
)

// Key encrypts and signs, as a cluster's one age identity does.
type Key struct{ *age.X25519Identity }

// NewKey makes one.
func NewKey() (Key, error) {
	identity, err := age.GenerateX25519Identity()
	return Key{identity}, errors.WithStack(err)
}

// Recipients implements snapshot.Keys.
func (k Key) Recipients(context.Context) ([]age.Recipient, error) {
	return []age.Recipient{k.Recipient()}, nil
}

// Identities implements snapshot.Keys.
func (k Key) Identities(context.Context) ([]age.Identity, error) {
	return []age.Identity{k.X25519Identity}, nil
}

// Keyring implements snapshot.Keys.
func (k Key) Keyring(context.Context) (snapshot.Keyring, error) {
	keys := [][]byte{[]byte(k.String())}
	return snapshot.Keyring{Cluster: "ns/etcd", Sign: keys, Verify: keys, Places: "the test"}, nil
}

// Download writes the chain to a target into a file, and checks it, as an agent that is sent it does.
func Download(ctx context.Context, archive *snapshot.Archive, target snapshot.Target, path string) (snapshot.Chain, error) {
	chain, err := archive.Find(ctx, target, snapshot.OnlyAuthentic)
	if err != nil {
		return chain, err
	}
	bundle, err := archive.ReadChain(ctx, chain)
	if err != nil {
		return chain, err
	}
	defer func() { _ = bundle.Close() }()
	file, err := os.Create(path)
	if err != nil {
		return chain, errors.WithStack(err)
	}
	check := trailer.NewHasher()
	n, err := io.CopyBuffer(io.MultiWriter(file, check), bundle, make([]byte, 256<<10))
	if err == nil && (n != chain.Bytes() || !check.Matches()) {
		err = errors.Errorf("%d bytes have arrived, which are not the %d of the chain", n, chain.Bytes())
	}
	return chain, cmp.Or(err, file.Close())
}
