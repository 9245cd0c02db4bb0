package e2e

import (
	"context"
	"maps"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

// tenure is when one cluster is known to have served linearizable reads.
type tenure struct {
	// firstAnswer is when its first read ended, and lastQuestion when its last began.
	firstAnswer, lastQuestion time.Time
}

// watchClusters keeps reading from each of the endpoints that are published now, as an API server would. The function
// that it returns waits for a second cluster, and checks that the first served no read that began after the second's first.
func (c cluster) watchClusters() (expectOneAtATime func()) {
	c.t.Helper()
	endpoints, err := c.Endpoints(c.ctx)
	c.must(err)
	var mu sync.Mutex
	tenures := map[uint64]tenure{}
	ctx, cancel := context.WithCancel(c.ctx)
	var readers sync.WaitGroup
	for _, url := range endpoints {
		etcd := c.etcdClient(url)
		readers.Go(func() {
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				asked := time.Now()
				reply, err := etcd.Get(ctx, markPrefix)
				if err != nil {
					return
				}
				mu.Lock()
				defer mu.Unlock()
				t, known := tenures[reply.Header.ClusterId]
				if !known {
					t.firstAnswer = time.Now()
				}
				if asked.After(t.lastQuestion) {
					t.lastQuestion = asked
				}
				tenures[reply.Header.ClusterId] = t
			}, 50*time.Millisecond)
		})
	}
	stop := func() { cancel(); readers.Wait() }
	c.t.Cleanup(stop)
	seen := func() map[uint64]tenure {
		mu.Lock()
		defer mu.Unlock()
		return maps.Clone(tenures)
	}
	old := c.readMarks().Header.ClusterId
	c.Eventually(seen).Should(HaveKey(old))

	return func() {
		c.t.Helper()
		restored := c.readMarks().Header.ClusterId
		c.Expect(restored).NotTo(Equal(old))
		c.Eventually(seen).Should(HaveKey(restored))
		stop()
		c.Expect(tenures).To(HaveLen(2))
		c.Expect(tenures[old].lastQuestion).To(BeTemporally("<", tenures[restored].firstAnswer), "the old cluster's last read")
	}
}

func (c cluster) setDeletion(machine string, deletion labv1.Deletion) {
	c.t.Helper()
	update(c, machine, func(m *labv1.LabMachine) { m.Spec.Deletion = deletion })
}

// restoreBehindAPartition takes each way to fence a silent host in turn, while the old cluster has its quorum.
func restoreBehindAPartition(c cluster) {
	prerequisite.Require(c.t, lab.PartitionsAvailable())
	names := c.machineNames()
	near, deleted, stuck := c.host(names[0]), c.host(names[1]), c.host(names[2])
	far := c.etcdClient(read[etcdv1.EtcdMember](c, stuck.Name()).Status.ClientURL)
	expectOneAtATime := c.watchClusters()
	c.cutOffManager(deleted)
	heal := c.cutOffManager(stuck)
	c.setDeletion(deleted.Name(), labv1.DeletionHangs)
	c.setDeletion(stuck.Name(), labv1.DeletionHangs)
	expectHeld := func() {
		c.t.Helper()
		c.Consistently(near.Processes, 3*time.Second).WithArguments("etcd").Should(BeEmpty())
	}

	name := c.askForRestore(fromSnapshot("old")).Name
	c.awaitRestoreSaying(name, "Nothing starts until", "its agent does not answer")
	expectHeld()
	c.Eventually(c.put).WithArguments(far, markPrefix+"meanwhile").Should(Succeed())
	c.Expect(c.Machines(c.ctx)).To(HaveEach(HaveField("DeletionTimestamp", BeNil())))

	update(c, name, func(r *etcdv1.EtcdRestore) { r.Spec.Fencing.TimeoutSeconds = new(int32(1)) })
	c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonFencing, near.Name()+" can still connect to its etcd"))
	c.Expect(c.Machines(c.ctx)).To(HaveEach(HaveField("DeletionTimestamp", BeNil())))
	healPeers := c.cutOffPeers(near)
	c.Eventually(func() ([]clusterv1.Machine, error) { return c.Machines(c.ctx) }).Should(
		ContainElements(HaveField("DeletionTimestamp", Not(BeNil())), HaveField("DeletionTimestamp", Not(BeNil()))))
	c.awaitRestoreSaying(name, "Nothing starts until the host of")
	c.Eventually(func() *labv1.LabMachine { return read[labv1.LabMachine](c, deleted.Name()) }).ShouldNot(HaveField("DeletionTimestamp", BeNil()))
	c.forceAway(deleted.Name())
	c.awaitRestoreSaying(name, "the host of "+stuck.Name())
	c.Eventually(c.put).WithArguments(far, markPrefix+"meanwhile").Should(Succeed())

	c.must(stuck.PowerOff())
	update(c, name, func(r *etcdv1.EtcdRestore) { r.Spec.Fencing.PoweredOff = []string{stuck.Name()} })
	c.awaitRestoreSaying(name, "the InfraMachine of "+deleted.Name())
	expectHeld()

	healPeers()
	c.setDeletion(deleted.Name(), "")
	c.awaitRestore(name)
	c.Expect(c.marks()).To(ConsistOf("old"))

	// The host that was declared to be off comes back, while its deletion still hangs.
	c.must(stuck.PowerOn())
	c.Eventually(stuck.Processes).WithArguments("etcd").Should(HaveLen(1))
	heal()
	c.Eventually(stuck.Processes).WithArguments("etcd").Should(BeEmpty())
	c.setDeletion(stuck.Name(), "")
	c.Expect(c.awaitReplaced(stuck.Name())).To(ContainElement(near.Name()))
	c.Expect(deleted.PowerOn()).To(MatchError(saying("destroyed")))
	expectOneAtATime()
}

// On hosts with systemd, a fence must also outlast a reboot.
func TestLongTheMostAdvancedSurvivorIsChosen(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	prerequisite.Require(t, lab.ContainersAvailable())
	c := threeMembers(t, containerHosts)
	names := c.machineNames()
	behind, ahead, lost := c.host(names[0]), c.host(names[1]), c.host(names[2])
	heal := c.cutOffPeers(behind)
	c.Eventually(c.put).WithArguments(c.etcdClient(read[etcdv1.EtcdMember](c, ahead.Name()).Status.ClientURL), markPrefix+"ahead").Should(Succeed())
	c.destroy(lost.Name())
	c.await(clusterv1.AvailableCondition, isFalse("no quorum"))

	name := c.askForRestore(fromSurvivor).Name
	c.awaitRestoreSaying(name, "Nothing starts until "+lost.Name())
	heal()
	for _, h := range []string{behind.Name(), ahead.Name()} {
		c.must(c.host(h).Reboot())
		c.Eventually(c.host(h).Processes).WithArguments("etcd-agent").Should(HaveLen(1))
	}
	c.Consistently(func() int { return len(behind.Processes("etcd")) + len(ahead.Processes("etcd")) }).Should(BeZero())

	update(c, name, func(r *etcdv1.EtcdRestore) { r.Spec.Fencing.PoweredOff = []string{lost.Name()} })
	c.Expect(c.awaitRestore(name).Status.Source).To(Equal(ahead.Name()))
	c.Expect(c.awaitReplaced(lost.Name())).To(ContainElements(behind.Name(), ahead.Name()))
	c.Expect(c.marks()).To(ConsistOf("ahead"))
}
