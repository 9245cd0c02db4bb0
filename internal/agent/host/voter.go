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
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

// awaitVoter needs a configured member. It returns false if ctx ends first.
func awaitVoter(ctx context.Context, m *member) bool {
	for delay := 100 * time.Millisecond; ; delay = min(delay*5/4, 2*time.Second) {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(delay):
		}
		if self := m.accepted.Load(); self != nil && servesAsVoter(ctx, m.options, self) {
			return true
		}
	}
}

// servesAsVoter asks the member itself. /readyz would do, but passes a learner before etcd 3.5.19.
func servesAsVoter(ctx context.Context, options Options, self *acceptance) bool {
	// Health comes first: a joiner lists itself as a voter until it has caught up with the entry that added it.
	if _, err := localGet(ctx, options, localPort{agent.ClientPort, clientCertPath, clientKeyPath}, self.ClientURL+"/health"); err != nil {
		return false
	}
	listing, err := localGet(ctx, options, localPort{agent.PeerPort, peerClientCertPath, peerKeyPath}, self.PeerURL+"/members")
	if err != nil {
		return false
	}
	type entry struct {
		PeerURLs  []string
		IsLearner bool
	}
	var members []entry
	return json.Unmarshal(listing, &members) == nil &&
		slices.ContainsFunc(members, func(e entry) bool { return !e.IsLearner && slices.Contains(e.PeerURLs, self.PeerURL) })
}

// hasQuorum has the member make a linearizable read. An alarm does not mean that the quorum is lost.
func hasQuorum(ctx context.Context, options Options, self *acceptance) bool {
	_, err := localGet(ctx, options, localPort{agent.ClientPort, clientCertPath, clientKeyPath}, self.ClientURL+"/health?exclude=NOSPACE&exclude=CORRUPT")
	return err == nil
}

// localPort is a port of the local etcd, and the identity that it accepts.
type localPort struct {
	number            int
	certPath, keyPath string
}

// localGet connects locally, and checks the certificate against the advertised location.
func localGet(ctx context.Context, options Options, port localPort, location string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()

	identity, err := tls.LoadX509KeyPair(options.path(port.certPath), options.path(port.keyPath))
	if err != nil {
		return nil, err
	}
	ca, err := os.ReadFile(options.path(caPath))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	transport := &http.Transport{
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(localAddress(options), strconv.Itoa(port.number)))
		},
		TLSClientConfig:     &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{identity}, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: queryTimeout,
		DisableKeepAlives:   true,
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, 1<<20))
}
