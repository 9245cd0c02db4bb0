package lab

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	corev1 "k8s.io/api/core/v1"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/load"
)

// TLSConfig holds the credentials that the provider gives to API servers.
func (c *Cluster) TLSConfig(ctx context.Context) (*tls.Config, error) {
	ca, identity := &corev1.Secret{}, &corev1.Secret{}
	for suffix, secret := range map[string]*corev1.Secret{"-etcd": ca, "-apiserver-etcd-client": identity} {
		if err := c.Lab.Client.Get(ctx, c.Key(c.Name+suffix), secret); err != nil {
			return nil, errors.WithStack(err)
		}
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca.Data[corev1.TLSCertKey]) {
		return nil, errors.Errorf("Secret %s holds no certificate", ca.Name)
	}
	pair, err := tls.X509KeyPair(identity.Data[corev1.TLSCertKey], identity.Data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, errors.Wrapf(err, "Secret %s", identity.Name)
	}
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

// Endpoints reads status.endpoints. It fails while there are none.
func (c *Cluster) Endpoints(ctx context.Context) ([]string, error) {
	etcd, err := c.Get(ctx)
	if err != nil {
		return nil, err
	}
	if etcd.Status.Endpoints == "" {
		return nil, errors.Errorf("%s has published no endpoints", c.EtcdName)
	}
	return strings.Split(etcd.Status.Endpoints, ","), nil
}

// EtcdClient connects to the endpoints, by default to those that are published now. The caller closes it.
func (c *Cluster) EtcdClient(ctx context.Context, endpoints ...string) (*clientv3.Client, error) {
	config, err := c.TLSConfig(ctx)
	if err == nil && len(endpoints) == 0 {
		endpoints, err = c.Endpoints(ctx)
	}
	if err != nil {
		return nil, err
	}
	// gRPC's own back-off grows to two minutes, which would pass for an outage after a fault has ended.
	reconnect := grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, MaxDelay: time.Second},
		MinConnectTimeout: 5 * time.Second,
	}
	etcd, err := clientv3.New(clientv3.Config{
		Endpoints: endpoints, TLS: config, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithNoProxy(), grpc.WithConnectParams(reconnect)},
	})
	return etcd, errors.WithStack(err)
}

// requestTimeout bounds one question to etcd, whose client would otherwise wait for a quorum for ever.
const requestTimeout = 5 * time.Second

// Members asks etcd itself for its members, with a quorum read, and sorts them by name.
func (c *Cluster) Members(ctx context.Context) ([]*etcdserverpb.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	etcd, err := c.EtcdClient(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = etcd.Close() }()
	list, err := etcd.MemberList(ctx)
	if err != nil {
		return nil, errors.Wrap(err, "listing etcd's members")
	}
	slices.SortFunc(list.Members, func(a, b *etcdserverpb.Member) int { return strings.Compare(a.Name, b.Name) })
	return list.Members, nil
}

// Leader asks etcd itself for its leader, and returns that member's host.
func (c *Cluster) Leader(ctx context.Context) (*host.Host, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	etcd, err := c.EtcdClient(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = etcd.Close() }()
	// Unlike the client's own Status, this goes to any member that answers.
	status, err := etcdserverpb.NewMaintenanceClient(etcd.ActiveConnection()).Status(ctx, &etcdserverpb.StatusRequest{}, grpc.WaitForReady(true))
	if err != nil {
		return nil, errors.Wrap(err, "asking etcd for its leader")
	}
	members, err := c.Members(ctx)
	if err != nil {
		return nil, err
	}
	for _, member := range members {
		if member.ID == status.Leader {
			return c.Host(ctx, member.Name)
		}
	}
	return nil, errors.New("etcd has no leader")
}

// StartLoad starts a writer that follows status.endpoints. It returns after the first acknowledged write.
func (c *Cluster) StartLoad(ctx context.Context) (*load.Writer, error) {
	etcd, err := c.EtcdClient(ctx)
	if err != nil {
		return nil, err
	}
	return load.Start(ctx, etcd, c.Endpoints)
}
