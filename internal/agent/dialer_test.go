package agent_test

import (
	"runtime"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
)

// The receiver waits for the rest of an agent that is too short, until it is told that no more will come.
func TestADeliveryEndsItsStreamThroughAnyDialer(t *testing.T) {
	host := agenttest.NewHost(t, binariesOf(t, runtime.GOARCH, genuine)...)
	host.Receive(t)
	var tunnel agenttest.Tunnel
	err := agent.Deliver(t.Context(), &tunnel, tunnel.Expose(host.Address), binariesOf(t, runtime.GOARCH, genuine[:100]))
	NewWithT(t).Expect(err).To(MatchError(HaveSuffix("the host refused it: the SHA-256 is not the one in the user data")))
}
