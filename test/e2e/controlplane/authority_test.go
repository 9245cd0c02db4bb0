package controlplane

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/cluster-api/util/certs"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// credential is an RSA certificate that the provider had no part in, and its key.
type credential struct {
	certificate *x509.Certificate
	key         *rsa.PrivateKey
}

func (p credential) data() map[string][]byte {
	return map[string][]byte{corev1.TLSCertKey: certs.EncodeCertPEM(p.certificate), corev1.TLSPrivateKeyKey: certs.EncodePrivateKeyPEM(p.key)}
}

// newAuthority makes a CA that is 200 days old.
func (c cluster) newAuthority() credential {
	c.t.Helper()
	key, err := certs.NewPrivateKey()
	c.must(err)
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "etcd", NotBefore: time.Now().Add(-200 * day)}, key)
	c.must(err)
	return credential{certificate: certificate, key: key}
}

// issueClient makes a certificate that lasts a year from now.
func (p credential) issueClient(c cluster, name string) credential {
	c.t.Helper()
	return p.issue(c, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(year), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
}

// issueMember makes a certificate that names the host and its address.
func (p credential) issueMember(c cluster, h *host.Host, end time.Time) credential {
	c.t.Helper()
	return p.issue(c, &x509.Certificate{
		Subject: pkix.Name{CommonName: h.Name()}, DNSNames: []string{h.Name()}, IPAddresses: []net.IP{h.Address().AsSlice()},
		NotAfter: end, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// membersEnd is when the certificates of the second member end, in 165 days. The others last 30 days longer.
func (p credential) membersEnd() time.Time { return p.certificate.NotBefore.Add(year) }

func (p credential) issue(c cluster, template *x509.Certificate) credential {
	c.t.Helper()
	key, err := certs.NewPrivateKey()
	c.must(err)
	template.NotBefore, template.KeyUsage = p.certificate.NotBefore, x509.KeyUsageDigitalSignature|x509.KeyUsageKeyEncipherment
	der, err := x509.CreateCertificate(rand.Reader, template, p.certificate, key.Public(), p.key)
	c.must(err)
	certificate, err := x509.ParseCertificate(der)
	c.must(err)
	return credential{certificate: certificate, key: key}
}
