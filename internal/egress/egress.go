// Package egress decides where the manager may connect when a spec names the place.
package egress

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/errors"
)

const dialTimeout = 10 * time.Second

// Refusal says why a place may not be called. No packet has been sent to it.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// AllowList is the endpoints that a spec may name, and a flag's value. One that is nil or empty allows all.
// None allows a link-local address.
type AllowList struct{ entries []entry }

// entry has either a name, which may begin with "*.", or addresses. Without a port it takes any.
type entry struct {
	text, name, port string
	addresses        netip.Prefix
}

var namePattern = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// Set adds entries with commas between them: a host, *.domain or an address, each perhaps with a port, or a CIDR.
func (l *AllowList) Set(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		e, valid := parseEntry(text)
		if !valid {
			return errors.Errorf("%q is not an endpoint: write host, host:port, *.domain or a CIDR, without a scheme", text)
		}
		l.entries = append(l.entries, e)
	}
	return nil
}

func parseEntry(text string) (e entry, valid bool) {
	e.text = text
	if addresses, err := netip.ParsePrefix(text); err == nil {
		e.addresses = addresses
		return e, true
	}
	host := text
	if name, port, err := net.SplitHostPort(text); err == nil {
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return e, false
		}
		host, e.port = name, port
	}
	if address, err := netip.ParseAddr(host); err == nil {
		address = address.Unmap()
		e.addresses = netip.PrefixFrom(address, address.BitLen())
		return e, true
	}
	e.name = canonical(host)
	return e, namePattern.MatchString(e.name)
}

func canonical(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".") }

func (l *AllowList) String() string {
	var texts []string
	for _, e := range l.entries {
		texts = append(texts, e.text)
	}
	return strings.Join(texts, ",")
}

// Type names the value in the help of a flag.
func (*AllowList) Type() string { return "strings" }

// Check judges an endpoint as it is written. What its name resolves to is judged by Dial.
func (l *AllowList) Check(endpoint *url.URL) error {
	host, port := canonical(endpoint.Hostname()), endpoint.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[endpoint.Scheme]
	}
	address, _ := netip.ParseAddr(host)
	if err := checkAddress(address); err != nil {
		return err
	}
	if l == nil || len(l.entries) == 0 || slices.ContainsFunc(l.entries, func(e entry) bool { return e.allows(host, address, port) }) {
		return nil
	}
	return Refusal(net.JoinHostPort(host, port) + " is not among the manager's --allowed-endpoints")
}

func (e entry) allows(host string, address netip.Addr, port string) bool {
	switch {
	case e.port != "" && e.port != port:
		return false
	case address.IsValid():
		return e.addresses.Contains(address.Unmap())
	case strings.HasPrefix(e.name, "*."):
		return strings.HasSuffix(host, e.name[1:])
	}
	return e.name != "" && e.name == host
}

var (
	// nat64 addresses end in the IPv4 address that they lead to.
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
	// awsMetadata stands in for AWS's link-local services on IPv6.
	awsMetadata = netip.MustParsePrefix("fd00:ec2::/32")
)

func checkAddress(address netip.Addr) error {
	target := address.WithZone("").Unmap()
	if nat64.Contains(target) {
		target = netip.AddrFrom4([4]byte(target.AsSlice()[12:]))
	}
	if target.IsLinkLocalUnicast() || target.IsLinkLocalMulticast() || awsMetadata.Contains(target) {
		return Refusal(fmt.Sprintf("%s is a link-local address, which the manager never calls", address))
	}
	return nil
}

// Dial judges each address just before it connects to it, so that no answer of DNS can lead to a link-local one.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return dialer(checkAddress).DialContext(ctx, network, address)
}

func dialer(check func(netip.Addr) error) *net.Dialer {
	return &net.Dialer{Timeout: dialTimeout, Control: func(_, resolved string, _ syscall.RawConn) error {
		target, err := netip.ParseAddrPort(resolved)
		if err != nil {
			return err
		}
		return check(target.Addr())
	}}
}

// ProxyFromEnvironment is net/http's, for a transport that uses Dial. With a proxy, Dial sees only the proxy's
// address, so the target is judged here. A name that only the proxy can resolve is left to the proxy.
func ProxyFromEnvironment(request *http.Request) (*url.URL, error) {
	proxy, err := http.ProxyFromEnvironment(request)
	if proxy == nil || err != nil {
		return nil, err
	}
	return proxy, checkHost(request.Context(), request.URL.Hostname(), checkAddress)
}

func checkHost(ctx context.Context, host string, check func(netip.Addr) error) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for _, address := range addresses {
		if err := check(address); err != nil {
			return err
		}
	}
	return nil
}
