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
	sweepPeriod = flag.Int("sweep-period", 20, "how many writes lie between the cuts of one run; with 1000, each write has a run of its own")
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

// Run n is cut off after write n, and again after each further period, so every write is the last of one Reconciler that
// has worked for a while. A rollout, a repair and a restore leave a whole cluster, so one cluster serves all the runs of a lane.
func TestLongCrashSweep(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	b := startBackdrop(t)
	// The longest come first.
	for _, name := range []string{"roll", "create and delete", "restore", "repair"} {
		for lane := range *sweepLanes {
			t.Run(fmt.Sprint(name, " from ", 1+lane), func(t *testing.T) {
				t.Parallel()
				run := newSweep(t, b, name)
				for n := 1 + lane; n <= *sweepPeriod; n += *sweepLanes {
					if run(fmt.Sprint("write ", n), everyNthWrite(n, *sweepPeriod)) < n {
						break
					}
				}
			})
		}
	}
}

// newSweep returns what runs an operation once, and counts its writes.
func newSweep(t *testing.T, b backdrop, name string) func(run string, cuts schedule) int {
	switch name {
	case "create and delete":
		return func(run string, cuts schedule) (writes int) {
			t.Run(run, func(t *testing.T) {
				c := newCrashing(t, b)
				writes = max(len(c.run("create", creation, cuts)), len(c.run("delete", deletion, cuts)))
			})
			return writes
		}
	case "restore":
		c := newRestorable(t, b)
		return func(run string, cuts schedule) int { return len(c.run(run, snapshotRestore, cuts)) }
	}
	c, op := newCrashing(t, b), map[string]operation{"roll": rollout, "repair": repair}[name]
	creation(c.cluster)
	return func(run string, cuts schedule) int { return len(c.run(run, op, cuts)) }
}
