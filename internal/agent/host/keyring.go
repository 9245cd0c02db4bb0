package host

//revive:disable:error-strings These errors are sentences that go into a status as they are.

import (
	"bytes"
	"io/fs"
	"log"
	"os"
	"slices"
	"sync/atomic"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

// nextKeysPath holds the keys that wait for a renewal: etcd's, and then the agent's own.
const nextKeysPath = agent.ConfigDir + "/next-keys.pem"

var errNoKeys = agent.Temporary(errors.New("etcd's keys are not made yet"))

// keyring is the host's private keys and their certificates. Its changes need one caller at a time.
//
// A renewal takes effect when etcd's certificates are published with the next keys. The rest follows from that, also
// for an agent that starts after a power loss.
type keyring struct {
	options Options
	held    atomic.Pointer[keyState]
}

// keyState is replaced as a whole, so that no status shows half a renewal.
type keyState struct {
	own ownKey
	// etcd is nil until these keys are on disk.
	etcd   *etcdKeys
	next   *nextKeys
	issued issued
}

type nextKeys struct {
	own  ownKey
	etcd *etcdKeys
}

func openKeyring(options Options) (*keyring, error) {
	var (
		held = keyState{issued: readIssued(options)}
		err  error
	)
	if held.own, err = loadOwnKey(options.path(agent.KeyPath)); err != nil {
		return nil, errors.Wrap(err, "loading the agent's key")
	}
	if held.etcd, err = loadKeys(options); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Wrap(err, "loading etcd's keys")
	}
	if held.next, err = loadNextKeys(options); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Wrap(err, "loading the next keys")
	}
	k := &keyring{options: options}
	k.held.Store(&held)
	return k, k.finishRenewal()
}

func loadNextKeys(options Options) (*nextKeys, error) {
	stored, err := os.ReadFile(options.path(nextKeysPath))
	if err != nil {
		return nil, err
	}
	etcd, rest, err := parseKeys(stored)
	if err != nil {
		return nil, err
	}
	own, err := parseOwnKey(rest)
	return &nextKeys{own: own, etcd: etcd}, err
}

func (k *keyring) change(edit func(*keyState)) {
	held := *k.held.Load()
	edit(&held)
	k.held.Store(&held)
}

// makeFirst may run beside other calls, since those change nothing without etcd's keys.
func (k *keyring) makeFirst() error {
	if k.held.Load().etcd != nil {
		return nil
	}
	keys, err := makeKeys(k.options)
	k.change(func(held *keyState) { held.etcd = keys })
	return errors.Wrap(err, "making etcd's keys")
}

func (k *keyring) rekey() error {
	if err := k.finishRenewal(); err != nil {
		return err
	}
	switch held := k.held.Load(); {
	case held.etcd == nil:
		return errNoKeys
	case held.next != nil:
		return nil
	}
	etcd, err := generateKeys()
	if err != nil {
		return err
	}
	own, err := generateOwnKey()
	if err != nil {
		return err
	}
	if err := durable.Write(durable.File{Path: k.options.path(nextKeysPath), Mode: 0o600, Content: slices.Concat(etcd.encoded(), own.encoded)}); err != nil {
		return errors.Errorf("Cannot write %s: %v. Make room on the host.", nextKeysPath, errtext.Stable(err))
	}
	k.change(func(held *keyState) { held.next = &nextKeys{own: own, etcd: etcd} })
	return nil
}

// renew takes certificates for the present keys too, since a repeated request has those.
func (k *keyring) renew(given agent.Certificates, peerNames []string) error {
	if err := k.finishRenewal(); err != nil {
		return err
	}
	held := k.held.Load()
	keys := held.etcd
	if keys == nil {
		return errNoKeys
	}
	if held.next != nil && validateCertificates(given, keys, peerNames) != nil {
		keys = held.next.etcd
	}
	if err := validateCertificates(given, keys, peerNames); err != nil {
		return err
	}
	if err := k.publish(given, keys); err != nil {
		return err
	}
	return k.finishRenewal()
}

// publish gives etcd certificates that have been validated for keys.
func (k *keyring) publish(given agent.Certificates, keys *etcdKeys) error {
	if err := publishCertificates(k.options, given, keys); err != nil {
		return errors.Errorf("Cannot write to %s: %v. Make room on the host.", pkiDir, errtext.Stable(err))
	}
	if keys == k.held.Load().etcd {
		k.change(func(held *keyState) { held.issued = readIssued(k.options) })
	}
	return nil
}

// finishRenewal makes the next keys the present ones, if etcd has them.
func (k *keyring) finishRenewal() error {
	next := k.held.Load().next
	if next == nil {
		return nil
	}
	if inUse, _ := os.ReadFile(k.options.path(serverKeyPath)); !bytes.Equal(inUse, next.etcd.server.privatePEM) {
		return nil
	}
	err := durable.Write(
		durable.File{Path: k.options.path(keysPath), Mode: 0o600, Content: next.etcd.encoded()},
		durable.File{Path: k.options.path(agent.KeyPath), Mode: 0o600, Content: next.own.encoded},
	)
	if err == nil {
		err = durable.Remove(k.options.path(nextKeysPath))
	}
	if err != nil {
		return errors.Errorf("Cannot write to %s: %v. Make room on the host.", agent.ConfigDir, errtext.Stable(err))
	}
	k.held.Store(&keyState{own: next.own, etcd: next.etcd, issued: readIssued(k.options)})
	log.Print("The keys and certificates are renewed")
	return nil
}
