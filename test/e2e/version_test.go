package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

const versionField = "spec.etcdadmConfigSpec.cloudInitConfig.version"

func TestLongUpgradesThroughEveryMinorVersionUnderLoad(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	for _, replicas := range []int32{3, 1} {
		t.Run(fmt.Sprint("replicas ", replicas), func(t *testing.T) {
			t.Parallel()
			c := runningCluster(t, lab.ClusterOptions{Replicas: replicas, Etcd: release.V35})
			expectNoWriteLost, machines := c.startFullLoad(), c.watchMachines()
			c.step("skipping 3.6 is refused", func(c cluster) {
				c.expectRefusedUpgrade(release.V37, "skips a minor version", "Finish a rollout to 3.6")
			})
			c.step("to 3.6", func(c cluster) { c.upgrade(release.V36) })
			c.step("to 3.7", func(c cluster) { c.upgrade(release.V37) })
			c.step("going down is refused", func(c cluster) { c.expectRefusedUpgrade(release.V36, "cannot join", "Use a release of 3.7") })
			c.Expect(machines()).To(Equal(tally{Made: 2 * int(replicas), Peak: 2 * int(replicas)}))
			expectNoWriteLost()
		})
	}
}

func TestAnOldPatchReleaseMustBeUpdatedBeforeAnUpgrade(t *testing.T) {
	t.Parallel()
	c := draft(t, sharedManager, lab.ClusterOptions{})
	// The spec names a release that is new enough, so only the running version can be the reason.
	config := c.relabelled(release.V35, "3.5.31")
	config.Version = c.release(release.V35).Version
	c.manifest.Etcd.Spec.EtcdadmConfigSpec.CloudInitConfig = config
	c.create(c.manifest.Objects()...)
	names := c.awaitWhole()
	c.Expect(c.status().Version).To(Equal("3.5.31"))

	c.expectRefusedUpgrade(release.V36, "3.5.31", "Finish a rollout to 3.5.32")
	c.expectUntouched(names)
}

func TestAirGappedImages(t *testing.T) {
	t.Parallel()
	c := draft(t, sharedManager, lab.ClusterOptions{Host: labv1.LabMachineSpec{Image: labv1.Image{CachedEtcd: "3.6"}}})
	etcd := c.release(release.V36)
	var downloads atomic.Int32
	path := "/" + c.Namespace + "/etcd.tar.gz"
	shared.Releases.Handle(path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		downloads.Add(1)
		http.ServeFile(w, r, etcd.Archive)
	}))
	config := &c.manifest.Etcd.Spec.EtcdadmConfigSpec.CloudInitConfig
	config.EtcdReleaseURL, config.InstallDir = shared.ReleaseURL("")+path, "/usr/bin"

	c.step("one with the version downloads nothing", func(c cluster) {
		c.create(c.manifest.Objects()...)
		c.awaitWhole()
		c.Expect(downloads.Load()).To(BeZero())
	})
	c.step("one with another version uses the URL, and status shows what runs", func(c cluster) {
		old := c.machineNames()
		c.setNextHosts(labv1.LabMachineSpec{Image: labv1.Image{InstalledEtcd: "3.5"}})
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.EtcdadmConfigSpec.CloudInitConfig.Version = "3.6.1" })
		c.awaitReplaced(old...)
		c.Expect(downloads.Load()).To(BeNumerically(">", 0))
		c.Expect(c.status().Version).To(Equal(etcd.Version))
	})
}

func (c cluster) upgrade(minor release.Minor) {
	c.t.Helper()
	old, version := c.machineNames(), c.release(minor).Version
	c.must(c.SetVersion(c.ctx, minor))
	c.awaitReplaced(old...)
	c.Expect(c.status().Version).To(Equal(version))
	c.Expect(c.EtcdMembers(c.ctx)).To(HaveEach(HaveField("Status.Version", version)))
}

func (c cluster) expectRefusedUpgrade(minor release.Minor, words ...string) {
	c.t.Helper()
	names := c.machineNames()
	c.must(c.SetVersion(c.ctx, minor))
	c.await(etcdv1.SpecValidCondition, And(isFalse(versionField), hasReason(plan.ReasonUnsafeUpgrade, words...)))
	c.await(etcdv1.BlockedCondition, isTrue(words...))
	c.Expect(c.machineNames()).To(Equal(names))
}
