package host

import (
	"context"
	"slices"
	"time"
)

// awaitVoter needs a configured member. It returns false if ctx ends first.
func awaitVoter(ctx context.Context, m *member) bool {
	for delay := 100 * time.Millisecond; sleep(ctx, delay); delay = min(delay*5/4, 2*time.Second) {
		if self := m.accepted.Load(); self != nil && servesAsVoter(ctx, m.options, self) {
			return true
		}
	}
	return false
}

// servesAsVoter asks the member itself. /readyz would do, but passes a learner before etcd 3.5.19.
func servesAsVoter(ctx context.Context, options Options, self *acceptance) bool {
	// Health comes first: a joiner lists itself as a voter until it has caught up with the entry that added it.
	if _, err := localGet(ctx, options, clientPort, self.ClientURL+"/health"); err != nil {
		return false
	}
	return listsMember(ctx, options, self, func(e listedMember) bool { return !e.IsLearner && slices.Contains(e.PeerURLs, self.PeerURL) })
}

// hasQuorum has the member make a linearizable read. An alarm does not mean that the quorum is lost.
func hasQuorum(ctx context.Context, options Options, self *acceptance) bool {
	_, err := localGet(ctx, options, clientPort, self.ClientURL+"/health?exclude=NOSPACE&exclude=CORRUPT")
	return err == nil
}
