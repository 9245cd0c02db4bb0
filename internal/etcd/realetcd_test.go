package etcd

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

func TestAllCallsToEtcdShareOneConnection(t *testing.T) {
	onEachEtcd(t, func(g *WithT, t *testing.T, m *realMember) {
		ctx := t.Context()
		probe := m.client.Probe(ctx)
		g.Expect(probe.Answer).To(Equal(plan.Serving), probe.Detail)
		g.Expect(probe.CertificateExpiry).To(BeTemporally("~", time.Now().Add(24*time.Hour), time.Hour))

		g.Expect(m.client.AddLearner(ctx, m.learnerURL())).To(Succeed())
		learner := m.learner(g, t)
		g.Expect(m.client.Promote(ctx, learner)).To(MatchError(ErrNotYet))
		g.Expect(m.client.MoveLeader(ctx, learner)).To(MatchError(rpctypes.ErrBadLeaderTransferee))
		g.Expect(m.client.Remove(ctx, learner)).To(Succeed())

		g.Expect(m.client.Touch(ctx)).To(Succeed())
		g.Expect(m.client.Defragment(ctx)).To(Succeed())
		g.Expect(m.client.Disarm(ctx, plan.Alarm{Member: probe.MemberID, Type: "NOSPACE"})).To(Succeed())
		g.Expect(m.client.Hash(ctx, 1)).To(HaveField("Span.Revision", int64(1)))
		g.Expect(m.client.Modified(ctx, "key")).To(BeZero())
		g.Expect(m.client.CatchUp(ctx)).To(HaveField("MemberID", probe.MemberID))
		g.Expect(m.relay.accepted.Load()).To(BeEquivalentTo(1))

		var snapshot bytes.Buffer
		g.Expect(m.client.Snapshot(ctx, &snapshot)).To(Succeed())
		sum := sha256.Sum256(snapshot.Next(snapshot.Len() - sha256.Size))
		g.Expect(snapshot.Bytes()).To(Equal(sum[:]))
		g.Expect(m.relay.accepted.Load()).To(BeEquivalentTo(2), "a snapshot has a connection of its own")
	})
}

func TestEtcdGetsAMembershipChangeOnceWhenItsReplyIsLost(t *testing.T) {
	onEachEtcd(t, func(g *WithT, t *testing.T, m *realMember) {
		ctx := t.Context()
		loseReply := func(method string, change func() error) {
			g.Expect(m.client.Touch(ctx)).To(Succeed())
			m.relay.dropReplies.Store(true)
			outcome := make(chan error, 1)
			go func() { outcome <- change() }()
			g.Eventually(m.count, time.Minute).WithArguments("handled", method).Should(Equal(1))
			m.relay.reset()
			g.Expect(<-outcome).To(MatchError(MatchRegexp("the connection failed|no answer")), method)
			g.Expect(m.client.Touch(ctx)).To(Succeed(), "the next call dials again")
			g.Expect(m.count("started", method)).To(Equal(1), method)
		}

		loseReply("MemberAdd", func() error { return m.client.AddLearner(ctx, m.learnerURL()) })
		learner := m.learner(g, t)
		loseReply("MemberPromote", func() error { return m.client.Promote(ctx, learner) })
		loseReply("MemberRemove", func() error { return m.client.Remove(ctx, learner) })
		g.Expect(m.client.Probe(ctx).Members).To(HaveLen(1))
	})
}

// realMember is a cluster of one real etcd, with a client that reaches it through a relay.
type realMember struct {
	address string
	relay   *relay
	client  *Client
}

func onEachEtcd(t *testing.T, test func(*WithT, *testing.T, *realMember)) {
	for _, minor := range []string{"3.5", "3.6", "3.7"} {
		t.Run(minor, func(t *testing.T) { test(NewWithT(t), t, startEtcd(t, minor)) })
	}
}

func startEtcd(t *testing.T, minor string) *realMember {
	m, ca, dir := &realMember{address: agenttest.Address()}, agenttest.EtcdCA(), t.TempDir()
	key := agenttest.Must(rsa.GenerateKey(rand.Reader, 2048))
	public := agenttest.Must(x509.MarshalPKIXPublicKey(key.Public()))
	signed := agenttest.Must(ca.SignMember("a", []string{m.address}, pki.MemberKeys{Server: public, Peer: public, Client: public}, agenttest.Day()))
	agenttest.Check(os.WriteFile(filepath.Join(dir, "tls.crt"), signed.Server, 0o600))
	agenttest.Check(os.WriteFile(filepath.Join(dir, "tls.key"), pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600))

	programs, _ := agenttest.Etcd(t, minor)
	clientURL, peerURL := "https://"+m.address+":2379", "http://"+m.address+":2380"
	etcd := exec.CommandContext(t.Context(), filepath.Join(programs, "etcd"),
		"--name=a", "--initial-cluster=a="+peerURL, "--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL,
		"--listen-client-urls="+clientURL, "--advertise-client-urls="+clientURL, "--listen-metrics-urls=http://"+m.address+":2381",
		"--cert-file=tls.crt", "--key-file=tls.key", "--unsafe-no-fsync", "--log-level=error")
	etcd.Dir, etcd.Stderr = dir, t.Output()
	agenttest.Check(etcd.Start())
	t.Cleanup(func() { _ = etcd.Wait() })

	config := &tls.Config{RootCAs: ca.Pool()}
	direct := NewClient(transport.Direct{}, clientURL, config)
	defer direct.Close()
	NewWithT(t).Eventually(direct.Probe, time.Minute).WithArguments(t.Context()).Should(HaveField("Answer", plan.Serving))

	m.relay = startRelay(t, m.address+":0", m.address+":2379")
	m.client = NewClient(transport.Direct{}, "https://"+m.relay.Addr().String(), config)
	t.Cleanup(m.client.Close)
	return m
}

// learnerURL is one at which nothing listens, so the learner never catches up.
func (m *realMember) learnerURL() string { return "http://" + m.address + ":2390" }

func (m *realMember) learner(g *WithT, t *testing.T) plan.ID {
	var learner plan.Member
	g.Expect(m.client.Probe(t.Context()).Members).To(ContainElement(HaveField("Learner", true), &learner))
	return learner.ID
}

// count is how many calls of a method etcd itself says that it has "started" or "handled".
func (m *realMember) count(stage, method string) (calls int) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	reply, err := client.Get("http://" + m.address + ":2381/metrics")
	agenttest.Check(err)
	defer func() { _ = reply.Body.Close() }()
	series := regexp.MustCompile(`(?m)^grpc_server_` + stage + `_total\{.*grpc_method="` + method + `".*\} (\d+)$`)
	for _, match := range series.FindAllSubmatch(agenttest.Must(io.ReadAll(reply.Body)), -1) {
		calls += agenttest.Must(strconv.Atoi(string(match[1])))
	}
	return calls
}

// relay passes TCP connections on, and can lose what comes back.
type relay struct {
	net.Listener
	accepted    atomic.Int32
	dropReplies atomic.Bool

	mu      sync.Mutex
	callers []net.Conn
}

func startRelay(t *testing.T, address, target string) *relay {
	r := &relay{Listener: agenttest.Must(net.Listen("tcp", address))}
	t.Cleanup(func() { _ = r.Close() })
	go func() {
		for caller, err := r.Accept(); err == nil; caller, err = r.Accept() {
			r.accepted.Add(1)
			r.mu.Lock()
			r.callers = append(r.callers, caller)
			r.mu.Unlock()
			go r.pass(caller, target)
		}
	}()
	return r
}

func (r *relay) pass(caller net.Conn, target string) {
	defer func() { _ = caller.Close() }()
	member, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(member, caller)
		_ = member.Close()
	}()
	for buffer := make([]byte, chunkBytes); err == nil; {
		var n int
		if n, err = member.Read(buffer); !r.dropReplies.Load() {
			_, _ = caller.Write(buffer[:n])
		}
	}
}

// reset breaks every connection, and lets new ones work.
func (r *relay) reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, caller := range r.callers {
		_ = caller.Close()
	}
	r.callers = nil
	r.dropReplies.Store(false)
}
