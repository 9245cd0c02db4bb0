package e2e

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

var (
	sweepStride = flag.Int("sweep-stride", 1, "sweep only every nth write")
	sweepLanes  = flag.Int("sweep-lanes", 2, "how many clusters sweep each operation at once")
)

// crashing is a cluster of three whose Reconciler can be cut off. Each operation checks its own outcome.
type crashing struct {
	cluster
	*succession
}

func newCrashing(t *testing.T, b backdrop) crashing {
	t.Helper()
	c := draft(t, b.watchFilter, lab.ClusterOptions{Replicas: 3})
	c.manifest.Etcd.Spec.Remediation.UnhealthyTimeoutSeconds = new(int32(3600))
	return crashing{c, c.reconcileInProcess(b)}
}

// newRestorable is whole, and has the snapshot old. The shared manager takes that, and then hands the cluster over.
func newRestorable(t *testing.T, b backdrop) crashing {
	t.Helper()
	c := backedUpCluster(t, lab.ClusterOptions{Replicas: 3})
	c.mark("old")
	c.takeSnapshot("old")
	update(c, c.EtcdName, func(etcd *etcdv1.EtcdadmCluster) { etcd.Labels[clusterv1.WatchLabel] = b.watchFilter })
	return crashing{c, c.reconcileInProcess(b)}
}

// An operation takes a whole cluster, or none, through one change.
type operation func(cluster)

func creation(c cluster) {
	machines := c.watchMachines()
	c.create(c.manifest.Objects()...)
	// The first client may come as soon as there are endpoints and a certificate.
	c.Eventually(c.status).Should(HaveField("CreationComplete", true))
	expectNoWriteLost := c.startLoad()
	c.awaitWhole()
	c.Expect(machines()).To(Equal(tally{Made: 3, Peak: 3}))
	expectNoWriteLost()
}

func rollout(c cluster) {
	expectNoWriteLost, old, machines := c.startLoad(), c.machineNames(), c.watchMachines()
	c.roll(plainHosts)
	c.awaitReplaced(old...)
	c.Expect(machines()).To(Equal(tally{Made: 3, Peak: 6}))
	expectNoWriteLost()
}

func repair(c cluster) {
	expectNoWriteLost, dead, machines := c.startLoad(), c.follower(), c.watchMachines()
	c.must(dead.PowerOff())
	c.awaitRepair(dead.Name())
	c.Expect(machines()).To(Equal(tally{Made: 1, Peak: 4}))
	expectNoWriteLost()
}

func deletion(c cluster) {
	machines := c.watchMachines()
	c.delete(c.manifest.Etcd, background)
	c.awaitNothingLeft()
	c.Expect(machines().Made).To(BeZero())
}

// run carries out an operation as a step, and returns its writes.
func (c crashing) run(name string, op operation, cuts schedule) (writes []string) {
	c.t.Helper()
	c.step(name, func(step cluster) {
		writes = c.during(cuts, func() { op(step) })
		for n, write := range writes {
			if cuts(n+1) && !cuts(n) {
				step.t.Logf("cut off at write %d of %d: %s", n+1, len(writes), write)
			}
		}
	})
	return writes
}

func TestCrashAfterEveryWrite(t *testing.T) {
	t.Parallel()
	c := newCrashing(t, startBackdrop(t))
	for _, step := range []struct {
		name string
		op   operation
		// some shows that the cuts reach every way out.
		some []string
	}{
		{"create", creation, []string{"POST", "PATCH", "PUT", "deliver the agent", "install etcd", "start etcd", "add a learner", "promote"}},
		{"roll", rollout, []string{"move the leader", "remove a member", "DELETE"}},
		{"repair", repair, []string{"remove a member", "add a learner"}},
		{"delete", deletion, []string{"DELETE", "PATCH"}},
	} {
		writes := c.run(step.name, step.op, everyWrite)
		t.Logf("%s was cut off %d times", step.name, len(writes))
		c.Expect(strings.Join(writes, "\n")).To(saying(step.some...), step.name)
	}
}

func TestCrashAfterEveryWriteOfARestore(t *testing.T) {
	t.Parallel()
	c := newRestorable(t, startBackdrop(t))
	writes := c.run("snapshot", snapshotRestore, everyWrite)
	t.Logf("the restore was cut off %d times", len(writes))
	c.Expect(strings.Join(writes, "\n")).To(saying("restore the data", "fence the host", "start etcd", "reset the host", "promote"))
}

func TestLongCrashSweepOfDisasters(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := newRestorable(t, startBackdrop(t))
	for _, step := range []struct {
		name string
		op   operation
	}{{"survivor", survivorRestore}, {"latest", latestRestore}} {
		writes := c.run(step.name, step.op, everyWrite)
		t.Logf("%s was cut off %d times", step.name, len(writes))
		c.Expect(strings.Join(writes, "\n")).To(saying("restore the data", "fence the host", "DELETE"), step.name)
	}
}

// A rollout, a repair and a restore leave a whole cluster, so one cluster serves all the runs of a lane. A lane ends with the
// first run that has fewer writes than it was to be cut off after.
func TestLongCrashSweep(t *testing.T) {
	prerequisite.Long(t)
	b := startBackdrop(t)
	for lane := range *sweepLanes {
		first, stride := 1+lane**sweepStride, *sweepLanes**sweepStride
		t.Run(fmt.Sprint("create and delete from ", first), func(t *testing.T) {
			t.Parallel()
			for n, cut := first, true; cut; n += stride {
				cut = false
				t.Run(fmt.Sprint("write ", n), func(t *testing.T) {
					c := newCrashing(t, b)
					created := c.run("create", creation, onlyWrite(n))
					deleted := c.run("delete", deletion, onlyWrite(n))
					cut = max(len(created), len(deleted)) >= n
				})
			}
		})
		t.Run(fmt.Sprint("restore from ", first), func(t *testing.T) {
			t.Parallel()
			c := newRestorable(t, b)
			for n := first; len(c.run(fmt.Sprint("write ", n), snapshotRestore, onlyWrite(n))) >= n; {
				n += stride
			}
		})
		for name, op := range map[string]operation{"roll": rollout, "repair": repair} {
			t.Run(fmt.Sprint(name, " from ", first), func(t *testing.T) {
				t.Parallel()
				c := newCrashing(t, b)
				creation(c.cluster)
				for n := first; len(c.run(fmt.Sprint("write ", n), op, onlyWrite(n))) >= n; {
					n += stride
				}
			})
		}
	}
}
