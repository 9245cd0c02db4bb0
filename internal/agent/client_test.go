package agent_test

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

// impersonate serves handler with the host's one-time identity.
func impersonate(t *testing.T, host *agenttest.Host, handler http.HandlerFunc) {
	config := &tls.Config{Certificates: []tls.Certificate{agenttest.Must(host.OneTime.TLS())}}
	listener := agenttest.Must(tls.Listen("tcp", host.Endpoint(agent.Port), config))
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

func TestClientWithstandsAHostileHost(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    string
	}{
		"endless body": {func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		}, "the reply is larger than 64 KiB"},
		"huge header": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X", strings.Repeat("x", 1<<20))
		}, "headers exceeded"},
		"redirect": {func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		}, "HTTP status 302"},
		"no JSON": {func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }, "not a status"},
		"hang-up": {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, ":2382: the connection was closed"},
		"control characters": {func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusConflict)
			_, _ = io.WriteString(w, `{"error":"a\u001b\nb`+strings.Repeat("é", 9000)+`"}`)
		}, "a béé"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			host := agenttest.NewHost(t)
			impersonate(t, host, c.handler)
			_, err := host.Client(t, "").Status(t.Context())
			g.Expect(err).To(MatchError(ContainSubstring(c.want)))
			g.Expect(len(err.Error())).To(BeNumerically("<=", 1100))
		})
	}
}

func TestClientGivesUpOnASilentHost(t *testing.T) {
	g := NewWithT(t)
	host := agenttest.NewHost(t)
	listener := agenttest.Must(net.Listen("tcp", host.Endpoint(agent.Port)))
	defer func() { _ = listener.Close() }()

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := host.Client(t, "").Status(ctx)
	g.Expect(err).To(MatchError(host.Endpoint(agent.Port) + ": timed out"))
	g.Expect(err).NotTo(MatchError(agent.ErrStranger))

	ctx, cancel = context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	g.Expect(agent.Deliver(ctx, transport.Direct{}, host.Address, nil)).To(MatchError(HaveSuffix("timed out")))
}

func TestClientTellsStrangersApart(t *testing.T) {
	g := NewWithT(t)
	host := agenttest.NewHost(t)
	_, err := host.Client(t, "").Status(t.Context())
	g.Expect(err).To(MatchError(agent.ErrNotListening))

	impersonate(t, host, func(http.ResponseWriter, *http.Request) { t.Error("a stranger got a request") })
	otherName, otherCA := *host, *host
	otherName.Name, otherCA.CA = "another", agenttest.NewAgentCA()
	// Whoever has read the user data holds the one-time identity, which counts for nothing once there is a pin.
	for _, client := range []*agent.Client{otherName.Client(t, ""), otherCA.Client(t, ""), host.Client(t, strings.Repeat("0", 64))} {
		_, err := client.Status(t.Context())
		g.Expect(err).To(MatchError(agent.ErrStranger))
	}
}

func TestAnotherProtocolIsAStranger(t *testing.T) {
	g := NewWithT(t)
	host := agenttest.NewHost(t)
	listener := agenttest.Must(net.Listen("tcp", host.Endpoint(agent.Port)))
	defer func() { _ = listener.Close() }()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, "SSH-2.0-OpenSSH\r\n")
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	_, err := host.Client(t, "").Status(t.Context())
	g.Expect(err).To(MatchError(agent.ErrStranger))
	g.Expect(agent.Deliver(t.Context(), transport.Direct{}, host.Address, nil)).To(MatchError(agent.ErrStranger))
}
