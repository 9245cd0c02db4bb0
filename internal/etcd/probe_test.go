package etcd

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode"

	. "github.com/onsi/gomega"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

// impostor is a member that says whatever it is told to. The real thing is probed by the end-to-end tests.
type impostor struct {
	pb.UnimplementedMaintenanceServer
	pb.UnimplementedClusterServer
	status  *pb.StatusResponse
	members []*pb.Member
}

func (i *impostor) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	return i.status, nil
}

func (i *impostor) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	return &pb.MemberListResponse{Members: i.members}, nil
}

func (i *impostor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	server := grpc.NewServer()
	pb.RegisterMaintenanceServer(server, i)
	pb.RegisterClusterServer(server, i)
	server.ServeHTTP(w, r)
}

// serve runs handler with a member's certificate, and returns a client that trusts it.
func serve(t *testing.T, handler http.Handler) *Client {
	t.Helper()
	ca := agenttest.NewAgentCA()
	key := agenttest.Must(rsa.GenerateKey(rand.Reader, 2048))
	public := agenttest.Must(x509.MarshalPKIXPublicKey(key.Public()))
	signed := agenttest.Must(ca.SignMember("a", []string{"127.0.0.1"}, pki.MemberKeys{Server: public, Peer: public, Client: public}, agenttest.Day()))
	block, _ := pem.Decode(signed.Server)

	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{block.Bytes}, PrivateKey: key}}, NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	client := NewClient(transport.Direct{}, server.URL, &tls.Config{RootCAs: ca.Pool()})
	t.Cleanup(server.Close)
	t.Cleanup(client.Close)
	return client
}

func leading() *pb.StatusResponse {
	return &pb.StatusResponse{Header: &pb.ResponseHeader{ClusterId: 9, MemberId: 1}, Leader: 1, Version: "3.6.18"}
}

func TestOnlyAPlausibleMemberServes(t *testing.T) {
	crowd := make([]*pb.Member, maxMembers+1)
	for i := range crowd {
		crowd[i] = &pb.Member{ID: uint64(i + 1)}
	}
	huge := leading()
	huge.Version = strings.Repeat("x", 2*maxReplyBytes)

	for name, test := range map[string]struct {
		handler http.Handler
		answer  plan.Answer
		detail  string
	}{
		"an honest member":    {&impostor{status: leading(), members: []*pb.Member{{ID: 1}}}, plan.Serving, ""},
		"a list without it":   {&impostor{status: leading(), members: []*pb.Member{{ID: 2}}}, plan.Answered, "not plausible"},
		"an empty list":       {&impostor{status: leading()}, plan.Answered, "not plausible"},
		"a member twice":      {&impostor{status: leading(), members: []*pb.Member{{ID: 1}, {ID: 1}}}, plan.Answered, "not plausible"},
		"too many members":    {&impostor{status: leading(), members: crowd}, plan.Answered, "not plausible"},
		"a reply of any size": {&impostor{status: huge}, plan.Silent, "ResourceExhausted"},
		"503":                 {http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }), plan.Silent, "503"},
		"a hang":              {http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), plan.Silent, "no answer within"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			client := serve(t, test.handler)
			g.Eventually(func(g Gomega) {
				probe := client.Probe(t.Context())
				g.Expect(probe.Answer).To(Equal(test.answer))
				g.Expect(probe.Detail).To(ContainSubstring(test.detail))
			}, 20*time.Second).Should(Succeed())
		})
	}
}

func TestARefusedConnectionIsToldApart(t *testing.T) {
	listener := agenttest.Must(net.Listen("tcp", "127.0.0.1:0"))
	agenttest.Check(listener.Close())
	probe := NewClient(transport.Direct{}, "https://"+listener.Addr().String(), &tls.Config{}).Probe(t.Context())
	NewWithT(t).Expect(probe.Probe).To(Equal(plan.Probe{Answer: plan.Refused, Detail: "connection refused"}))
}

func TestAnotherCAsMemberIsSilent(t *testing.T) {
	g := NewWithT(t)
	client := serve(t, &impostor{status: leading(), members: []*pb.Member{{ID: 1}}})
	client.tls = &tls.Config{RootCAs: agenttest.NewAgentCA().Pool()}
	probe := client.Probe(t.Context())
	g.Expect(probe.Answer).To(Equal(plan.Silent))
	g.Expect(probe.Detail).To(ContainSubstring("unknown authority"))
}

func TestEndlessMetricsEnd(t *testing.T) {
	client := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			_, _ = w.Write([]byte(strings.Repeat("filler 1\n", 1000)))
		}
	}))
	_, err := client.Traffic(t.Context())
	NewWithT(t).Expect(err).To(HaveOccurred())
}

const metrics = `etcd_network_active_peers{Local="1",Remote="b"} 1
etcd_network_peer_received_bytes_total{From="a"} 1.230628e+06
etcd_server_is_leader 1
`

func TestOnlyALeadersWholeMetricsCount(t *testing.T) {
	g := NewWithT(t)
	g.Expect(parseTraffic(strings.NewReader(metrics))).To(Equal(Traffic{0xa: 1230628}))
	for _, text := range []string{"", metrics[:60], strings.Replace(metrics, "is_leader 1", "is_leader 0", 1)} {
		_, err := parseTraffic(strings.NewReader(text))
		g.Expect(err).To(HaveOccurred(), text)
	}
}

func TestTrafficIsReadAsPrometheusWouldAndBounded(t *testing.T) {
	g := NewWithT(t)
	const other = `etcd_network_peer_received_bytes_total{From="b",Zone="a \"b\""} 7 1700000000000
etcd_network_peer_received_bytes_total{From="c"} NaN
`
	g.Expect(parseTraffic(strings.NewReader(other + metrics))).To(Equal(Traffic{0xa: 1230628, 0xb: 7}))
	g.Expect(parseTraffic(strings.NewReader(strings.Repeat(other, maxPeersEver/2) + metrics))).Error().To(MatchError(errNotLeading))
}

func FuzzTraffic(f *testing.F) {
	f.Add(metrics)
	f.Add(`etcd_network_peer_received_bytes_total{From="fffffffffffffffff"} 1`)
	f.Fuzz(func(t *testing.T, text string) {
		peers, err := parseTraffic(strings.NewReader(text))
		if (err == nil) != (peers != nil) || len(peers) > maxPeersEver+1 {
			t.Fatalf("peers %v with error %v", maps.Keys(peers), err)
		}
	})
}

func FuzzReplies(f *testing.F) {
	alarmed := leading()
	alarmed.Errors, alarmed.Version = []string{"memberID:1 alarm:NOSPACE "}, "3.6\x1b[2J"
	list := &pb.MemberListResponse{Members: []*pb.Member{{ID: 1, Name: "a\n", PeerURLs: []string{"https://a:2380"}, ClientURLs: []string{"\x00"}}}}
	f.Add(agenttest.Must(alarmed.Marshal()), agenttest.Must(list.Marshal()))
	f.Add([]byte{}, []byte{})
	f.Fuzz(func(t *testing.T, statusBytes, listBytes []byte) {
		var status pb.StatusResponse
		var list pb.MemberListResponse
		if status.Unmarshal(statusBytes) != nil || list.Unmarshal(listBytes) != nil {
			return
		}
		probe := fromStatus((*clientv3.StatusResponse)(&status))
		probe.addMembers(list.Members)
		texts := []string{probe.Version}
		for _, m := range probe.Members {
			texts = append(texts, m.Name, m.PeerURL, m.ClientURL)
		}
		for _, text := range texts {
			if len(text) > 1024 || strings.ContainsFunc(text, unicode.IsControl) {
				t.Fatalf("%q is not fit for status", text)
			}
		}
		if (probe.Answer == plan.Serving) != (len(probe.Members) > 0) || len(probe.Members) > maxMembers {
			t.Fatalf("answer %d with %d members", probe.Answer, len(probe.Members))
		}
	})
}
