package e2e

import (
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

func TestAnIdleClusterWithALongLogGrows(t *testing.T) {
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{})
	etcd := c.etcdClient()
	// etcd keeps 5,000 entries for a joiner, and beyond that sends it the database.
	var writers errgroup.Group
	writers.SetLimit(64)
	for range 5500 {
		writers.Go(func() error { return c.put(etcd, "key") })
	}
	c.must(writers.Wait())
	c.must(c.Scale(c.ctx, 3))
	c.awaitWhole()
}
