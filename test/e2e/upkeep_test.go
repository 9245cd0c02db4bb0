package e2e

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

const smallQuota = 16 << 20

func TestUpkeep(t *testing.T) {
	t.Parallel()
	const key, value, garbage = "precious", "the value that was written", "what a bad disk made of it"
	c := draft(t, sharedManager, lab.ClusterOptions{Replicas: 3})
	c.manifest.Etcd.Spec.EtcdadmConfigSpec.ExtraArgs = map[string]string{"quota-backend-bytes": fmt.Sprint(smallQuota)}
	c.create(c.manifest.Objects()...)
	names := c.awaitWhole()
	etcd := c.etcdClient()
	_, err := etcd.Put(c.bounded(), key, value)
	c.must(err)

	c.step("a full cluster takes writes again once keys are deleted and compacted", func(c cluster) {
		c.fill(etcd)
		c.shortenTimeout() // an alarm replaces no member, however long it lasts
		c.await(clusterv1.AvailableCondition, isFalse("NOSPACE"))
		deleted, err := etcd.Delete(c.bounded(), "bulk/", clientv3.WithPrefix())
		c.must(err)
		// The history is not ours to compact.
		c.Consistently(c.condition(clusterv1.AvailableCondition)).Should(isFalse("NOSPACE"))
		c.Expect(etcd.Get(c.bounded(), "bulk/0", clientv3.WithRev(deleted.Header.Revision-1))).To(HaveField("Kvs", HaveLen(1)))

		c.lengthenTimeout()
		_, err = etcd.Compact(c.bounded(), deleted.Header.Revision)
		c.must(err)
		c.Eventually(func() error { return c.put(etcd, "again") }).Should(Succeed())
		c.Expect(c.awaitWhole()).To(Equal(names))
	})

	c.step("or once the quota is raised, on the same Machines", func(c cluster) {
		c.fill(etcd)
		c.setArgs(map[string]string{"quota-backend-bytes": fmt.Sprint(64 << 20)})
		c.Eventually(func() error { return c.put(etcd, "again") }).Should(Succeed())
		c.Expect(c.awaitWhole()).To(Equal(names))
	})

	c.step("an alarm that has outlived its member, or names none, is cleared", func(c cluster) {
		for member, kind := range map[uint64]etcdserverpb.AlarmType{0xdead: etcdserverpb.AlarmType_NOSPACE, 0: etcdserverpb.AlarmType_CORRUPT} {
			c.raise(etcd, member, kind)
		}
		c.Eventually(func() (*clientv3.AlarmResponse, error) { return etcd.AlarmList(c.bounded()) }).Should(HaveField("Alarms", BeEmpty()))
		c.Expect(c.awaitWhole()).To(Equal(names))
	})

	c.step("an alarm is not cleared while the member that raised it stays", func(c cluster) {
		members, err := c.Members(c.ctx)
		c.must(err)
		c.raise(etcd, members[0].ID, etcdserverpb.AlarmType_CORRUPT)
		c.shortenTimeout()
		c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonAlarm, "CORRUPT", names[0]))
		c.expectUntouched(names)
		c.lengthenTimeout()
		c.Expect(c.put(etcd, "refused")).To(MatchError(rpctypes.ErrCorrupt))
	})

	c.step("but once the majority has shown it to be corrupt, and it is gone", func(c cluster) {
		c.Eventually(func() error { return c.host(names[0]).Corrupt(value, garbage) }).Should(Succeed())
		names = c.awaitReplaced(names[0])
		c.expectEverywhere(key, value)
	})

	c.step("a rollout copies no corrupt leader", func(c cluster) {
		leader, err := c.Leader(c.ctx)
		c.must(err)
		c.Eventually(func() error { return leader.Corrupt(value, garbage) }).Should(Succeed())
		c.roll(plainHosts)
		c.awaitReplaced(names...)
		c.expectEverywhere(key, value)
	})
}

// fill goes on after an alarm that a defragmentation alone could end.
func (c cluster) fill(etcd *clientv3.Client) {
	c.t.Helper()
	written := 0
	c.Eventually(func(g Gomega) {
		var err error
		for ; err == nil; written++ {
			_, err = etcd.Put(c.bounded(), fmt.Sprint("bulk/", written), strings.Repeat("x", 32<<10))
		}
		g.Expect(err).To(MatchError(rpctypes.ErrNoSpace))
		// This comes before the sizes: just after the last write, etcd still counts the pages that it replaced as in use.
		g.Expect(c.condition(etcdv1.BlockedCondition)()).To(hasReason(plan.ReasonAlarm, "NOSPACE", "raise quota-backend-bytes"))
		for _, endpoint := range etcd.Endpoints() {
			g.Expect(etcd.Status(c.bounded(), endpoint)).To(HaveField("DbSizeInUse", BeNumerically(">", smallQuota/10*9-smallQuota/50)))
		}
	}).Should(Succeed())
}

func (c cluster) raise(etcd *clientv3.Client, member uint64, kind etcdserverpb.AlarmType) {
	c.t.Helper()
	alarm := &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: member, Alarm: kind}
	c.Expect(etcdserverpb.NewMaintenanceClient(etcd.ActiveConnection()).Alarm(c.bounded(), alarm)).Error().NotTo(HaveOccurred())
}

func (c cluster) expectEverywhere(key, value string) {
	c.t.Helper()
	for endpoint := range strings.SplitSeq(c.status().Endpoints, ",") {
		c.Expect(c.etcdClient(endpoint).Get(c.bounded(), key)).To(HaveField("Kvs", ConsistOf(HaveField("Value", []byte(value)))), endpoint)
	}
}
