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

// identity is what the agent shows its callers, and whom it accepts as one.
type identity struct {
	callers *x509.CertPool
	own     tls.Certificate
	pin     string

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

	key, err := loadOwnKey(options.path(agent.KeyPath))
	if err != nil {
		return nil, err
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
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	id.own = tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}
	id.pin = agent.Pin(public)
	return id, nil
}

// loadOwnKey makes the key if there is none. It is on disk before anyone can learn its pin.
func loadOwnKey(path string) (*ecdsa.PrivateKey, error) {
	stored, err := os.ReadFile(path)
	if err == nil {
		block, _ := pem.Decode(stored)
		if block == nil {
			return nil, errors.Errorf("%s holds no key", path)
		}
		return x509.ParseECPrivateKey(block.Bytes)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	encoded := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})
	return key, durable.Write(durable.File{Path: path, Mode: 0o600, Content: encoded})
}

func (id *identity) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		GetCertificate:         id.certificateFor,
		ClientAuth:             tls.RequireAndVerifyClientCert,
		ClientCAs:              id.callers,
		SessionTicketsDisabled: true,
		VerifyConnection:       checkCaller,
	}
}

func (id *identity) certificateFor(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if hello.ServerName == agent.PinnedServerName || id.oneTime == nil {
		return &id.own, nil
	}
	return id.oneTime, nil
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
