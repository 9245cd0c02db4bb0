package main

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
)

func TestAnAgentIsDeliveredAndCalledThroughADialer(t *testing.T) {
	g, binaries := NewWithT(t), build(t)
	host := agenttest.NewHost(t, binaries...)
	var tunnel agenttest.Tunnel
	address, delivered := tunnel.Expose(host.Address), host.Receive(t)
	g.Expect(agent.Deliver(t.Context(), &tunnel, address, binaries)).To(Succeed())
	<-delivered
	g.Expect(tunnel.Dials()).To(Equal(1))

	boot(t, host)
	client := agent.NewClient(&tunnel, host.Credentials(), agent.Target{Address: address, Name: host.Name})
	defer client.Close()
	g.Eventually(client.Status, time.Minute).WithArguments(t.Context()).Should(HaveField("Version", "v9.9.9"))
}
