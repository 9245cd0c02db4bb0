package main

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
)

// standIns are hosts that answer what a manager asks of a cluster at rest, each on its own address,
// with mutual TLS and the key types of real hosts. They share their keys, which take long to make.
type standIns struct {
	model           *model
	key             *rsa.PrivateKey
	pin             string
	members, agents *http.Server
	agentTLS        *tls.Config
	hosts           []*standIn
}

func newStandIns(m *model) (*standIns, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	pair, err := m.agentCA.IssueAgentIdentity("stand-in", pki.Validity{From: time.Now(), For: 24 * time.Hour})
	if err != nil {
		return nil, err
	}
	identity, err := pair.TLS()
	if err != nil {
		return nil, err
	}
	rpcs := grpc.NewServer()
	pb.RegisterMaintenanceServer(rpcs, &member{})
	pb.RegisterClusterServer(rpcs, &member{})
	pb.RegisterKVServer(rpcs, &member{})
	pb.RegisterWatchServer(rpcs, &member{})
	pb.RegisterAuthServer(rpcs, &member{})
	members, agents := http.NewServeMux(), http.NewServeMux()
	members.Handle("/", rpcs)
	members.HandleFunc("GET /metrics", serveTraffic)
	agents.HandleFunc("GET "+agent.StatusPath, func(w http.ResponseWriter, r *http.Request) {
		h := hostOf(r.Context())
		status := h.agent
		status.Changes = h.changes()
		_ = json.NewEncoder(w).Encode(status)
	})
	agents.HandleFunc("GET "+agent.WatchPath, serveWatch)
	return &standIns{
		model: m, key: key, pin: agent.Pin(identity.Leaf.RawSubjectPublicKeyInfo), members: newServer(members), agents: newServer(agents),
		agentTLS: &tls.Config{
			MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{identity}, SessionTicketsDisabled: true,
			ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: m.agentCA.Pool(),
		},
	}, nil
}

type hostKey struct{}

func hostOf(ctx context.Context) *standIn { return ctx.Value(hostKey{}).(*standIn) }

func newServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0), ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, hostKey{}, conn.(*tls.Conn).NetConn().(wire).host)
	}}
}

func (s *standIns) close() {
	_, _ = s.members.Close(), s.agents.Close()
}

// add starts the hosts of one copy.
func (s *standIns) add(rename func(string) string) ([]target, error) {
	listing := &pb.MemberListResponse{Header: s.model.members.Header}
	for _, m := range s.model.members.Members {
		listing.Members = append(listing.Members, &pb.Member{
			ID: m.ID, Name: rename(m.Name), PeerURLs: []string{rename(m.PeerURLs[0])}, ClientURLs: []string{rename(m.ClientURLs[0])},
		})
	}
	var cluster []*standIn
	var addresses []string
	for _, h := range s.model.hosts {
		h.name, h.address, h.agent.Pin = rename(h.name), rename(h.address), s.pin
		cluster, addresses = append(cluster, &standIn{modelHost: h, listing: listing, changed: make(chan struct{}, 1)}), append(addresses, h.address)
	}
	memberTLS, err := s.memberTLS(addresses)
	if err != nil {
		return nil, err
	}
	var targets []target
	for _, h := range cluster {
		h.cluster = cluster
		if err := h.serve(s.members, agent.ClientPort, memberTLS); err != nil {
			return nil, err
		}
		if err := h.serve(s.agents, agent.Port, s.agentTLS); err != nil {
			return nil, err
		}
		s.hosts, targets = append(s.hosts, h), append(targets, h)
	}
	return targets, nil
}

func (s *standIns) memberTLS(addresses []string) (*tls.Config, error) {
	public, err := x509.MarshalPKIXPublicKey(s.key.Public())
	if err != nil {
		return nil, errors.WithStack(err)
	}
	signed, err := s.model.ca.SignMember("stand-in", addresses, pki.MemberKeys{Server: public, Peer: public, Client: public},
		pki.Validity{From: time.Now(), For: 365 * 24 * time.Hour})
	if err != nil {
		return nil, err
	}
	leaf, _ := pem.Decode(signed.Server)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{leaf.Bytes}, PrivateKey: s.key}}, NextProtos: []string{"h2", "http/1.1"},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: s.model.ca.Pool(),
	}, nil
}

// probed returns nil once every member has served a linearizable read since then.
func (s *standIns) probed(since time.Time) error {
	for _, h := range s.hosts {
		if h.readAt.Load() < since.UnixNano() {
			return errors.Errorf("%s has not been probed", h.name)
		}
	}
	return nil
}

// standIn is one host.
type standIn struct {
	modelHost
	listing *pb.MemberListResponse
	cluster []*standIn

	// readAt is in Unix nanoseconds.
	readAt     atomic.Int64
	heartbeats atomic.Int64
	frozen     atomic.Bool
	// missed counts the peers that it has noticed to be frozen, and changed tells its watch of each.
	missed  atomic.Uint64
	changed chan struct{}
}

func (h *standIn) Name() string { return h.name }

// Freeze has connections to the host accepted, and never answered.
func (h *standIn) Freeze() error {
	h.frozen.Store(true)
	time.AfterFunc(noticeTime, func() {
		for _, peer := range h.cluster {
			peer.missed.Add(1)
			select {
			case peer.changed <- struct{}{}:
			default:
			}
		}
	})
	return nil
}

// noticeTime is the longest that a real agent takes to miss a peer.
const noticeTime = 700 * time.Millisecond

func (h *standIn) changes() uint64 { return 1 + h.missed.Load() }

func serveWatch(w http.ResponseWriter, r *http.Request) {
	h := hostOf(r.Context())
	seconds, _ := strconv.Atoi(r.URL.Query().Get(agent.HeartbeatParameter))
	for {
		if !h.frozen.Load() {
			fmt.Fprintln(w, h.changes())
			_ = http.NewResponseController(w).Flush()
		}
		select {
		case <-r.Context().Done():
			return
		case <-h.changed:
		case <-time.After(time.Duration(seconds) * time.Second):
		}
	}
}

func (h *standIn) serve(server *http.Server, port int, config *tls.Config) error {
	listener, err := net.Listen("tcp", net.JoinHostPort(h.address, strconv.Itoa(port)))
	if err != nil {
		return errors.WithStack(err)
	}
	go func() { _ = server.Serve(tls.NewListener(socket{listener, h}, config)) }()
	return nil
}

type socket struct {
	net.Listener
	host *standIn
}

func (s socket) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	return wire{conn, s.host}, err
}

// wire drops what a frozen host is sent, until the caller gives up.
type wire struct {
	net.Conn
	host *standIn
}

func (w wire) Read(data []byte) (int, error) {
	for {
		if n, err := w.Conn.Read(data); err != nil || !w.host.frozen.Load() {
			return n, err
		}
	}
}

type member struct {
	pb.UnimplementedMaintenanceServer
	pb.UnimplementedClusterServer
	pb.UnimplementedKVServer
	pb.UnimplementedAuthServer
}

// Range finds nothing: the model holds no keys.
func (*member) Range(ctx context.Context, _ *pb.RangeRequest) (*pb.RangeResponse, error) {
	return &pb.RangeResponse{Header: hostOf(ctx).header()}, nil
}

func (*member) Status(ctx context.Context, _ *pb.StatusRequest) (*pb.StatusResponse, error) {
	h := hostOf(ctx)
	status := pb.StatusResponse(*h.etcd)
	status.Header = h.header()
	return &status, nil
}

func (*member) MemberList(ctx context.Context, _ *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	h := hostOf(ctx)
	h.readAt.Store(time.Now().UnixNano())
	return h.listing, nil
}

// serveTraffic has a leader hear more each time from every peer that is not frozen.
func serveTraffic(w http.ResponseWriter, r *http.Request) {
	h := hostOf(r.Context())
	if h.etcd.Leader != h.etcd.Header.MemberId {
		fmt.Fprintln(w, "etcd_server_is_leader 0")
		return
	}
	for _, peer := range h.cluster {
		if !peer.frozen.Load() {
			peer.heartbeats.Add(1)
		}
		if peer != h {
			fmt.Fprintf(w, "etcd_network_peer_received_bytes_total{From=\"%x\"} %d\n", peer.etcd.Header.MemberId, peer.heartbeats.Load())
		}
	}
	fmt.Fprintln(w, "etcd_server_is_leader 1")
}
