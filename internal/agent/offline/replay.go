package offline

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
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
	// replayTimeout is for a small database. etcd reads all of it before it applies anything.
	replayTimeout = 10 * time.Minute
	metricsSocket = "localhost:3"
)

// Replay makes the database of a stopped member hold every entry that its log records as committed. etcd writes the
// database in batches, so after a kill or a power loss the log can be ahead.
//
// If it is, etcd runs on the data as after any restart, but without certificates and on sockets in the scratch
// directory, so that it reaches no peer and no client reaches it.
func Replay(ctx context.Context, etcd, dataDir, scratch string) error {
	target, err := committed(dataDir)
	if err != nil {
		return err
	}
	whole := func() bool {
		found, err := Inspect(DatabasePath(dataDir))
		return err == nil && found.applied >= target
	}
	if whole() {
		return nil
	}
	if err := cmp.Or(os.RemoveAll(scratch), os.MkdirAll(scratch, 0o700)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	sockets, err := os.Open(scratch)
	if err != nil {
		return err
	}
	defer func() { _ = sockets.Close() }()

	database, err := os.Stat(DatabasePath(dataDir))
	timeout := replayTimeout
	if err == nil {
		timeout += agent.Allowance(database.Size())
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var reason etcdlog.Reason
	cmd := exec.CommandContext(ctx, etcd, "--name=replay", "--data-dir="+dataDir,
		// What is applied is then on disk.
		"--backend-batch-limit=1", "--quota-backend-bytes=-1",
		"--listen-peer-urls=unix://localhost:1", "--initial-advertise-peer-urls=unix://localhost:1",
		"--listen-client-urls=unix://localhost:2", "--advertise-client-urls=unix://localhost:2",
		"--initial-cluster=replay=unix://localhost:1", "--initial-cluster-state=existing",
		"--listen-metrics-urls=unix://"+metricsSocket)
	cmd.Dir, cmd.Stderr = scratch, &reason
	ended := make(chan error, 1)
	go func() { ended <- run(cmd) }()

	for applied(ctx, sockets) < target {
		select {
		case <-time.After(20 * time.Millisecond):
		case err := <-ended:
			switch {
			case whole():
				return nil
			case reason.String() != "":
				return errors.New(reason.String())
			}
			return cmp.Or(ctx.Err(), err, errors.New("etcd exits at once"))
		}
	}
	cancel()
	<-ended //nolint:errcheck // it was told to stop, and how it did is of no interest
	return nil
}

// applied returns the index that etcd has applied, or zero if it does not say.
func applied(ctx context.Context, sockets *os.File) uint64 {
	transport := &http.Transport{
		DisableKeepAlives: true, DisableCompression: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			// The directory's own path may be too long for a socket's address.
			return new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/%s", sockets.Fd(), metricsSocket))
		},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://etcd/metrics", http.NoBody)
	if err != nil {
		return 0
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0
	}
	defer func() { _ = response.Body.Close() }()
	// Prometheus's parser would make the agent a fifth larger, for one number without labels.
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if value, found := strings.CutPrefix(lines.Text(), "etcd_server_proposals_applied_total "); found {
			index, _ := strconv.ParseFloat(value, 64)
			return uint64(index)
		}
	}
	return 0
}
