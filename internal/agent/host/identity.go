package host

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
)

// identity is what the user data gave the agent: whom it accepts as a caller, and what it shows one until it is pinned.
type identity struct {
	callers *x509.CertPool

	oneTimeKeyPath string
	mu             sync.Mutex
	// oneTime is nil once its key is deleted.
	oneTime *tls.Certificate
}

func loadIdentity(options Options) (*identity, error) {
	id := &identity{callers: x509.NewCertPool(), oneTimeKeyPath: options.path(agent.OneTimeKeyPath)}
	ca, err := os.ReadFile(options.path(agent.CAPath))
	if err != nil {
		return nil, err
	}
	if !id.callers.AppendCertsFromPEM(ca) {
		return nil, errors.Errorf("%s holds no certificate", agent.CAPath)
	}

	switch oneTime, err := tls.LoadX509KeyPair(options.path(agent.OneTimeCertificatePath), id.oneTimeKeyPath); {
	case err == nil:
		id.oneTime = &oneTime
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}

	return id, nil
}

// ownKey is the key that the controller pins.
type ownKey struct {
	encoded     []byte
	certificate *tls.Certificate
	pin         string
}

// loadOwnKey makes the key if there is none. It is on disk before anyone can learn its pin.
func loadOwnKey(path string) (ownKey, error) {
	stored, err := os.ReadFile(path)
	if err == nil {
		return parseOwnKey(stored)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return ownKey{}, err
	}
	key, err := generateOwnKey()
	if err != nil {
		return ownKey{}, err
	}
	return key, durable.Write(durable.File{Path: path, Mode: 0o600, Content: key.encoded})
}

func generateOwnKey() (ownKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return ownKey{}, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return ownKey{}, err
	}
	return parseOwnKey(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
}

func parseOwnKey(encoded []byte) (ownKey, error) {
	block, _ := pem.Decode(encoded)
	if block == nil {
		return ownKey{}, errors.New("the file holds no key")
	}
	key, err := x509.ParseECPrivateKey(block.Bytes)
	if err != nil {
		return ownKey{}, err
	}
	// Callers look at the key alone, so the certificate is made anew at every start.
	template := &x509.Certificate{
		DNSNames:    []string{agent.PinnedServerName},
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return ownKey{}, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return ownKey{}, err
	}
	return ownKey{
		encoded: encoded, certificate: &tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}, pin: agent.Pin(public),
	}, nil
}

func (id *identity) tlsConfig(keys *keyring) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return id.certificateFor(hello, keys.held.Load().own), nil
		},
		ClientAuth:             tls.RequireAndVerifyClientCert,
		ClientCAs:              id.callers,
		SessionTicketsDisabled: true,
		VerifyConnection:       checkCaller,
	}
}

func (id *identity) certificateFor(hello *tls.ClientHelloInfo, own ownKey) *tls.Certificate {
	id.mu.Lock()
	defer id.mu.Unlock()
	if hello.ServerName == agent.PinnedServerName || id.oneTime == nil {
		return own.certificate
	}
	return id.oneTime
}

// checkCaller adds to crypto/tls, which lets a certificate that names no usage serve for all, and which looks at the
// dates only during the handshake.
func checkCaller(state tls.ConnectionState) error {
	switch caller := state.PeerCertificates[0]; {
	case !slices.Contains(caller.ExtKeyUsage, x509.ExtKeyUsageClientAuth):
		return errors.New("the caller's certificate is not for clients")
	case time.Now().After(caller.NotAfter):
		return errors.New("the caller's certificate has expired")
	}
	return nil
}

// retireOneTime deletes the one-time key. A caller that asks for the agent's own key has recorded its pin.
func (id *identity) retireOneTime() error {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.oneTime == nil {
		return nil
	}
	if err := durable.Remove(id.oneTimeKeyPath); err != nil {
		return errors.Wrap(err, "deleting the one-time key")
	}
	id.oneTime = nil
	return nil
}
