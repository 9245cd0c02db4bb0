package etcd

import (
	"context"
	"net"
	"net/url"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pkg/errors"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

// thisMember stands for the endpoint that some of clientv3's calls take. A connection has only one.
const thisMember = ""

var errRefused = errors.New("connection refused")

// quiet lends clientv3's interfaces a logger that discards, and no call options. It is connected to nothing.
var quiet = clientv3.NewCtxClient(context.Background())

// connection is clientv3 on one gRPC connection to one member.
//
// clientv3.New would not do. It repeats calls, dials anew for each maintenance call, and waits for a member that
// refuses connections, which then looks like one that is silent.
type connection struct {
	clientv3.Cluster
	clientv3.KV
	clientv3.Maintenance

	grpc *grpc.ClientConn
	// expiry is that of the certificate under which the member last answered, in Unix seconds.
	expiry atomic.Int64
}

// newConnection dials on first use.
func (c *Client) newConnection(options ...grpc.DialOption) (*connection, error) {
	u, err := url.Parse(c.url)
	if err != nil || u.Scheme != "https" || u.Port() == "" {
		return nil, errors.New("its client URL is not https://host:port")
	}
	conn := &connection{}
	conn.grpc, err = grpc.NewClient("passthrough:///"+u.Host, append(options,
		grpc.WithTransportCredentials(credentials.NewTLS(c.tls)),
		grpc.WithContextDialer(c.dial),
		grpc.WithDisableRetry(),
		grpc.WithMaxHeaderListSize(16<<10),
		grpc.WithUnaryInterceptor(conn.noteCertificate))...)
	if err != nil {
		return nil, err
	}
	conn.Cluster = clientv3.NewClusterFromClusterClient(pb.NewClusterClient(conn.grpc), quiet)
	conn.KV = clientv3.NewKVFromKVClient(pb.NewKVClient(conn.grpc), quiet)
	conn.Maintenance = clientv3.NewMaintenanceFromMaintenanceClient(pb.NewMaintenanceClient(conn.grpc), quiet)
	return conn, nil
}

func (c *connection) close() { _ = c.grpc.Close() }

func (c *connection) noteCertificate(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	var remote peer.Peer
	if err := invoke(ctx, method, request, reply, conn, append([]grpc.CallOption{grpc.Peer(&remote)}, options...)...); err != nil {
		return err
	}
	if info, ok := remote.AuthInfo.(credentials.TLSInfo); ok && len(info.State.PeerCertificates) > 0 {
		c.expiry.Store(info.State.PeerCertificates[0].NotAfter.Unix())
	}
	return nil
}

// certificateExpiry is known once a call has succeeded.
func (c *connection) certificateExpiry() time.Time {
	return time.Unix(c.expiry.Load(), 0).UTC()
}

func (c *Client) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := c.dialer.DialContext(ctx, "tcp", address)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil, errRefused
	case err != nil:
		return nil, errtext.Stable(err)
	}
	return conn, nil
}
