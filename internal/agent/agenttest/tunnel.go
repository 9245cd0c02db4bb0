package agenttest

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

// Tunnel is a transport.Dialer, and the only way to the addresses that it hands out.
type Tunnel struct {
	hosts sync.Map
	dials atomic.Int32
}

// Expose returns an address at which nothing listens, and which leads to the host's through the tunnel.
func (t *Tunnel) Expose(address string) string {
	exposed := Address()
	t.hosts.Store(exposed, address)
	return exposed
}

// Dials counts the connections that were asked for.
func (t *Tunnel) Dials() int { return int(t.dials.Load()) }

// DialContext implements transport.Dialer.
func (t *Tunnel) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	t.dials.Add(1)
	exposed, port, _ := net.SplitHostPort(address)
	host, found := t.hosts.Load(exposed)
	if !found {
		return nil, errors.Errorf("the tunnel does not lead to %s", address)
	}
	conn, err := transport.Direct{}.DialContext(ctx, network, net.JoinHostPort(host.(string), port))
	if err != nil {
		return nil, err
	}
	return tunnelled{conn.(*net.TCPConn)}, nil
}

// tunnelled is no *net.TCPConn, as a proxy's connection is none.
type tunnelled struct{ *net.TCPConn }
