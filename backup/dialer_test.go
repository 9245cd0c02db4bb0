package backup

import (
	"net/url"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

func TestASnapshotGoesThroughItsClustersDialer(t *testing.T) {
	t.Parallel()
	s, member := newSite(t, keep(1), "a"), &etcdv1.EtcdMember{}
	s.must(s.Client.Get(s.ctx, client.ObjectKey{Namespace: prod.Namespace, Name: "a"}, member))
	address := agenttest.Must(url.Parse(member.Status.ClientURL)).Hostname()
	var tunnel agenttest.Tunnel
	member.Status.ClientURL = "https://" + tunnel.Expose(address) + ":2379"
	s.must(s.Client.Update(s.ctx, member))
	agenttest.Must(s.ClientTLS(s.ctx, nil)).ServerName = address
	s.Expect(s.run(manual("direct"))).To(in(etcdv1.FailedPhase, "connection refused"))

	s.Dialers = func(namespace, name string) transport.Dialer {
		s.Expect(client.ObjectKey{Namespace: namespace, Name: name}).To(Equal(prod))
		return &tunnel
	}
	s.Expect(s.run(manual("tunnelled"))).To(completed("Stored"))
	s.Expect(tunnel.Dials()).To(Equal(2), "one to ask where the member stands, and one to copy")
}
