package host

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

func TestTheOneTimeIdentityServesOnlyStatusAndOnlyUntilPinned(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	pin := agenttest.Must(m.status()).Pin
	m.Expect(m.client.Reach(t.Context(), agent.ReachRequest{})).To(MatchError(ContainSubstring("until its key is pinned")))

	m.reboot()
	m.Expect(m.status()).To(HaveField("Pin", pin))
	m.Expect(m.Path(agent.OneTimeKeyPath)).To(BeARegularFile())

	m.pin()
	m.Expect(m.client.Reach(t.Context(), agent.ReachRequest{})).To(Succeed())
	m.Expect(m.Path(agent.OneTimeKeyPath)).NotTo(BeAnExistingFile())
	for range 2 {
		_, err := m.Client(t, "").Status(t.Context())
		m.Expect(err).To(MatchError(agent.ErrStranger))
		m.reboot()
	}

	m.powerOff()
	m.Expect(os.Remove(m.Path(agent.KeyPath))).To(Succeed())
	m.Write(agent.OneTimeKeyPath, string(m.OneTime.Key))
	pinned := m.client
	m.client = m.Client(t, "")
	m.powerOn()
	_, err := pinned.Status(t.Context())
	m.Expect(err).To(MatchError(agent.ErrStranger), "a host that was set up again from its user data")
}

func TestOnlyTheControllerMayCall(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	pin := agenttest.Must(m.status()).Pin
	agentCA := agenttest.Must(pki.NewAgentCA("old", time.Now().Add(-72*time.Hour)))
	m.powerOff()
	m.Write(agent.CAPath, m.read(agent.CAPath)+string(agentCA.Certificate))
	m.powerOn()
	old := agenttest.Must(pki.ParseCA(agentCA, time.Now()))

	callers := map[string]tls.Certificate{"nobody": {}}
	for name, pair := range map[string]pki.KeyPair{
		"an etcd client":           agenttest.Must(agenttest.EtcdCA().IssueControllerClient(agenttest.Day())),
		"another host":             agenttest.Must(m.CA.IssueAgentIdentity("another", agenttest.Day())),
		"another cluster":          agenttest.Must(agenttest.NewAgentCA().IssueControllerClient(agenttest.Day())),
		"a controller of the past": agenttest.Must(old.IssueControllerClient(pki.Validity{From: time.Now().Add(-48 * time.Hour), For: time.Hour})),
		"one that names no usage":  agentCA,
	} {
		callers[name] = agenttest.Must(pair.TLS())
	}
	for name, certificate := range callers {
		client := agent.NewClient(transport.Direct{}, agent.Credentials{Certificate: certificate}, agent.Target{Address: m.Address, Pin: pin})
		_, err := client.Status(t.Context())
		m.Expect(err).To(HaveOccurred(), name)
		client.Close()
	}
	_, err := tls.Dial("tcp", m.Endpoint(agent.Port), &tls.Config{
		RootCAs: m.CA.Pool(), ServerName: m.Name, Certificates: []tls.Certificate{m.Credentials().Certificate}, MaxVersion: tls.VersionTLS12,
	})
	m.Expect(err).To(MatchError(ContainSubstring("protocol version")))
	m.Expect(m.Path(agent.OneTimeKeyPath)).To(BeARegularFile(), "no refused caller retires it")
}

func TestJunkDoesNotLockTheControllerOut(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	var conns []net.Conn
	for i := range 3 * maxUnauthenticated {
		conn := agenttest.Must(net.Dial("tcp", m.Endpoint(agent.Port)))
		t.Cleanup(func() { _ = conn.Close() })
		if conns = append(conns, conn); i%3 == 2 {
			_, _ = conn.Write([]byte("junk junk junk"))
		}
	}
	m.Expect(conns[0].SetReadDeadline(time.Now().Add(5 * time.Second))).To(Succeed())
	_, err := conns[0].Read(make([]byte, 1))
	m.Expect(err).To(MatchError("EOF"), "the oldest is pushed out")

	m.pin()
	huge := agent.InstallRequest{TrustedCAs: strings.Repeat("x", agent.MaxRequestBytes)}
	m.Expect(m.client.Install(t.Context(), huge)).NotTo(Succeed())
	m.Expect(m.status()).To(HaveField("Install", agent.InstallStatus{}))
}

func TestReachNamesWhatItCannotReach(t *testing.T) {
	t.Parallel()
	m, up, down := newMachine(t), agenttest.NewHost(t), agenttest.NewHost(t)
	m.pin()
	listener := agenttest.Must(net.Listen("tcp", up.Endpoint(agent.PeerPort)))
	defer func() { _ = listener.Close() }()

	m.Expect(m.client.Reach(t.Context(), agent.ReachRequest{Hosts: []string{up.Address}})).To(Succeed())
	m.Expect(m.client.Reach(t.Context(), agent.ReachRequest{Hosts: []string{up.Address, down.Address}})).To(MatchError(
		"The host cannot reach " + down.Endpoint(agent.PeerPort) + " (connection refused). Open port 2380 between the etcd hosts."))
}

// FuzzStartRequest checks that whatever the agent accepts reaches etcd's environment unchanged.
func FuzzStartRequest(f *testing.F) {
	h := agenttest.NewHost(f)
	options := Options{Root: h.Root}
	keys := agenttest.Must(makeKeys(options))
	valid := h.StartRequest(keys.public())
	for _, seed := range []string{
		`{}`, `null`, `[`, `{"mode":"Join"}`, `{"peers":null}`, `{"clusterToken":"'; echo $(echo x) \\"}`, `{"clusterToken":"a\nb"}`,
		`{"name":"a,b=c"}`, `{"clientURL":"https://[::1]:2379"}`, `{"clientURL":"http://a:1"}`, `{"certificates":{"peer":"x"}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		g := NewWithT(t)
		// Of two equal keys the later counts, so the input changes single fields of a valid request.
		merged := bytes.TrimSuffix(agenttest.Must(json.Marshal(valid)), []byte("}"))
		merged = append(append(merged, `,"":0`...), bytes.Replace(bytes.Replace(body, []byte("{"), []byte(","), 1), []byte(",}"), []byte("}"), 1)...)

		c := configuration{options: options, keys: keys}
		reply := httptest.NewRecorder()
		accept(func(_ context.Context, request agent.StartRequest) error {
			c.request = request
			return cmp.Or(validateMembership(request), c.validateCertificates())
		})(reply, httptest.NewRequest(http.MethodPut, agent.StartPath, bytes.NewReader(merged)))

		if reply.Code != http.StatusOK {
			var refusal agent.Refusal
			g.Expect(json.Unmarshal(reply.Body.Bytes(), &refusal)).To(Succeed())
			g.Expect(refusal.Error).NotTo(BeEmpty())
			return
		}
		// With no PATH, a fault in the quoting could not run any program.
		shell := exec.Command("/bin/sh", "-c", c.env()+c.initialEnv()+`printf '%s\n' "$ETCD_NAME" "$ETCD_INITIAL_CLUSTER_TOKEN" "$ETCD_ADVERTISE_CLIENT_URLS"`)
		shell.Dir, shell.Env = t.TempDir(), []string{"PATH=/nonexistent"}
		g.Expect(shell.CombinedOutput()).To(BeEquivalentTo(c.request.Name + "\n" + c.request.ClusterToken + "\n" + c.request.ClientURL + "\n"))
	})
}
