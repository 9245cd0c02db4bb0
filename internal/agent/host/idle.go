package host

import (
	"context"
	"log"
	"net/http"
	"slices"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

// A joiner opens its client port once it has seen its own request applied that publishes its client URL. From 3.6 on
// it is usually sent a snapshot that has the request in it already. It then sees nothing, and asks again only after 7 s.
// A restart has it ask at once.

// idleAfter is how long a member whose URL is published may take to open its client port.
const idleAfter = 100 * time.Millisecond

type joinStage int

const (
	catchingUp joinStage = iota
	idling
	joined
)

// followJoin watches the process that a StartRequest has just launched, and no later one.
func (m *member) followJoin(self acceptance) {
	if self.Mode != agent.StartJoin {
		return
	}
	m.following.begin(func(ctx context.Context) {
		defer m.idle.Store(false)
		peers := peerPort.transport(m.options, localAddress(m.options))
		defer peers.CloseIdleConnections()
		for delay := 15 * time.Millisecond; sleep(ctx, delay); delay = min(delay*17/16, time.Second) {
			stage := m.joinStage(ctx, peers, &self)
			if m.idle.Store(stage == idling); stage == joined {
				return
			}
		}
	})
}

func (m *member) joinStage(ctx context.Context, peers *http.Transport, self *acceptance) joinStage {
	members := listMembers(ctx, peers, self)
	own := slices.IndexFunc(members, func(e listedMember) bool { return e.Name == self.Name && len(e.ClientURLs) > 0 })
	switch {
	case own < 0:
		return catchingUp
	case !members[own].IsLearner:
		return joined
	}
	ctx, cancel := context.WithTimeout(ctx, idleAfter)
	defer cancel()
	if _, err := localGet(ctx, m.options, clientPort, self.ClientURL+"/version"); err != nil {
		return idling
	}
	return joined
}

// restartLearner looks again first, so that a request which comes late restarts no voter.
func (m *member) restartLearner(ctx context.Context, _ agent.RestartLearnerRequest) error {
	if err := m.checkRestartable(); err != nil || !m.idle.Load() {
		return err
	}
	self := m.accepted.Load()
	if !listsMember(ctx, m.options, self, func(e listedMember) bool { return e.Name == self.Name && e.IsLearner }) {
		return nil
	}
	log.Print("Restarting etcd, which idles as a learner")
	return m.relaunch(ctx, func() error { return nil })
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
