package pki

import (
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"net"
	"strings"
	"testing"
	"time"
)

func memberKeys() MemberKeys {
	der := must(x509.MarshalPKIXPublicKey(rsaKey().Public()))
	return MemberKeys{Server: der, Peer: der, Client: der}
}

func describe(certificate []byte) string {
	c := must(parseCertificates(certificate))[0]
	return fmt.Sprint(c.PublicKeyAlgorithm, " ", c.Subject, " ", c.DNSNames, c.IPAddresses, c.ExtKeyUsage)
}

func TestNewCAs(t *testing.T) {
	name := strings.Repeat("a", 70)
	for algorithm, pair := range map[x509.PublicKeyAlgorithm]KeyPair{
		x509.RSA: must(NewEtcdCA(name, now)), x509.ECDSA: must(NewAgentCA(name, now)),
	} {
		years := map[x509.PublicKeyAlgorithm]int{x509.RSA: 10, x509.ECDSA: 100}[algorithm]
		ca := must(ParseCA(pair, now.Add(-backdating)))
		if c := ca.chain[0]; c.PublicKeyAlgorithm != algorithm || !ca.NotAfter().Equal(now.AddDate(years, 0, 0)) || c.Subject.CommonName != name[:64] {
			t.Errorf("got %s until %s", describe(pair.Certificate), ca.NotAfter())
		}
	}
}

func TestFingerprintFollowsTheKey(t *testing.T) {
	first := p256("ca", nil)
	fingerprint := func(a *authority) string { return must(ParseCA(a.pair(), now)).Fingerprint() }
	if fingerprint(first) != fingerprint(newAuthority("ca", first.key, nil)) || fingerprint(first) == fingerprint(p256("ca", nil)) {
		t.Error("want the same fingerprint after a renewal, and another for another key")
	}
}

func TestNamesAndUsages(t *testing.T) {
	ca := must(ParseCA(p256("ca", nil).pair(), now))
	member := must(ca.SignMember("etcd-a", []string{"192.0.2.1", "Host.Example.", "2001:db8::1", "etcd-a", "192.0.2.1"}, memberKeys(), year))
	for want, certificate := range map[string][]byte{
		"RSA CN=etcd-a [etcd-a host.example localhost] [192.0.2.1 2001:db8::1 127.0.0.1 ::1] [serverAuth clientAuth]": member.Server,
		"RSA CN=etcd-peer.cluster.x-k8s.io [etcd-a host.example] [192.0.2.1 2001:db8::1] [serverAuth clientAuth]":     member.Peer,

		"RSA CN=etcd-peer.cluster.x-k8s.io [] [] [clientAuth]":  member.PeerClient,
		"RSA CN=etcd-a [] [] [clientAuth]":                      member.Client,
		"RSA CN=kube-apiserver-etcd-client [] [] [clientAuth]":  must(ca.IssueAPIServerClient(year)).Certificate,
		"ECDSA CN=cluster-api-provider-etcd [] [] [clientAuth]": must(ca.IssueControllerClient(year)).Certificate,
		"ECDSA CN=etcd-a [etcd-a] [] [serverAuth]":              must(ca.IssueAgentIdentity("etcd-a", year)).Certificate,
	} {
		if got := describe(certificate); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		if c := must(parseCertificates(certificate))[0]; c.IsCA || !c.NotBefore.Equal(now.Add(-time.Hour)) || !c.NotAfter.Equal(now.Add(year.For)) {
			t.Errorf("%s: CA %t, from %s to %s", want, c.IsCA, c.NotBefore, c.NotAfter)
		}
	}
}

func TestEachCertificateIsForItsOwnKey(t *testing.T) {
	ofBits := func(bits uint) []byte {
		n := new(big.Int).Lsh(big.NewInt(1), bits-1)
		return must(x509.MarshalPKIXPublicKey(&rsa.PublicKey{N: n.SetBit(n, 0, 1), E: 65537}))
	}
	ca := must(ParseCA(p256("ca", nil).pair(), now))
	member := must(ca.SignMember("a", nil, MemberKeys{Server: ofBits(2048), Peer: ofBits(3072), Client: ofBits(4096)}, year))
	var got []int
	for _, certificate := range [][]byte{member.Server, member.Peer, member.PeerClient, member.Client} {
		got = append(got, must(parseCertificates(certificate))[0].PublicKey.(*rsa.PublicKey).N.BitLen())
	}
	if fmt.Sprint(got) != "[2048 3072 3072 4096]" {
		t.Errorf("got keys of %v bits", got)
	}

	for want, key := range map[string][]byte{
		"not a public key": nil,
		"not an RSA key":   must(x509.MarshalPKIXPublicKey(ecdsaKey(elliptic.P256()).Public())),
		"2047 bits":        ofBits(2047),
		"4097 bits":        ofBits(4097),
		"not a valid RSA":  must(x509.MarshalPKIXPublicKey(&rsa.PublicKey{N: rsaKey().N, E: 1})),
	} {
		keys := memberKeys()
		keys.Peer = key
		if _, err := ca.SignMember("a", nil, keys, year); err == nil || !strings.Contains(err.Error(), "the peer key of a: "+want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSignMemberRefuses(t *testing.T) {
	_, network, _ := net.ParseCIDR("198.51.100.0/24")
	ca := must(ParseCA(p256("ca", nil, func(c *x509.Certificate) { c.ExcludedIPRanges = []*net.IPNet{network} }).pair(), now))
	for _, c := range []struct {
		name, host string
		validity   Validity
		want       string
	}{
		{"a", "*.example", year, "neither an IP address nor a DNS name"},
		{"a", "", year, "neither an IP address nor a DNS name"},
		{"a", "192.0.2.1:2379", year, "neither an IP address nor a DNS name"},
		{"a", "198.51.100.7", year, "tls.crt has constraints"},
		{PeerCommonName, "a", year, "reserved"},
		{"a", "a", Validity{From: now}, "cannot be valid for 0s"},
		{"a", "a", Validity{From: now.AddDate(6, 0, 0), For: time.Hour}, "expired"},
	} {
		if _, err := ca.SignMember(c.name, []string{c.host}, memberKeys(), c.validity); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s at %q: got %v, want %q", c.name, c.host, err, c.want)
		}
	}
}

func TestAServerAcceptsOnlyItsOwnCAsClients(t *testing.T) {
	root := p256("root", nil)
	ca, sibling := must(ParseCA(p256("ca", root).pair(root), now)), must(ParseCA(p256("sibling", root).pair(root), now))
	identity, good := must(ca.IssueAgentIdentity("server", year)), must(ca.IssueControllerClient(year))
	issuedAt := func(from time.Time) KeyPair {
		return must(ca.IssueControllerClient(Validity{From: from, For: time.Hour}))
	}
	for _, c := range []struct {
		pair KeyPair
		want string
	}{
		{good, "<nil>"},
		{must(sibling.IssueControllerClient(year)), "unknown authority"},
		{identity, "incompatible key usage"},
		{issuedAt(now.Add(-2 * time.Hour)), "is after 2029-12-31T23:00:00Z"},
		{issuedAt(now.Add(2 * time.Hour)), "is before"},
		{KeyPair{good.Certificate, identity.Key}, "does not match"},
		{KeyPair{}, "PEM"},
	} {
		if verdict := handshake(ca, identity, c.pair); !strings.Contains(fmt.Sprint(verdict), c.want) {
			t.Errorf("got %v, want %q", verdict, c.want)
		}
	}
}

// checkClient fails unless a server that trusts only the CA's own certificate would accept the pair at the time now.
func checkClient(ca *CA, pair KeyPair) error {
	if _, err := pair.TLS(); err != nil {
		return err
	}
	chain := must(parseCertificates(pair.Certificate))
	return verify(chain[0], chain[1:], ca.chain[0], x509.ExtKeyUsageClientAuth, now)
}

// handshake returns the server's verdict.
func handshake(ca *CA, server, client KeyPair) error {
	presented, err := client.TLS()
	if err != nil {
		return err
	}
	clock := func() time.Time { return now }
	near, far := net.Pipe()
	defer func() { _ = near.Close() }()
	go func() {
		conn := tls.Client(far, &tls.Config{
			ServerName: "server", RootCAs: ca.Pool(), Time: clock,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &presented, nil },
		})
		_, _ = conn.Read(make([]byte, 1))
		_ = far.Close()
	}()
	return tls.Server(near, &tls.Config{
		Certificates: []tls.Certificate{must(server.TLS())},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: ca.Pool(), Time: clock, SessionTicketsDisabled: true,
	}).Handshake()
}
