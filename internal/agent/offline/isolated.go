package offline

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/etcdlog"
)

const (
	// startTimeout is for a small database. etcd reads all of it before it applies anything.
	startTimeout = 10 * time.Minute

	isolatedName                            = "replay"
	peerSocket, clientSocket, metricsSocket = "localhost:1", "localhost:2", "localhost:3"
	isolatedPeerURL                         = "unix://" + peerSocket
)

// isolated is an etcd without certificates, on sockets in a scratch directory. It reaches no peer, and no client reaches it.
type isolated struct {
	etcd, dataDir, scratch string
	// launch runs the program to its end.
	launch func(*exec.Cmd) error
}

// runUntil stops etcd once done is true, and fails if it ends before that.
func (i isolated) runUntil(ctx context.Context, done func(context.Context, sockets) bool) error {
	if err := cmp.Or(os.RemoveAll(i.scratch), os.MkdirAll(i.scratch, 0o700)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(i.scratch) }()
	dir, err := os.Open(i.scratch)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()

	timeout := startTimeout
	if database, err := os.Stat(DatabasePath(i.dataDir)); err == nil {
		timeout += agent.Allowance(database.Size())
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var reason etcdlog.Reason
	cmd := exec.CommandContext(ctx, i.etcd, "--name="+isolatedName, "--data-dir="+i.dataDir,
		// What is applied is then on disk.
		"--backend-batch-limit=1", "--quota-backend-bytes=-1",
		"--listen-peer-urls="+isolatedPeerURL, "--initial-advertise-peer-urls="+isolatedPeerURL,
		"--listen-client-urls=unix://"+clientSocket, "--advertise-client-urls=unix://"+clientSocket,
		"--initial-cluster="+isolatedName+"="+isolatedPeerURL, "--initial-cluster-state=existing",
		"--listen-metrics-urls=unix://"+metricsSocket)
	cmd.Dir, cmd.Stderr = i.scratch, &reason
	ended := make(chan error, 1)
	go func() { ended <- i.launch(cmd) }()

	for !done(ctx, sockets{dir}) {
		select {
		case <-time.After(20 * time.Millisecond):
		case err := <-ended:
			if reason.String() != "" {
				return errors.New(reason.String())
			}
			return cmp.Or(ctx.Err(), err, errors.New("etcd exits at once"))
		}
	}
	cancel()
	<-ended //nolint:errcheck // it was told to stop, and how it did is of no interest
	return nil
}

// sockets are those of an isolated etcd.
type sockets struct{ dir *os.File }

// get returns the reply, and whether its status was 200.
func (s sockets) get(ctx context.Context, socket, path, body string) (string, bool) {
	transport := &http.Transport{
		DisableKeepAlives: true, DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			// The directory's own path may be too long for a socket's address.
			return new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/%s", s.dir.Fd(), socket))
		},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://etcd"+path, strings.NewReader(body))
	if err != nil {
		return "", false
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", false
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	return string(reply), err == nil && response.StatusCode == http.StatusOK
}

// metric is zero if etcd does not say.
func (s sockets) metric(ctx context.Context, name string) uint64 {
	metrics, _ := s.get(ctx, metricsSocket, "/metrics", "")
	// Prometheus's parser would make the agent a fifth larger, for numbers without labels.
	for lines := bufio.NewScanner(strings.NewReader(metrics)); lines.Scan(); {
		if text, found := strings.CutPrefix(lines.Text(), name+" "); found {
			value, _ := strconv.ParseFloat(text, 64)
			return uint64(value)
		}
	}
	return 0
}
