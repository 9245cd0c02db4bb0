package e2e

import (
	"regexp"
	"testing"

	. "github.com/onsi/gomega"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

func TestPluginStopsWaitingForABlockedRestore(t *testing.T) {
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{Replicas: 3})
	names := c.machineNames()
	off := names[1:]
	for _, name := range off {
		c.must(c.host(name).PowerOff())
	}
	c.await(etcdv1.BlockedCondition, isTrue("Answering: "+names[0]+". "))

	// The cluster is blocked from before the restore, and for another reason.
	ended := c.piped(c.plugin("restore", c.EtcdName, "--survivor", "--yes", "--fencing-seconds=0", "--timeout=1m"))
	c.Expect(ended).To(And(HaveField("Code", 3), HaveField("Stderr",
		saying("the restore is blocked (Fencing)", "Nothing starts until "+c.EtcdName, "its agent does not answer"))))

	name := regexp.MustCompile(`The EtcdRestore (\S+) stays`).FindStringSubmatch(ended.Stderr)[1]
	c.powerOn(off...)
	c.awaitRestore(name)
	c.Expect(c.awaitWhole()).To(Equal(names))
}
