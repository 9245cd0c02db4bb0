package host

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

// etcdPort is a port of etcd, and the identity that it accepts.
type etcdPort struct {
	number            int
	certPath, keyPath string
}

var (
	clientPort = etcdPort{agent.ClientPort, clientCertPath, clientKeyPath}
	peerPort   = etcdPort{agent.PeerPort, peerClientCertPath, peerKeyPath}
)

// transport keeps one connection to a member. It reads the certificates for each, so it outlasts a renewal.
// It connects to address, unless that is empty, and checks the certificate against the location that is asked for.
func (p etcdPort) transport(options Options, address string) *http.Transport {
	dial := func(ctx context.Context, network, location string) (net.Conn, error) {
		config, err := p.tlsConfig(options)
		if err != nil {
			return nil, err
		}
		if config.ServerName, _, _ = net.SplitHostPort(location); address != "" {
			location = net.JoinHostPort(address, strconv.Itoa(p.number))
		}
		return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: queryTimeout}, Config: config}).DialContext(ctx, network, location)
	}
	return &http.Transport{DialTLSContext: dial, MaxConnsPerHost: 1, DisableCompression: true}
}

func (p etcdPort) tlsConfig(options Options) (*tls.Config, error) {
	identity, err := tls.LoadX509KeyPair(options.path(p.certPath), options.path(p.keyPath))
	if err != nil {
		return nil, err
	}
	ca, err := os.ReadFile(options.path(caPath))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{identity}, MinVersion: tls.VersionTLS12}, nil
}

// localGet asks the host's own member, on a connection of its own.
func localGet(ctx context.Context, options Options, port etcdPort, location string) ([]byte, error) {
	once := port.transport(options, localAddress(options))
	defer once.CloseIdleConnections()
	return get(ctx, once, location)
}

func get(ctx context.Context, transport *http.Transport, location string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	return body, err
}

// listedMember is an entry of what a peer port serves at /members.
type listedMember struct {
	Name                 string
	PeerURLs, ClientURLs []string
	IsLearner            bool
}

// listMembers returns the membership as far as the host's member has applied it, or nil if that does not say.
func listMembers(ctx context.Context, peers *http.Transport, self *acceptance) (members []listedMember) {
	if listing, err := get(ctx, peers, self.PeerURL+"/members"); err != nil || json.Unmarshal(listing, &members) != nil {
		return nil
	}
	return members
}

// listsMember asks the host's own member, on a connection of its own.
func listsMember(ctx context.Context, options Options, self *acceptance, is func(listedMember) bool) bool {
	peers := peerPort.transport(options, localAddress(options))
	defer peers.CloseIdleConnections()
	return slices.ContainsFunc(listMembers(ctx, peers, self), is)
}
