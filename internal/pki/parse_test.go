package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	now    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	year   = Validity{From: now, For: 365 * 24 * time.Hour}
	rsaKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// authority is a CA as a user's own tools would make it.
type authority struct {
	certificate *x509.Certificate
	key         crypto.Signer
}

func ecdsaKey(curve elliptic.Curve) *ecdsa.PrivateKey {
	return must(ecdsa.GenerateKey(curve, rand.Reader))
}

// newAuthority is self-signed if parent is nil.
func newAuthority(name string, key crypto.Signer, parent *authority, edits ...func(*x509.Certificate)) *authority {
	template := &x509.Certificate{
		Subject: subject(name), NotBefore: now.AddDate(-1, 0, 0), NotAfter: now.AddDate(5, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	for _, edit := range edits {
		edit(template)
	}
	if parent == nil {
		parent = &authority{template, key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, parent.certificate, key.Public(), parent.key))
	return &authority{must(x509.ParseCertificate(der)), key}
}

func p256(name string, parent *authority, edits ...func(*x509.Certificate)) *authority {
	return newAuthority(name, ecdsaKey(elliptic.P256()), parent, edits...)
}

func (a *authority) pem() []byte { return encodeCertificate(a.certificate.Raw) }

func (a *authority) pair(others ...*authority) KeyPair {
	pair := must(newKeyPair(a.pem(), a.key))
	for _, other := range others {
		pair.Certificate = append(pair.Certificate, other.pem()...)
	}
	return pair
}

func block(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func TestParseCAReadsEveryKeyFormat(t *testing.T) {
	ecKey := ecdsaKey(elliptic.P384())
	r, e := newAuthority("rsa", rsaKey(), nil), newAuthority("ecdsa", ecKey, nil)
	sec1 := block("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(ecKey)))
	crlf := func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")) }
	for name, pair := range map[string]KeyPair{
		"RSA in PKCS#8":        r.pair(),
		"RSA in PKCS#1":        {r.pem(), block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey()))},
		"ECDSA in PKCS#8":      e.pair(),
		"ECDSA in SEC1":        {e.pem(), sec1},
		"after EC PARAMETERS":  {e.pem(), slices.Concat(block("EC PARAMETERS", []byte{6, 0}), sec1)},
		"CRLF":                 {crlf(e.pem()), crlf(sec1)},
		"text around the PEM":  {slices.Concat([]byte("subject=ecdsa\n"), e.pem(), []byte("\n# end")), sec1},
		"no key usage at all":  p256("ca", nil, func(c *x509.Certificate) { c.KeyUsage = 0 }).pair(),
		"an intermediate only": p256("ca", r).pair(),
	} {
		t.Run(name, func(t *testing.T) {
			ca, err := ParseCA(pair, now)
			if err != nil {
				t.Fatal(err)
			}
			if err := checkClient(ca, must(ca.IssueControllerClient(year))); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestParseCAOrdersTheChain(t *testing.T) {
	root := p256("root", nil, func(c *x509.Certificate) { c.NotAfter = now.AddDate(0, 1, 0) })
	middle := p256("middle", root)
	signing := p256("signing", middle)
	for _, order := range [][]*authority{{signing, middle, root}, {root, middle, signing}, {middle, root, signing, root, signing}} {
		pair := KeyPair{Key: signing.pair().Key}
		for _, a := range order {
			pair.Certificate = append(pair.Certificate, a.pem()...)
		}
		ca := must(ParseCA(pair, now))
		if !bytes.Equal(ca.Certificate(), signing.pem()) || !bytes.Equal(ca.Chain(), signing.pair(middle, root).Certificate) {
			t.Errorf("the chain is out of order:\n%s", ca.Chain())
		}
		issued := must(parseCertificates(must(ca.IssueControllerClient(year)).Certificate))
		if len(issued) != 3 || !issued[1].Equal(signing.certificate) || !issued[2].Equal(middle.certificate) {
			t.Errorf("got %d certificates, want the leaf and both intermediates", len(issued))
		}
		if end := root.certificate.NotAfter; !ca.NotAfter().Equal(end) || !issued[0].NotAfter.Equal(end) {
			t.Errorf("the CA ends at %s and the leaf at %s, want the root's %s", ca.NotAfter(), issued[0].NotAfter, end)
		}
	}
}

func TestParseCANamesTheFault(t *testing.T) {
	good := p256("good", nil)
	key := good.pair().Key
	with := func(edit func(*x509.Certificate)) KeyPair { return p256("ca", nil, edit).pair() }
	under := func(edit func(*x509.Certificate)) KeyPair {
		root := p256("root", nil, edit)
		return p256("ca", root).pair(root)
	}
	expire := func(c *x509.Certificate) { c.NotAfter = now.Add(-time.Second) }
	constrain := func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"corp.example"} }
	legacy := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Headers: map[string]string{"Proc-Type": "4,ENCRYPTED"}, Bytes: []byte{1}})

	for _, c := range []struct {
		pair KeyPair
		want string
	}{
		{KeyPair{}, "tls.crt is not PEM"},
		{KeyPair{good.certificate.Raw, key}, "tls.crt is not PEM"},
		{KeyPair{key, good.pem()}, "tls.crt holds a PEM block that is not a certificate"},
		{KeyPair{block("CERTIFICATE", []byte("junk")), key}, "tls.crt: certificate 1 is malformed"},
		{KeyPair{slices.Concat(good.pem(), good.pem()[:100]), key}, "tls.crt holds a block that is cut short"},
		{KeyPair{bytes.Repeat(good.pem(), 17), key}, "tls.crt holds more than 16"},
		{KeyPair{good.pem(), nil}, "tls.key is not PEM"},
		{KeyPair{good.pem(), block("PRIVATE KEY", []byte("junk"))}, "tls.key is malformed"},
		{KeyPair{good.pem(), block("ENCRYPTED PRIVATE KEY", []byte{1})}, "tls.key is encrypted"},
		{KeyPair{good.pem(), legacy}, "tls.key is encrypted"},
		{KeyPair{good.pem(), p256("other", nil).pair().Key}, "tls.key does not match"},
		{newAuthority("ca", must(rsa.GenerateKey(rand.Reader, 1024)), nil).pair(), "tls.key is a weak RSA key of 1024 bits"},
		{newAuthority("ca", ecdsaKey(elliptic.P224()), nil).pair(), "tls.key is a weak ECDSA key"},
		{newAuthority("ca", ed25519.NewKeyFromSeed(make([]byte, 32)), nil).pair(), "neither RSA nor ECDSA"},
		{with(func(c *x509.Certificate) { c.IsCA = false }), `tls.crt: "CN=ca" is not a CA`},
		{with(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageDigitalSignature }), "lacks the key usage certSign"},
		{with(expire), `tls.crt: "CN=ca" expired at 2029-12-31T23:59:59Z`},
		{under(expire), `tls.crt: "CN=root" expired`},
		{with(func(c *x509.Certificate) { c.NotBefore = now.Add(time.Minute) }), "is not yet valid"},
		{good.pair(p256("stranger", nil)), `tls.crt: the chain is broken, as "CN=stranger"`},
		{p256("ca", good).pair(p256("good", nil)), "tls.crt: the chain is broken"},
		{under(func(c *x509.Certificate) { c.MaxPathLenZero = true }), `tls.crt: the path length of "CN=root"`},
		{with(constrain), "tls.crt has constraints"},
		{under(constrain), "tls.crt has constraints"},
		{with(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }), "tls.crt has constraints"},
	} {
		_, err := ParseCA(c.pair, now)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		expectNoKeyMaterial(t, err, c.pair.Key)
	}
}

func expectNoKeyMaterial(t *testing.T, err error, key []byte) {
	t.Helper()
	for line := range strings.FieldsSeq(string(key)) {
		if err != nil && len(line) >= 40 && strings.Contains(err.Error(), line) {
			t.Errorf("the error quotes tls.key: %v", err)
		}
	}
}

func FuzzParseCA(f *testing.F) {
	root := p256("root", nil)
	for _, pair := range []KeyPair{root.pair(), p256("ca", root).pair(root), newAuthority("rsa", rsaKey(), nil).pair(), {}} {
		f.Add(pair.Certificate, pair.Key)
	}
	f.Fuzz(func(t *testing.T, certificate, key []byte) {
		ca, err := ParseCA(KeyPair{certificate, key}, now)
		if err != nil {
			if !strings.Contains(err.Error(), "tls.crt") && !strings.Contains(err.Error(), "tls.key") {
				t.Errorf("the error names neither key of the Secret: %v", err)
			}
			expectNoKeyMaterial(t, err, key)
			return
		}
		client, err := ca.IssueControllerClient(year)
		if err == nil {
			err = checkClient(ca, client)
		}
		if err != nil {
			t.Errorf("an accepted CA does not work: %v", err)
		}
	})
}
