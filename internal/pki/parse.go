package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
)

// maxCertificates bounds the signature checks that ordering a chain takes.
const maxCertificates = 16

// ParseCA reads a CA, ours or a user's own, and proves that what it signs at the time now will be accepted.
// The certificate that matches the key signs. Any others must be its issuers, in any order.
func ParseCA(pair KeyPair, now time.Time) (*CA, error) {
	certificates, err := parseCertificates(pair.Certificate)
	if err != nil {
		return nil, err
	}
	key, err := parseKey(pair.Key)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(certificates, func(c *x509.Certificate) bool { return certifies(c, key) })
	if i < 0 {
		return nil, errors.New("tls.key does not match any certificate in tls.crt: supply the CA's certificate with its own key")
	}
	if err := checkIssuer(certificates[i], now); err != nil {
		return nil, err
	}
	chain, err := orderChain(certificates, i)
	if err != nil {
		return nil, err
	}
	for below, issuer := range chain[1:] {
		if err := checkIssuer(issuer, now); err != nil {
			return nil, err
		}
		if issuer.MaxPathLen >= 0 && issuer.MaxPathLen <= below {
			return nil, errors.Errorf("tls.crt: the path length of %q allows %d CAs below it, and the chain has %d: use a CA higher in the chain",
				issuer.Subject, issuer.MaxPathLen, below+1)
		}
	}
	ca := &CA{chain: chain, key: key}
	if err := ca.rehearse(now); err != nil {
		return nil, err
	}
	return ca, nil
}

// ParseRetiredCA reads what Chain returned. The CA is only to be trusted: it has no key, and may have ended.
func ParseRetiredCA(chain []byte) (*CA, error) {
	certificates, err := parseCertificates(chain)
	if err != nil {
		return nil, err
	}
	return &CA{chain: certificates}, nil
}

// rehearse signs a certificate with the names and usages that every member needs, which finds constraints of any kind.
func (ca *CA) rehearse(now time.Time) error {
	template := leaf("rehearsal", x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
	if err := addHosts(template, loopbackHosts); err != nil {
		return err
	}
	key, err := newECDSAKey()
	if err != nil {
		return err
	}
	_, err = ca.sign(template, key.Public(), Validity{From: now, For: time.Hour})
	return err
}

func parseCertificates(text []byte) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			return nil, errors.New("tls.crt holds a PEM block that is not a certificate: keep only certificates there, and the key in tls.key")
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, errors.Errorf("tls.crt: certificate %d is malformed (%v): export it again", len(certificates)+1, err)
		}
		if certificates = append(certificates, certificate); len(certificates) > maxCertificates {
			return nil, errors.Errorf("tls.crt holds more than %d certificates: keep only the signing certificate and its issuers", maxCertificates)
		}
	}
	if len(certificates) == 0 {
		return nil, errors.New("tls.crt is not PEM: supply a certificate that starts with a BEGIN CERTIFICATE line")
	}
	// The decoder skips a damaged block in silence.
	if bytes.Count(text, []byte("-----BEGIN")) != len(certificates) {
		return nil, errors.New("tls.crt holds a block that is cut short or not PEM: export the chain again")
	}
	return certificates, nil
}

func parseKey(text []byte) (crypto.Signer, error) {
	block, rest := pem.Decode(text)
	// OpenSSL writes EC PARAMETERS before the key.
	for block != nil && !strings.HasSuffix(block.Type, "PRIVATE KEY") {
		block, rest = pem.Decode(rest)
	}
	if block == nil {
		return nil, errors.New("tls.key is not PEM with a private key: supply an RSA or ECDSA key in PKCS#1, SEC1 or PKCS#8")
	}
	if block.Type == "ENCRYPTED PRIVATE KEY" || strings.Contains(block.Headers["Proc-Type"], "ENCRYPTED") {
		return nil, errors.New("tls.key is encrypted: remove its pass phrase, as with openssl pkey")
	}
	switch key := decodeKey(block.Bytes).(type) {
	case *rsa.PrivateKey:
		if bits := key.N.BitLen(); bits < minRSABits {
			return nil, errors.Errorf("tls.key is a weak RSA key of %d bits: use at least %d", bits, minRSABits)
		}
		return key, nil
	case *ecdsa.PrivateKey:
		if curve := key.Params(); curve.BitSize < 256 {
			return nil, errors.Errorf("tls.key is a weak ECDSA key on %s: use P-256, P-384 or P-521", curve.Name)
		}
		return key, nil
	default:
		return nil, errors.New("tls.key is malformed, or neither RSA nor ECDSA: supply such a key in PKCS#1, SEC1 or PKCS#8")
	}
}

// decodeKey returns nil for what is no key. It drops the parsers' errors, which may quote their input.
func decodeKey(der []byte) crypto.PrivateKey {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}
	return nil
}

func certifies(certificate *x509.Certificate, key crypto.Signer) bool {
	public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })
	return ok && public.Equal(certificate.PublicKey)
}

func checkIssuer(c *x509.Certificate, now time.Time) error {
	switch {
	case !c.IsCA:
		return errors.Errorf("tls.crt: %q is not a CA: supply a certificate with the basic constraint CA:TRUE", c.Subject)
	case c.KeyUsage != 0 && c.KeyUsage&x509.KeyUsageCertSign == 0:
		return errors.Errorf("tls.crt: %q lacks the key usage certSign: issue the CA again with it", c.Subject)
	case !now.Before(c.NotAfter):
		return errors.Errorf("tls.crt: %q expired at %s: renew it with the same key", c.Subject, timestamp(c.NotAfter))
	case now.Before(c.NotBefore):
		return errors.Errorf("tls.crt: %q is not yet valid: wait until %s, or correct the clock", c.Subject, timestamp(c.NotBefore))
	}
	return nil
}

// orderChain starts at certificates[signing] and follows issuers until every certificate is used. Repeats are dropped.
func orderChain(certificates []*x509.Certificate, signing int) ([]*x509.Certificate, error) {
	last := certificates[signing]
	chain := []*x509.Certificate{last}
	rest := slices.DeleteFunc(slices.Clone(certificates), last.Equal)
	for len(rest) > 0 {
		i := slices.IndexFunc(rest, func(issuer *x509.Certificate) bool {
			return bytes.Equal(last.RawIssuer, issuer.RawSubject) && last.CheckSignatureFrom(issuer) == nil
		})
		if i < 0 {
			return nil, errors.Errorf("tls.crt: the chain is broken, as %q is not a valid issuer of %q: keep only the signing certificate and its issuers",
				rest[0].Subject, last.Subject)
		}
		last = rest[i]
		chain = append(chain, last)
		rest = slices.DeleteFunc(rest, last.Equal)
	}
	return chain, nil
}

func timestamp(t time.Time) string {
	return t.UTC().Format(time.RFC3339)
}
