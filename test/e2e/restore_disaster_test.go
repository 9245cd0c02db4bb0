package e2e

import (
	"regexp"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func TestOneEtcdRestoreEndsADisaster(t *testing.T) {
	t.Parallel()
	c := draft(t, "disaster", lab.ClusterOptions{Etcd: release.V36})
	c.manifest.Etcd.Spec.Backup = &etcdv1.Backup{Storage: c.newBucket()}
	c.manifest.Etcd.Spec.Rollout.Strategy = etcdv1.InPlaceStrategy
	manager := c.startManager()
	c.create(c.manifest.Objects()...)
	c.awaitWhole()
	c.mark("before")
	var saved string

	c.step("the snapshot from before an upgrade brings its version back", func(c cluster) {
		c.upgradeInPlace(release.V37)
		c.mark("upgraded")
		c.must(c.SetVersion(c.ctx, release.V36))
		guards := c.names(&etcdv1.EtcdSnapshotList{}, client.MatchingLabels{etcdv1.SnapshotPurposeLabel: etcdv1.PreUpgradePurpose})
		c.Expect(guards).To(HaveLen(1))
		done := c.awaitRestore(c.askForRestore(fromSnapshot(guards[0])).Name)
		c.awaitWhole()
		c.Expect(c.status().Version).To(Equal(c.release(release.V36).Version))
		c.Expect(c.marks()).To(ConsistOf("before"))
		saved = c.savedBy(done)
	})
	c.step("with the hosts, the Machines and the record gone, the data that it replaced comes back", func(c cluster) {
		c.must(c.SetVersion(c.ctx, release.V37))
		lost := c.awaitWhole()
		manager.Kill()
		c.destroy(lost...)
		for _, name := range lost {
			c.forceAway(name)
		}
		c.loseRecord()
		c.startManager()
		c.await(etcdv1.BlockedCondition, isTrue("create an EtcdRestore"))

		c.awaitRestore(c.askForRestoreWithin(1, fromSnapshot(saved)).Name)
		c.awaitReplaced(lost...)
		c.Expect(c.marks()).To(ConsistOf("before", "upgraded"))
	})
}

// savedBy returns the snapshot that a restore names for undoing it.
func (c cluster) savedBy(done *etcdv1.EtcdRestore) string {
	c.t.Helper()
	message := conditions.GetMessage(done, etcdv1.CompleteCondition)
	told := regexp.MustCompile(`replaced is in the snapshot (\S+)\.`).FindStringSubmatch(message)
	c.Expect(told).To(HaveLen(2), message)
	return told[1]
}

// holdEtcdutl has every restore on the host wait until /run/go exists.
const holdEtcdutl = `cd /opt/bin && mv etcdutl etcdutl.real && cat >etcdutl <<'END' && chmod +x etcdutl
#!/bin/sh
case "$*" in *--data-dir*) until [ -e /run/go ]; do sleep 0.1; done ;; esac
exec /opt/bin/etcdutl.real "$@"
END`

func TestAWriteDuringASlowRestoreCanBeBroughtBack(t *testing.T) {
	t.Parallel()
	prerequisite.Require(t, lab.ContainersAvailable())
	c := draft(t, sharedManager, lab.ClusterOptions{Replicas: 1, Host: containerHosts})
	c.manifest.Etcd.Spec.Backup = &etcdv1.Backup{Storage: c.newBucket()}
	c.create(c.manifest.Objects()...)
	seed := c.host(c.awaitWhole()[0])
	c.mark("before")
	c.takeSnapshot("first")
	c.runOn(seed, "sh", "-ec", holdEtcdutl)

	request := c.askForRestore(fromSnapshot("first"))
	savings := func() []string {
		return c.names(&etcdv1.EtcdSnapshotList{}, client.MatchingLabels{etcdv1.SnapshotPurposeLabel: etcdv1.PreRestorePurpose})
	}
	c.Eventually(savings).Should(HaveLen(1))
	c.awaitSnapshot(savings()[0])
	c.mark("meanwhile")
	c.Consistently(savings).WithTimeout(6 * time.Second).Should(HaveLen(1))
	c.runOn(seed, "touch", "/run/go")
	saved := c.savedBy(c.awaitRestore(request.Name))
	c.Expect(c.marks()).To(ConsistOf("before"))

	c.awaitRestore(c.askForRestore(fromSnapshot(saved)).Name)
	c.Expect(c.marks()).To(ConsistOf("before", "meanwhile"))
}
