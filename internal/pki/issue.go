package pki

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
)

// PeerCommonName is in every peer certificate and in no other, so that the peer port can refuse etcd's clients.
const PeerCommonName = "etcd-peer.cluster.x-k8s.io"

const (
	apiServerCommonName  = "kube-apiserver-etcd-client"
	controllerCommonName = "cluster-api-provider-etcd"
	maxDNSName           = 253
)

var (
	loopbackHosts = []string{"localhost", "127.0.0.1", "::1"}
	dnsName       = regexp.MustCompile(`^[a-z0-9_][-a-z0-9_]*(\.[a-z0-9_][-a-z0-9_]*)*$`)
)

// Validity is a certificate's life. It starts an hour before From, and ends early if the CA does.
type Validity struct {
	From time.Time
	For  time.Duration
}

// MemberKeys are public keys in PKIX DER. They come from a host, which is not trusted.
type MemberKeys struct{ Server, Peer, Client []byte }

// MemberCertificates are PEM, each followed by the CA's intermediates.
type MemberCertificates struct {
	Server, Peer []byte
	// PeerClient is for the peer key. It names no host, so peers accept it from any source address.
	PeerClient []byte
	Client     []byte
}

// SignMember certifies a member's keys for its name and its hosts, which are IP addresses or DNS names.
// Nothing but the keys is taken from the host.
func (ca *CA) SignMember(name string, hosts []string, keys MemberKeys, v Validity) (MemberCertificates, error) {
	if subject(name).CommonName == PeerCommonName {
		return MemberCertificates{}, errors.Errorf("the member name %s is reserved for peers", name)
	}
	hosts = slices.Concat([]string{name}, hosts)
	// etcd's gRPC gateway dials the member itself with the server certificate.
	both := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}

	var signed MemberCertificates
	for _, c := range []struct {
		role     string
		key      []byte
		template *x509.Certificate
		hosts    []string
		into     *[]byte
	}{
		{"server", keys.Server, leaf(name, both...), slices.Concat(hosts, loopbackHosts), &signed.Server},
		{"peer", keys.Peer, leaf(PeerCommonName, both...), hosts, &signed.Peer},
		{"peer", keys.Peer, leaf(PeerCommonName, x509.ExtKeyUsageClientAuth), nil, &signed.PeerClient},
		{"client", keys.Client, leaf(name, x509.ExtKeyUsageClientAuth), nil, &signed.Client},
	} {
		key, err := parseMemberKey(c.key)
		if err != nil {
			return MemberCertificates{}, errors.Wrapf(err, "the %s key of %s", c.role, name)
		}
		if err := addHosts(c.template, c.hosts); err != nil {
			return MemberCertificates{}, err
		}
		if *c.into, err = ca.sign(c.template, key, v); err != nil {
			return MemberCertificates{}, err
		}
	}
	return signed, nil
}

// IssueAPIServerClient makes the RSA pair that kube-apiserver presents to etcd.
func (ca *CA) IssueAPIServerClient(v Validity) (KeyPair, error) {
	return ca.issue(leaf(apiServerCommonName, x509.ExtKeyUsageClientAuth), newRSAKey, v)
}

// IssueControllerClient makes the ECDSA pair that the controller presents to etcd or to agents.
func (ca *CA) IssueControllerClient(v Validity) (KeyPair, error) {
	return ca.issue(leaf(controllerCommonName, x509.ExtKeyUsageClientAuth), newECDSAKey, v)
}

// IssueAgentIdentity makes an ECDSA pair for serving only, so that no host can command another's agent with it.
func (ca *CA) IssueAgentIdentity(name string, v Validity) (KeyPair, error) {
	template := leaf(name, x509.ExtKeyUsageServerAuth)
	if err := addDNSName(template, name); err != nil {
		return KeyPair{}, err
	}
	return ca.issue(template, newECDSAKey, v)
}

func (ca *CA) issue(template *x509.Certificate, newKey func() (crypto.Signer, error), v Validity) (KeyPair, error) {
	key, err := newKey()
	if err != nil {
		return KeyPair{}, err
	}
	certificate, err := ca.sign(template, key.Public(), v)
	if err != nil {
		return KeyPair{}, err
	}
	return newKeyPair(certificate, key)
}

// sign returns only a certificate that verifies up to the top of the chain, for each of its usages.
func (ca *CA) sign(template *x509.Certificate, key crypto.PublicKey, v Validity) ([]byte, error) {
	if v.For <= 0 {
		return nil, errors.Errorf("a certificate cannot be valid for %s", v.For)
	}
	for _, issuer := range ca.chain {
		if err := checkIssuer(issuer, v.From); err != nil {
			return nil, err
		}
	}
	template.NotBefore, template.NotAfter = v.From.Add(-backdating), v.From.Add(v.For)
	if end := ca.NotAfter(); template.NotAfter.After(end) {
		template.NotAfter = end
	}
	if _, ok := key.(*rsa.PublicKey); ok {
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.chain[0], key, ca.key)
	if err != nil {
		return nil, errors.Wrap(err, "signing with tls.key")
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, errors.Wrap(err, "reading a new certificate")
	}
	for _, usage := range template.ExtKeyUsage {
		if err := verify(certificate, ca.chain, ca.chain[len(ca.chain)-1], usage, v.From); err != nil {
			return nil, errors.Errorf("tls.crt has constraints that forbid a certificate which etcd needs (%v): "+
				"use a CA that allows serverAuth, clientAuth, localhost and the Machines' names and addresses", err)
		}
	}

	bundle := encodeCertificate(der)
	for _, issuer := range ca.chain {
		if !bytes.Equal(issuer.RawIssuer, issuer.RawSubject) {
			bundle = append(bundle, encodeCertificate(issuer.Raw)...)
		}
	}
	return bundle, nil
}

func verify(c *x509.Certificate, intermediates []*x509.Certificate, root *x509.Certificate, usage x509.ExtKeyUsage, now time.Time) error {
	options := x509.VerifyOptions{
		Roots:         x509.NewCertPool(),
		Intermediates: x509.NewCertPool(),
		KeyUsages:     []x509.ExtKeyUsage{usage},
		CurrentTime:   now,
	}
	options.Roots.AddCert(root)
	for _, intermediate := range intermediates {
		options.Intermediates.AddCert(intermediate)
	}
	_, err := c.Verify(options)
	return err
}

func leaf(commonName string, usages ...x509.ExtKeyUsage) *x509.Certificate {
	return &x509.Certificate{
		Subject:               subject(commonName),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           usages,
		BasicConstraintsValid: true,
	}
}

func addHosts(template *x509.Certificate, hosts []string) error {
	for _, host := range hosts {
		ip := net.ParseIP(host)
		if ip == nil {
			if err := addDNSName(template, host); err != nil {
				return err
			}
		} else if !slices.ContainsFunc(template.IPAddresses, ip.Equal) {
			template.IPAddresses = append(template.IPAddresses, ip)
		}
	}
	return nil
}

// addDNSName refuses wildcards, with which one host could pose as the others.
func addDNSName(template *x509.Certificate, host string) error {
	name := strings.ToLower(strings.TrimSuffix(host, "."))
	if len(name) > maxDNSName || !dnsName.MatchString(name) {
		return errors.Errorf("%q is neither an IP address nor a DNS name", host)
	}
	if !slices.Contains(template.DNSNames, name) {
		template.DNSNames = append(template.DNSNames, name)
	}
	return nil
}

func parseMemberKey(der []byte) (*rsa.PublicKey, error) {
	parsed, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		return nil, errors.New("not a public key in PKIX DER")
	}
	key, ok := parsed.(*rsa.PublicKey)
	if !ok {
		return nil, errors.New("not an RSA key")
	}
	if bits := key.N.BitLen(); bits < minRSABits || bits > maxRSABits {
		return nil, errors.Errorf("%d bits, where %d to %d are needed", bits, minRSABits, maxRSABits)
	}
	if key.N.Bit(0) == 0 || key.E < 3 || key.E%2 == 0 {
		return nil, errors.New("not a valid RSA key")
	}
	return key, nil
}
