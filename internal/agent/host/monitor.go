package host

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

const (
	// A peer's death is noticed within pingInterval and pingTimeout together.
	pingInterval = 300 * time.Millisecond
	pingTimeout  = 400 * time.Millisecond
	// checkInterval paces the checks of the host's own member, and the pings of a peer that does not answer.
	checkInterval = 2 * time.Second
)

// monitor counts the changes in how the host's member and its peers answer. It judges nothing: the controller
// only takes a change as its cue to probe.
type monitor struct {
	mu    sync.Mutex
	count uint64
	// changed is closed at the next change.
	changed chan struct{}
}

// newMonitor starts at a random count, so that a restart of the agent is a change too.
func newMonitor() *monitor {
	return &monitor{count: 1 + rand.Uint64N(1<<48), changed: make(chan struct{})}
}

func (m *monitor) changes() (count uint64, next <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.count, m.changed
}

func (m *monitor) note() {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.changed)
	m.count, m.changed = m.count+1, make(chan struct{})
}

// run checks the member and keeps up the pings of its peers, until ctx ends.
func (m *monitor) run(ctx context.Context, member *member) {
	options := member.options
	clients, peers := clientPort.transport(options, localAddress(options)), peerPort.transport(options, localAddress(options))
	defer clients.CloseIdleConnections()
	defer peers.CloseIdleConnections()
	var pings job
	defer pings.stop()

	var healthy bool
	var others []string
	for sleep(ctx, checkInterval) {
		self := member.accepted.Load()
		if self == nil {
			continue
		}
		// This makes a linearizable read, and fails under an alarm.
		if _, err := get(ctx, clients, self.ClientURL+"/health"); healthy != (err == nil) {
			healthy = !healthy
			m.note()
		}
		if listed := otherPeerURLs(listMembers(ctx, peers, self), self); !slices.Equal(listed, others) {
			others = listed
			pings.begin(func(ctx context.Context) { m.pingAll(ctx, options, listed) })
			m.note()
		}
	}
}

func otherPeerURLs(members []listedMember, self *acceptance) (urls []string) {
	for _, member := range members[:min(len(members), maxPeers)] {
		if len(member.PeerURLs) > 0 && !slices.Contains(member.PeerURLs, self.PeerURL) {
			urls = append(urls, member.PeerURLs[0])
		}
	}
	return urls
}

func (m *monitor) pingAll(ctx context.Context, options Options, peerURLs []string) {
	var all sync.WaitGroup
	for _, url := range peerURLs {
		all.Go(func() { m.ping(ctx, peerPort.transport(options, ""), url) })
	}
	all.Wait()
}

// ping asks what etcd's own prober does. A connection that takes longer than one ping to make serves the next.
func (m *monitor) ping(ctx context.Context, transport *http.Transport, peerURL string) {
	defer transport.CloseIdleConnections()
	pause := map[bool]time.Duration{true: pingInterval, false: checkInterval}
	for answers := true; sleep(ctx, pause[answers]); {
		attempt, cancel := context.WithTimeout(ctx, pingTimeout)
		_, err := get(attempt, transport, peerURL+"/raft/probing")
		if cancel(); answers != (err == nil) && ctx.Err() == nil {
			answers = !answers
			m.note()
		}
	}
}

// ServeHTTP writes the count on a line at once, after each change, and at each heartbeat.
func (m *monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	seconds, _ := strconv.Atoi(r.URL.Query().Get(agent.HeartbeatParameter))
	heartbeat := time.Duration(min(max(seconds, 1), 60)) * time.Second
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Time{})
	// The caller's certificate is checked at every call, so no call may last for ever. A fleet's must not all end together.
	for end := time.Now().Add(agent.MaxWatch - rand.N(agent.MaxWatch/2)); time.Now().Before(end); {
		count, changed := m.changes()
		_ = control.SetWriteDeadline(time.Now().Add(agent.SilenceTimeout))
		if _, err := fmt.Fprintln(w, count); err != nil || control.Flush() != nil {
			return
		}
		select {
		case <-r.Context().Done():
			return
		case <-changed:
		case <-time.After(heartbeat):
		}
	}
}
