package host

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"slices"

	"github.com/pkg/errors"
	"golang.org/x/sync/errgroup"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
)

// keysPath is apart from etcd's own directory, so that keys baked into an image are never taken for the agent's.
const keysPath = agent.ConfigDir + "/etcd-keys.pem"

// etcdKeys are RSA, because users' cipher suites often allow nothing else.
type etcdKeys struct {
	server, peer, client keyPair
}

type keyPair struct {
	privatePEM []byte
	publicDER  []byte
}

func (k *etcdKeys) pairs() []*keyPair {
	return []*keyPair{&k.server, &k.peer, &k.client}
}

func (k *etcdKeys) public() agent.PublicKeys {
	return agent.PublicKeys{Server: k.server.publicDER, Peer: k.peer.publicDER, Client: k.client.publicDER}
}

func (p *keyPair) set(key *rsa.PrivateKey) (err error) {
	p.privatePEM = pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	p.publicDER, err = x509.MarshalPKIXPublicKey(key.Public())
	return err
}

func (k *etcdKeys) encoded() []byte {
	return slices.Concat(k.server.privatePEM, k.peer.privatePEM, k.client.privatePEM)
}

func loadKeys(options Options) (*etcdKeys, error) {
	stored, err := os.ReadFile(options.path(keysPath))
	if err != nil {
		return nil, err
	}
	keys, _, err := parseKeys(stored)
	return keys, err
}

func parseKeys(encoded []byte) (keys *etcdKeys, rest []byte, err error) {
	keys, rest = new(etcdKeys), encoded
	for _, pair := range keys.pairs() {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return nil, nil, errors.New("the file lacks a key")
		}
		key, err := x509.ParsePKCS1PrivateKey(block.Bytes)
		if err != nil {
			return nil, nil, err
		}
		if err := pair.set(key); err != nil {
			return nil, nil, err
		}
	}
	return keys, rest, nil
}

func generateKeys() (*etcdKeys, error) {
	keys := new(etcdKeys)
	var group errgroup.Group
	for _, pair := range keys.pairs() {
		group.Go(func() error {
			key, err := rsa.GenerateKey(rand.Reader, 2048)
			if err != nil {
				return err
			}
			return pair.set(key)
		})
	}
	return keys, group.Wait()
}

func makeKeys(options Options) (*etcdKeys, error) {
	keys, err := generateKeys()
	if err != nil {
		return nil, err
	}
	if err := durable.Write(durable.File{Path: options.path(keysPath), Mode: 0o600, Content: keys.encoded()}); err != nil {
		return nil, err
	}
	return keys, nil
}
