package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

// recordedCluster is whole, has a window that grows, and repairs nothing by itself.
func recordedCluster(c cluster, intervalSeconds int32) cluster {
	c.t.Helper()
	spec := &c.manifest.Etcd.Spec
	spec.Backup = &etcdv1.Backup{Storage: c.newBucket(), Encryption: c.newKey("age"), Continuous: &etcdv1.Continuous{IntervalSeconds: &intervalSeconds}}
	spec.Remediation.UnhealthyTimeoutSeconds = new(int32(3600))
	c.create(c.manifest.Objects()...)
	c.awaitWhole()
	c.awaitWindows(1)
	return c
}

// awaitWindows waits until there are that many, and the last one grows.
func (c cluster) awaitWindows(n int) (windows []etcdv1.RestorableWindow) {
	c.t.Helper()
	c.Eventually(func() []etcdv1.RestorableWindow { windows = c.status().Restorable; return windows }).Should(And(HaveLen(n), ContainElement(HaveField("To", BeNil()))))
	c.await(etcdv1.ContinuousBackupHealthyCondition, isTrue())
	return windows
}

// nextSecond returns a whole second that lies after all that has happened, once it has passed.
func nextSecond() time.Time {
	at := time.Now().Add(time.Second + time.Second/2).Truncate(time.Second)
	time.Sleep(time.Until(at))
	return at
}

// segments are the files of those that hold changes, oldest first.
func (c cluster) segments() (paths []string) {
	storage := c.etcd().Spec.Backup.Storage
	for _, key := range c.storedKeys(storage) {
		if parts := strings.Split(key, "_"); strings.HasSuffix(key, ".seg") && parts[len(parts)-4] != parts[len(parts)-3] {
			paths = append(paths, c.s3().Path("s3://"+storage.S3.Bucket+"/"+key))
		}
	}
	return paths
}

// markedSegment makes a change, and returns its segment once a later change is stored too.
func (c cluster) markedSegment() (path string) {
	for i := range 2 {
		before := len(c.segments())
		c.mark(fmt.Sprint("segment-", before))
		if c.Eventually(c.segments).ShouldNot(HaveLen(before)); i == 0 {
			path = c.segments()[before]
		}
	}
	return path
}

func (c cluster) drillPasses(words ...string) {
	c.t.Helper()
	c.Expect(c.succeeds(c.plugin("drill", c.EtcdName))).To(saying(words...))
	c.await(etcdv1.DrillPassedCondition, isTrue(words...))
}

func (c cluster) drillFails(words ...string) {
	c.t.Helper()
	c.fails(c.plugin("drill", c.EtcdName), 3, words...)
	c.await(etcdv1.DrillPassedCondition, isFalse(words...))
}

const sameHash = "etcd's hash of it is the cluster's"

func TestADrillFindsWhatARestoreWouldMeet(t *testing.T) {
	t.Parallel()
	c := recordedCluster(draft(t, sharedManager, lab.ClusterOptions{Replicas: 1}), 1)
	processes, name := c.processes("etcd"), func(path string) string { return path[strings.LastIndex(path, "/")+1:] }

	c.step("a schedule begins with a drill", func(c cluster) {
		c.markedSegment()
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Backup.Drill = &etcdv1.Drill{Schedule: "0 0 29 2 *"} })
		c.await(etcdv1.DrillPassedCondition, isTrue("segments", sameHash))
		c.Expect(c.status().LastDrill).To(And(HaveField("Revision", c.revision()), HaveField("Milliseconds", BeNumerically(">", 0))))
	})
	c.step("one flipped bit", func(c cluster) {
		segment := c.markedSegment()
		c.whileEdited(segment, func(b []byte) []byte { b[len(b)-1] ^= 1; return b }, func() {
			c.drillFails(name(segment), "SHA-256")
			c.Expect(c.awaitWindows(2)[0].Message).To(saying(name(segment)))
			c.drillPasses(sameHash)
		})
	})
	c.step("a missing segment", func(c cluster) {
		// The mended segment has made the two windows one again.
		c.takeSnapshot("again")
		c.awaitWindows(1)
		c.must(os.Remove(c.markedSegment()))
		c.drillFails("is missing")
		closed := c.awaitWindows(2)[0]
		c.expectRefusal(etcdv1.RestoreSource{Type: etcdv1.PointInTimeSource, Revision: closed.ToRevision + 1}, "is in no window", "is missing", "The one after it is")
		c.fails(c.plugin("restore", c.EtcdName, "--yes", fmt.Sprint("--to-revision=", closed.ToRevision+1)), 1, "is in no window", "nothing was changed")
	})
	c.step("a lost key", func(c cluster) {
		other := read[corev1.Secret](c, c.newKey("other").IdentitySecretName)
		update(c, "age", func(s *corev1.Secret) { s.Data = other.Data })
		c.drillFails("no key in encryption.identitySecretName")
		c.awaitWindows(1)
		c.markedSegment()
		c.drillPasses("segments", sameHash)
	})
	c.step("a snapshot alone is checked against the hash that was stored with it", func(c cluster) {
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Backup.Continuous = nil })
		c.Eventually(func() []etcdv1.RestorableWindow { return c.status().Restorable }).Should(HaveEach(HaveField("To", Not(BeNil()))))
		c.mark("alone")
		alone := c.takeSnapshot("alone")
		c.drillPasses("the snapshot alone in", sameHash)
		c.whileEdited(c.s3().Path(alone.Status.Location), func(b []byte) []byte { b[len(b)/2] ^= 1; return b }, func() { c.drillFails("is damaged") })
	})
	c.Expect(c.processes("etcd")).To(Equal(processes))
	c.Eventually(c.host(c.machineNames()[0]).WalkFiles).WithArguments(func(path string, _ []byte) error {
		if strings.HasPrefix(path, agent.DataDir+"/drill") {
			return fmt.Errorf("%s is left", path)
		}
		return nil
	}).Should(Succeed())
}

// timedWrites writes until the result is called, which returns when each mark was acknowledged.
func (c cluster) timedWrites() func() map[string]time.Time {
	etcd, acknowledged := c.etcdClient(), map[string]time.Time{}
	ctx, stop := context.WithCancel(c.ctx)
	var writing sync.WaitGroup
	writing.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			if name := fmt.Sprint("timed-", i); c.put(etcd, markPrefix+name) == nil {
				acknowledged[name] = time.Now()
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
	return func() map[string]time.Time {
		stop()
		writing.Wait()
		return acknowledged
	}
}

func TestLongAContinuousBackupOutlastsItsCluster(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	const interval = 3
	c := draft(t, "continuous", lab.ClusterOptions{Replicas: 3})
	manager := c.startManager()
	c = recordedCluster(c, interval)
	c.mark("early")
	early := nextSecond()
	c.Eventually(c.segments).ShouldNot(BeEmpty(), "what a killed manager had not stored is dated by the next")

	c.step("a rollout and a manager that is killed leave no gap", func(c cluster) {
		first, old, expectNoWriteLost := c.status().Restorable, c.machineNames(), c.startLoad()
		c.roll(plainHosts)
		c.Eventually(c.machineNames).Should(ContainElement(Not(BeElementOf(old))))
		manager.Kill()
		c.startManager()
		c.awaitReplaced(old...)
		expectNoWriteLost()
		c.drillPasses("segments", sameHash)
		c.Expect(c.status().Restorable).To(Equal(first))
	})
	c.step("every host is powered off under load", func(c cluster) {
		before, lost, finish := len(c.marks()), c.machineNames(), c.timedWrites()
		c.Eventually(func() int { return len(c.marks()) }).Should(BeNumerically(">", before+1000))
		var cut sync.WaitGroup
		for _, name := range lost {
			h := c.host(name)
			cut.Go(func() { c.Expect(h.PowerOff()).To(Succeed()) })
		}
		off := time.Now()
		cut.Wait()
		acknowledged := finish()
		c.awaitRestore(c.askForRestoreWithin(1, fromLatest).Name)
		c.awaitReplaced(lost...)
		all, oldest := len(acknowledged), off
		for _, name := range c.marks() {
			delete(acknowledged, name)
		}
		for _, at := range acknowledged {
			oldest = slices.MinFunc([]time.Time{oldest, at}, time.Time.Compare)
		}
		c.t.Logf("%d of %d acknowledged writes were lost, the oldest %s before the power went.", len(acknowledged), all, off.Sub(oldest))
		c.Expect(off.Sub(oldest)).To(BeNumerically("<=", (interval+2)*time.Second))
		c.Expect(c.awaitWindows(2)[0].Message).To(saying("restored"))
	})
	c.step("a new cluster starts from a moment of the earlier timeline", func(c cluster) {
		heir := draft(c.t, sharedManager, lab.ClusterOptions{Replicas: 1})
		backup := c.etcd().Spec.Backup
		c.must(shared.CreateS3Secret(c.ctx, heir.Namespace, backup.Storage))
		heir.create(&corev1.Secret{ObjectMeta: heir.meta("age"), Data: read[corev1.Secret](c, "age").Data})
		heir.manifest.Etcd.Spec.InitialSnapshot = &etcdv1.InitialSnapshot{
			Namespace: c.Namespace, EtcdClusterName: c.EtcdName, Storage: &backup.Storage, Encryption: backup.Encryption, Time: new(metav1.NewTime(early)),
		}
		heir.create(heir.manifest.Objects()...)
		heir.awaitWhole()
		c.Expect(heir.marks()).To(ConsistOf("early"))
	})
}
