package egress

import (
	"net"
	"net/netip"
	"net/url"
	"testing"

	. "github.com/onsi/gomega"
)

func check(g *WithT, list *AllowList, endpoint string) error {
	u, err := url.Parse(endpoint)
	g.Expect(err).NotTo(HaveOccurred())
	return list.Check(u)
}

func TestOnlyListedEndpointsAreAllowed(t *testing.T) {
	g, list := NewWithT(t), &AllowList{}
	g.Expect(check(g, list, "https://any.example")).To(Succeed())
	g.Expect(check(g, nil, "https://any.example")).To(Succeed())

	g.Expect(list.Set("Store.example, *.s3.example:443")).To(Succeed())
	g.Expect(list.Set("192.0.2.0/24,[2001:db8::1]:9000")).To(Succeed())
	for _, endpoint := range []string{"http://store.example:9000", "https://STORE.example./x", "https://a.b.s3.example", "http://192.0.2.7:1", "http://[2001:db8::1]:9000"} {
		g.Expect(check(g, list, endpoint)).To(Succeed(), endpoint)
	}
	for _, endpoint := range []string{
		"https://store.example.other", "https://a.store.example", "https://s3.example", "https://as3.example", "http://a.s3.example",
		"https://a.s3.example:8443", "http://198.51.100.1", "http://[2001:db8::1]", "http://other/store.example", "http://.",
	} {
		g.Expect(check(g, list, endpoint)).To(MatchError(ContainSubstring("--allowed-endpoints")), endpoint)
	}
	for _, text := range []string{"https://store.example", "store.example:0", "store.example:http", "*", "a.*.example", "192.0.2.0/33"} {
		g.Expect(list.Set(text)).To(MatchError(ContainSubstring("is not an endpoint")), text)
	}
}

// Only the decisions are called: no socket is opened.
func TestLinkLocalAddressesAreRefused(t *testing.T) {
	g, everything := NewWithT(t), &AllowList{}
	g.Expect(everything.Set("0.0.0.0/0,::/0")).To(Succeed())
	beforeConnect := dialer(checkAddress).Control
	for _, host := range []string{"169.254.0.9", "[fe80::9]", "[::ffff:169.254.0.9]", "[64:ff9b::a9fe:9]", "[fd00:ec2::9]", "224.0.0.9"} {
		refused := MatchError(ContainSubstring("link-local"))
		g.Expect(check(g, nil, "http://"+host)).To(refused, host)
		g.Expect(check(g, everything, "http://"+host)).To(refused, host)
		g.Expect(beforeConnect("tcp", host+":80", nil)).To(refused, host)
	}
	g.Expect(beforeConnect("tcp", "[fe80::9%eth0]:80", nil)).To(MatchError(ContainSubstring("link-local")))
	for _, host := range []string{"127.0.0.1", "192.0.2.1", "[2001:db8::1]", "[64:ff9b::c000:201]"} {
		g.Expect(beforeConnect("tcp", host+":80", nil)).To(Succeed(), host)
	}
}

// Loopback stands in for what is refused, so that the name leads to a listener of the test's own.
func TestANameIsJudgedByItsAddresses(t *testing.T) {
	g := NewWithT(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	defer func() { _ = listener.Close() }()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	const refusal = Refusal("loopback")
	noLoopback := func(address netip.Addr) error {
		if address.IsLoopback() {
			return refusal
		}
		return nil
	}
	_, err = dialer(noLoopback).DialContext(t.Context(), "tcp4", "localhost:"+port)
	g.Expect(err).To(MatchError(refusal))
	g.Expect(checkHost(t.Context(), "localhost", noLoopback)).To(MatchError(refusal))

	conn, err := Dial(t.Context(), "tcp4", "localhost:"+port)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(conn.Close()).To(Succeed())
}
