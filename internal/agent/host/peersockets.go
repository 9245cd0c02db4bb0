package host

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

// etcd writes to each peer on connections that the peer has opened. If that peer loses power their buffers fill, and a
// write then blocks for up to 10 s. Removing the peer waits for that write, under a lock that every raft message needs.
// etcd has no setting for this, so the agent has the kernel end such a connection. Messages then go by new ones.

// peerWriteTimeout is longer than etcd's default election timeout, and shorter than the silence that makes a member unhealthy.
const peerWriteTimeout = 1500 * time.Millisecond

// peerSockets sets TCP_USER_TIMEOUT on the connections to etcd's peer port. The zero value is ready.
type peerSockets struct {
	// seen are the sockets that etcd had at the last look, by their links in /proc.
	seen map[string]bool
}

// limitWrites takes Linux 5.6 or later, and the right to trace etcd.
func (p *peerSockets) limitWrites(ctx context.Context, s supervisor) error {
	pid := s.pid(ctx)
	if pid == 0 {
		return nil
	}
	dir := fmt.Sprintf("/proc/%d/fd", pid)
	entries, _ := os.ReadDir(dir) // etcd may have just ended
	seen := map[string]bool{}
	for _, entry := range entries {
		link, _ := os.Readlink(filepath.Join(dir, entry.Name()))
		number, err := strconv.Atoi(entry.Name())
		if err != nil || !strings.HasPrefix(link, "socket:") {
			continue
		}
		if seen[link] = true; p.seen[link] {
			continue
		}
		if err := withSocket(pid, number, limitIfPeer); err != nil {
			return err
		}
	}
	p.seen = seen
	return nil
}

// withSocket lends use a duplicate of another process's descriptor, unless that has been closed.
func withSocket(pid, number int, use func(socket int)) error {
	process, err := unix.PidfdOpen(pid, 0)
	if err == nil {
		defer func() { _ = unix.Close(process) }()
		var socket int
		if socket, err = unix.PidfdGetfd(process, number, 0); err == nil {
			use(socket)
			return unix.Close(socket)
		}
	}
	if errors.Is(err, unix.EBADF) || errors.Is(err, unix.ESRCH) {
		return nil
	}
	return err
}

func limitIfPeer(socket int) {
	if localPortOf(socket) == agent.PeerPort {
		// The listener refuses this if it is one for multipath TCP.
		_ = unix.SetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(peerWriteTimeout.Milliseconds()))
	}
}

func localPortOf(socket int) int {
	switch name, _ := unix.Getsockname(socket); name := name.(type) {
	case *unix.SockaddrInet4:
		return name.Port
	case *unix.SockaddrInet6:
		return name.Port
	}
	return 0
}
