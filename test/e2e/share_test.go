package e2e

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/share"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

// startElected runs a manager that takes a lease, for the cluster's namespace alone.
func (c cluster) startElected(flags ...string) *lab.Manager {
	c.t.Helper()
	manager, err := shared.StartManager(c.bounded(), append(flags, "--leader-elect", "--namespace="+c.Namespace)...)
	c.must(err)
	c.t.Cleanup(manager.Kill)
	c.Eventually(c.scrape).WithArguments(manager).Should(MatchRegexp(`leader_election_master_status\{.*\} 1`))
	return manager
}

func (c cluster) scrape(manager *lab.Manager) string {
	return c.fetch(http.MethodGet, manager.MetricsURL, "").body
}

func (c cluster) expectIdle(manager *lab.Manager) {
	c.t.Helper()
	c.Expect(os.ReadFile(manager.Log())).NotTo(ContainSubstring(" action="))
	c.Expect(c.scrape(manager)).NotTo(ContainSubstring("capi_etcd_cluster_info{"))
}

func (c cluster) awaitOtherManager(earlier string) string {
	c.t.Helper()
	c.Eventually(c.status).Should(HaveField("Manager", Not(BeElementOf("", earlier))))
	return c.status().Manager
}

func TestAClusterHasOneManagerWhateverTheFiltersMatch(t *testing.T) {
	t.Parallel()
	c := draft(t, "blue", lab.ClusterOptions{})
	blue := c.startElected("--watch-filter=blue")
	c.create(c.manifest.Objects()...)
	claim := c.awaitOtherManager("")

	own := share.Shard{Count: 2}
	if !own.Has(c.Key(c.EtcdName)) {
		own.Index = 1
	}
	otherShard, ownShard := c.startElected(fmt.Sprintf("--shard=%d/2", 1-own.Index)), c.startElected("--shard="+own.String())
	first := c.awaitWhole()

	c.step("a second manager that matches leaves it alone", func(c cluster) {
		c.roll(plainHosts)
		first = c.awaitReplaced(first...)
		c.Expect(c.status().Manager).To(Equal(claim))
		c.expectIdle(ownShard)
	})

	c.step("it takes over when the label changes", func(c cluster) {
		update(c, c.EtcdName, func(etcd *etcdv1.EtcdadmCluster) { etcd.Labels[clusterv1.WatchLabel] = "green" })
		claim = c.awaitOtherManager(claim)
		c.roll(plainHosts)
		first = c.awaitReplaced(first...)
		c.Expect(c.scrape(ownShard)).To(ContainSubstring("capi_etcd_cluster_info{"))
		c.Expect(c.scrape(blue)).NotTo(ContainSubstring("capi_etcd_cluster_info{"))
	})

	c.step("the first takes it back only once the other's lease has lapsed", func(c cluster) {
		update(c, c.EtcdName, func(etcd *etcdv1.EtcdadmCluster) { etcd.Labels[clusterv1.WatchLabel] = "blue" })
		// This outlasts a lease.
		c.Consistently(c.status, 2*aWhile).Should(HaveField("Manager", claim))
		ownShard.Kill()
		c.awaitOtherManager(claim)
		c.roll(plainHosts)
		c.awaitReplaced(first...)
		c.expectIdle(otherShard)
	})
}
