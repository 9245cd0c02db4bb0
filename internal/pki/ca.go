// Package pki makes and checks the certificates of an etcd cluster and of its agents.
//
// Time is always an argument, and no error holds key material.
package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"time"

	"github.com/pkg/errors"
)

const (
	caYears = 10
	// agentCAYears outlasts any cluster: that CA is in the hosts' user data, and changes only with the hosts.
	agentCAYears = 100
	// backdating lets a host whose clock is behind accept a new certificate.
	backdating = time.Hour
	minRSABits = 2048
	// maxRSABits bounds the work that a host's key can cause in every handshake.
	maxRSABits = 4096
	// maxCommonName is the limit of RFC 5280, which OpenSSL enforces.
	maxCommonName = 64
)

// KeyPair is a certificate, with any intermediates after it, and its private key, both in PEM.
type KeyPair struct{ Certificate, Key []byte }

// TLS returns the pair in the form that a TLS configuration takes.
func (p KeyPair) TLS() (tls.Certificate, error) {
	certificate, err := tls.X509KeyPair(p.Certificate, p.Key)
	return certificate, errors.Wrap(err, "loading tls.crt and tls.key")
}

// CA signs certificates. It is immutable, and safe for concurrent use.
type CA struct {
	// chain starts with the signing certificate, and each later one issued the one before.
	chain []*x509.Certificate
	key   crypto.Signer
}

// NewEtcdCA makes a CA for ten years. Its key is RSA, which the cipher suites in common use ask for.
func NewEtcdCA(name string, now time.Time) (KeyPair, error) {
	key, err := newRSAKey()
	if err != nil {
		return KeyPair{}, err
	}
	return newCA(name, key, now, caYears)
}

// NewAgentCA makes a CA for a hundred years, with an ECDSA P-256 key.
func NewAgentCA(name string, now time.Time) (KeyPair, error) {
	key, err := newECDSAKey()
	if err != nil {
		return KeyPair{}, err
	}
	return newCA(name, key, now, agentCAYears)
}

func newCA(name string, key crypto.Signer, now time.Time, years int) (KeyPair, error) {
	template := &x509.Certificate{
		Subject:               subject(name),
		NotBefore:             now.Add(-backdating),
		NotAfter:              now.AddDate(years, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return KeyPair{}, errors.Wrapf(err, "signing the CA %s", name)
	}
	return newKeyPair(encodeCertificate(der), key)
}

// Certificate returns the signing certificate alone, in PEM. Members trust this and not the root,
// so that other CAs under a shared root give no access to etcd.
func (ca *CA) Certificate() []byte {
	return encodeCertificate(ca.chain[0].Raw)
}

// Chain returns the signing certificate and then its issuers, in PEM.
func (ca *CA) Chain() []byte {
	var chain []byte
	for _, certificate := range ca.chain {
		chain = append(chain, encodeCertificate(certificate.Raw)...)
	}
	return chain
}

// Pool returns a new pool that trusts what Certificate returns.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.chain[0])
	return pool
}

// Fingerprint is the hex SHA-256 of the signing certificate's public key. Renewing the CA with its key keeps it.
func (ca *CA) Fingerprint() string {
	sum := sha256.Sum256(ca.chain[0].RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// Signed is true if whoever trusts this CA takes it for the certificate's issuer, whatever their dates.
func (ca *CA) Signed(certificate *x509.Certificate) bool {
	return bytes.Equal(certificate.RawIssuer, ca.chain[0].RawSubject) && certificate.CheckSignatureFrom(ca.chain[0]) == nil
}

// Made is when the CA was made, if it is ours. Another may be up to an hour older.
func (ca *CA) Made() time.Time { return ca.chain[0].NotBefore.Add(backdating) }

// NotAfter is when the first certificate of the chain ends.
func (ca *CA) NotAfter() time.Time {
	end := ca.chain[0].NotAfter
	for _, issuer := range ca.chain[1:] {
		if issuer.NotAfter.Before(end) {
			end = issuer.NotAfter
		}
	}
	return end
}

func subject(name string) pkix.Name {
	return pkix.Name{CommonName: name[:min(len(name), maxCommonName)]}
}

func newRSAKey() (crypto.Signer, error) {
	key, err := rsa.GenerateKey(rand.Reader, minRSABits)
	return key, errors.Wrap(err, "making an RSA key")
}

func newECDSAKey() (crypto.Signer, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return key, errors.Wrap(err, "making an ECDSA key")
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func newKeyPair(certificate []byte, key crypto.Signer) (KeyPair, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return KeyPair{}, errors.Wrap(err, "encoding a key")
	}
	return KeyPair{Certificate: certificate, Key: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})}, nil
}
