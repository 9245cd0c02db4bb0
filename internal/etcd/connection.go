package etcd

import (
	"context"
	"crypto/tls"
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

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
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
func newConnection(clientURL string, config *tls.Config, options ...grpc.DialOption) (*connection, error) {
	u, err := url.Parse(clientURL)
	if err != nil || u.Scheme != "https" || u.Port() == "" {
		return nil, errors.New("its client URL is not https://host:port")
	}
	c := &connection{}
	c.grpc, err = grpc.NewClient("passthrough:///"+u.Host, append(options,
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithContextDialer(dial),
		grpc.WithDisableRetry(),
		grpc.WithMaxHeaderListSize(16<<10),
		grpc.WithUnaryInterceptor(c.noteCertificate))...)
	if err != nil {
		return nil, err
	}
	c.Cluster = clientv3.NewClusterFromClusterClient(pb.NewClusterClient(c.grpc), quiet)
	c.KV = clientv3.NewKVFromKVClient(pb.NewKVClient(c.grpc), quiet)
	c.Maintenance = clientv3.NewMaintenanceFromMaintenanceClient(pb.NewMaintenanceClient(c.grpc), quiet)
	return c, nil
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

func dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil, errRefused
	case err != nil:
		return nil, agent.Stable(err)
	}
	return conn, nil
}
