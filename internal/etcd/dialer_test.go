package etcd

import (
	"crypto/tls"
	"io"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestEveryConnectionToEtcdIsTheDialers(t *testing.T) {
	g, ctx, m := NewWithT(t), t.Context(), startEtcd(t, "3.6")
	var tunnel agenttest.Tunnel
	client := NewClient(&tunnel, "https://"+tunnel.Expose(m.address)+":2379", &tls.Config{RootCAs: agenttest.EtcdCA().Pool(), ServerName: m.address})
	defer client.Close()

	g.Expect(client.Probe(ctx)).To(HaveField("Answer", plan.Serving))
	g.Expect(client.Traffic(ctx)).To(BeEmpty())
	g.Expect(client.Snapshot(ctx, io.Discard)).To(Succeed())
	g.Expect(tunnel.Dials()).To(Equal(3))

	// The member is there, but this dialer has no way to it. That is no refusal.
	lost := NewClient(&tunnel, "https://"+m.address+":2379", client.tls)
	defer lost.Close()
	g.Expect(lost.Probe(ctx).Probe).To(And(HaveField("Answer", plan.Silent), HaveField("Detail", ContainSubstring("does not lead to"))))
}
