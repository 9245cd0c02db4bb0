package e2e

import (
	"net"
	"net/netip"
	"slices"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
)

// shortTimeout is in force only while a test waits for a repair, so that a slow machine causes no other.
const shortTimeout = 5 * time.Second

func (c cluster) shortenTimeout() {
	c.t.Helper()
	c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) {
		spec.Remediation.UnhealthyTimeoutSeconds = new(int32(shortTimeout.Seconds()))
	})
}

// lengthenTimeout sets one that no test outlasts.
func (c cluster) lengthenTimeout() {
	c.t.Helper()
	c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Remediation.UnhealthyTimeoutSeconds = new(int32(3600)) })
}

// awaitRepair lets the timeout run out for the dead, and waits until the cluster is whole without them.
func (c cluster) awaitRepair(dead ...string) []string {
	c.t.Helper()
	c.shortenTimeout()
	c.awaitGone(dead...)
	c.lengthenTimeout()
	return c.awaitWhole()
}

// awaitUnhealthy waits until a member's repair timer runs, and returns when it started.
func (c cluster) awaitUnhealthy(name string) time.Time {
	c.t.Helper()
	var since *metav1.Time
	c.Eventually(func() *metav1.Time { since = read[etcdv1.EtcdMember](c, name).Status.UnhealthySince; return since }).ShouldNot(BeNil())
	return since.Time
}

func (c cluster) leader() (h *host.Host) {
	c.t.Helper()
	c.Eventually(func() (err error) { h, err = c.Leader(c.ctx); return err }).Should(Succeed())
	return h
}

// follower has a Machine and a member, unlike a host that is still to join.
func (c cluster) follower() *host.Host {
	c.t.Helper()
	var members []string
	c.Eventually(func() (err error) { members, err = c.memberNames(); return err }).Should(Succeed())
	others := without(c.machineNames(), c.leader().Name())
	return c.host(others[slices.IndexFunc(others, func(name string) bool { return slices.Contains(members, name) })])
}

// forceAway deletes a Machine without giving any controller a say.
func (c cluster) forceAway(name string) {
	c.t.Helper()
	c.delete(&clusterv1.Machine{ObjectMeta: c.meta(name)})
	update(c, name, func(m *clusterv1.Machine) { m.Finalizers = nil })
}

// cutOffManager drops the traffic between the managers and one host, until the function that it returns is called.
func (c cluster) cutOffManager(h *host.Host) (heal func()) {
	c.t.Helper()
	partition, err := shared.Hosts.CutOffManager(h)
	c.must(err)
	return c.healer(partition)
}

// cutOffPeers is cutOffManager for the traffic between one host and the cluster's others.
func (c cluster) cutOffPeers(h *host.Host) (heal func()) {
	c.t.Helper()
	var others []*host.Host
	for _, name := range without(c.machineNames(), h.Name()) {
		others = append(others, c.host(name))
	}
	partition, err := shared.Hosts.Partition([]*host.Host{h}, others)
	c.must(err)
	return c.healer(partition)
}

func (c cluster) healer(partition *host.Partition) func() {
	heal := func() { c.must(partition.Heal()) }
	c.t.Cleanup(heal)
	return heal
}

// occupyPeerPort keeps etcd from starting on a process host that is still off.
func (c cluster) occupyPeerPort(h *host.Host) {
	c.t.Helper()
	listener, err := net.Listen("tcp", netip.AddrPortFrom(h.Address(), agent.PeerPort).String())
	c.must(err)
	c.t.Cleanup(func() { _ = listener.Close() })
}
