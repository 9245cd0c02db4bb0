package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"
	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/release"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

var (
	fromLatest   = etcdv1.RestoreSource{Type: etcdv1.LatestSource}
	fromSurvivor = etcdv1.RestoreSource{Type: etcdv1.SurvivorSource}
)

func fromSnapshot(name string) etcdv1.RestoreSource {
	return etcdv1.RestoreSource{Type: etcdv1.SnapshotSource, Name: name}
}

// backedUpCluster is whole, stores encrypted snapshots in S3, and repairs nothing by itself.
func backedUpCluster(t *testing.T, opts lab.ClusterOptions) cluster {
	t.Helper()
	c := draft(t, sharedManager, opts)
	c.manifest.Etcd.Spec.Backup = &etcdv1.Backup{Storage: c.newBucket(), Encryption: c.newKey("age")}
	c.manifest.Etcd.Spec.Remediation.UnhealthyTimeoutSeconds = new(int32(3600))
	c.create(c.manifest.Objects()...)
	c.awaitWhole()
	return c
}

func TestRestores(t *testing.T) {
	t.Parallel()
	c := backedUpCluster(t, lab.ClusterOptions{Replicas: 3})
	c.mark("old")
	old := c.takeSnapshot("old")

	c.step("bad input stops nothing", func(c cluster) {
		expectNoWriteLost, processes := c.startLoad(), c.processes("etcd")
		c.expectRefusals(old)
		expectNoWriteLost()
		c.Expect(c.processes("etcd")).To(Equal(processes))
	})
	c.step("two of three hosts are destroyed", survivorRestore)
	c.step("all three are destroyed", func(c cluster) {
		c.mark("latest")
		c.takeSnapshot("new")
		latestRestore(c)
		c.Expect(c.marks()).To(ContainElements("old", "latest"))
	})
	c.step("two members serve where the manager cannot reach them", restoreBehindAPartition)
}

func (c cluster) expectRefusals(good *etcdv1.EtcdSnapshot) {
	c.expectRefusal(fromSnapshot("absent"), "no snapshot absent", "the latest is old")
	c.expectRefusal(fromSurvivor, "etcd has quorum")

	data := c.s3().Path(good.Status.Location)
	c.whileEdited(data, func(b []byte) []byte { b[len(b)/2] ^= 1; return b }, func() {
		c.expectRefusal(fromLatest, good.Status.Location, "is damaged")
	})
	c.whileEdited(data, func(b []byte) []byte { return b[:len(b)/2] }, func() {
		c.expectRefusal(fromLatest, good.Status.Location, "is damaged", "were stored")
	})
	description := strings.TrimSuffix(data, ".db.zst.age") + ".json"
	c.whileEdited(description, c.redescribe(func(d *snapshot.Description) { d.Version = "3.7.0" }), func() {
		c.expectRefusal(fromLatest, "is from etcd 3.7.0", "cloudInitConfig.version")
	})
	c.whileEdited(description, c.redescribe(func(d *snapshot.Description) { d.Size += 1 << 55 }), func() {
		c.expectRefusal(fromLatest, "The restore needs", "MiB free")
	})

	backup, wrongKey := c.etcd().Spec.Backup, c.newKey("wrong")
	c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Backup.Encryption = wrongKey })
	c.expectRefusal(fromLatest, "no key in encryption.identitySecretName")

	astray := c.RestoreRequest("astray", fromLatest)
	astray.Spec.EtcdClusterName = "unknown"
	c.create(astray)
	c.expectFailure(astray.Name, "spec.etcdClusterName", "no EtcdadmCluster unknown")

	// A store that is down holds the first of two restores. Once deleted, it must not go ahead when the store is back.
	c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) {
		spec.Backup.Storage.S3.Endpoint = "https://" + shared.FreeAddress()
	})
	first := c.askForRestore(fromLatest)
	c.awaitRestoreSaying(first.Name, "cannot be read", "refused")
	c.expectRefusal(fromLatest, first.Name+" is under way")
	c.delete(first)
	c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Backup = backup })
	c.awaitWhole()
	c.create(c.RestoreRequest(first.Name, fromLatest))
	c.expectFailure(first.Name, "It was deleted")
}

// survivorRestore destroys two hosts, and restarts the third before it is asked for its data.
func survivorRestore(c cluster) {
	survivor := c.follower()
	url := read[etcdv1.EtcdMember](c, survivor.Name()).Status.ClientURL
	// What a member acknowledges itself, it holds.
	etcd, held := c.etcdClient(url), c.marks()
	for range 20 {
		held = append(held, fmt.Sprint("held-", len(held)))
		c.Eventually(c.put).WithArguments(etcd, markPrefix+held[len(held)-1]).Should(Succeed())
	}
	before, lost := c.revision(), without(c.machineNames(), survivor.Name())
	c.destroy(lost...)
	c.await(clusterv1.AvailableCondition, And(Not(isTrue()), HaveField("Message", saying("Survivor"))))
	c.must(survivor.Reboot())
	c.Eventually(survivor.Processes).WithArguments("etcd").Should(HaveLen(1))

	done := c.awaitRestore(c.askForRestoreWithin(1, fromSurvivor).Name)
	c.Expect(done.Status).To(And(HaveField("Source", survivor.Name()), HaveField("Revision", before)))
	c.Expect(c.awaitReplaced(lost...)).To(ContainElement(survivor.Name()))
	c.Expect(c.marks()).To(ConsistOf(held))
	c.Expect(c.revision()).To(BeNumerically(">", before))
}

// latestRestore destroys every host.
func latestRestore(c cluster) {
	c.mark("lost")
	before, lost := c.revision(), c.machineNames()
	c.destroy(lost...)
	c.awaitRestore(c.askForRestoreWithin(1, fromLatest).Name)
	c.awaitReplaced(lost...)
	c.Expect(c.marks()).NotTo(ContainElement("lost"))
	c.Expect(c.revision()).To(BeNumerically(">", before))
}

// snapshotRestore takes a healthy cluster back to the snapshot old, which holds the mark of that name alone.
func snapshotRestore(c cluster) {
	lost := fmt.Sprint("lost-at-", c.revision())
	c.mark(lost)
	before, names, machines := c.revision(), c.machineNames(), c.watchMachines()
	expectOneAtATime := c.watchClusters()
	c.awaitRestore(c.askForRestore(fromSnapshot("old")).Name)
	c.Expect(c.awaitWhole()).To(Equal(names))
	expectOneAtATime()
	c.Expect(machines().Made).To(BeZero())
	c.Expect(c.marks()).To(ConsistOf("old"))
	c.Expect(c.revision()).To(BeNumerically(">", before))
	for _, name := range names {
		var aside []byte
		c.must(c.host(name).WalkFiles(func(path string, data []byte) error {
			if strings.HasPrefix(path, agent.DataDir+"/set-aside/member/") && bytes.Contains(data, []byte(lost)) {
				aside = data
			}
			return nil
		}))
		c.Expect(len(aside)).NotTo(BeZero(), "%s keeps its old data", name)
	}
}

func TestLongASnapshotGuardsAnUpgradeAndStartsANewCluster(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := backedUpCluster(t, lab.ClusterOptions{Etcd: release.V35})
	c.mark("before")
	old, backup := c.machineNames(), c.etcd().Spec.Backup
	var preUpgrade etcdv1.EtcdSnapshot

	c.step("one that fails holds the upgrade", func(c cluster) {
		machines := c.watchMachines()
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Backup.Storage.S3.Bucket = "absent" })
		c.must(c.SetVersion(c.ctx, release.V36))
		c.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonSnapshotFailed, "spec.backup", "the bucket does not exist"))
		c.Expect(machines().Made).To(BeZero())
	})
	c.step("it comes before the first new member", func(c cluster) {
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Backup = backup })
		upgraded := read[clusterv1.Machine](c, c.awaitReplaced(old...)[0])
		list := &etcdv1.EtcdSnapshotList{}
		c.must(shared.Client.List(c.ctx, list, client.InNamespace(c.Namespace)))
		c.Expect(list.Items).To(ContainElement(HaveField("Status.Phase", etcdv1.CompletedPhase), &preUpgrade))
		c.Expect(preUpgrade.Status.Version).To(Equal(c.release(release.V35).Version))
		c.Expect(preUpgrade.Status.TakenAt.Time).To(BeTemporally("<=", upgraded.CreationTimestamp.Time))
		c.mark("after")
		c.takeSnapshot("after")
	})
	c.step("a cluster in another namespace starts from it", func(c cluster) {
		heir := draft(c.t, sharedManager, lab.ClusterOptions{Name: "heir", Etcd: release.V35, Replicas: 3})
		c.must(shared.CreateS3Secret(c.ctx, heir.Namespace, backup.Storage))
		heir.manifest.Etcd.Spec.InitialSnapshot = &etcdv1.InitialSnapshot{
			Namespace: c.Namespace, EtcdClusterName: c.EtcdName, Storage: &backup.Storage, Encryption: backup.Encryption,
		}
		heir.create(append(heir.manifest.Objects(), &corev1.Secret{ObjectMeta: heir.meta("age"), Data: read[corev1.Secret](c, "age").Data})...)
		heir.await(etcdv1.ProgressingCondition, hasReason(plan.ReasonRestoreFailed, "spec.initialSnapshot", "after is from etcd 3.6"))
		heir.Expect(heir.status().Endpoints).To(BeEmpty())
		heir.expectRefusal(fromLatest, "has not been started")

		heir.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.InitialSnapshot.Name = preUpgrade.Name })
		heir.awaitWhole()
		heir.Expect(heir.marks()).To(ConsistOf("before"))
		heir.Expect(heir.revision()).To(BeNumerically(">", c.revision()))
	})
}

func (c cluster) newKey(name string) *etcdv1.Encryption {
	c.t.Helper()
	identity, err := age.GenerateX25519Identity()
	c.must(err)
	c.create(&corev1.Secret{ObjectMeta: c.meta(name), StringData: map[string]string{"identity": identity.String()}})
	return &etcdv1.Encryption{IdentitySecretName: name}
}

const markPrefix = "/marks/"

func (c cluster) mark(name string) {
	c.t.Helper()
	c.Eventually(c.put).WithArguments(c.etcdClient(), markPrefix+name).Should(Succeed())
}

func (c cluster) readMarks() (all *clientv3.GetResponse) {
	c.t.Helper()
	etcd := c.etcdClient()
	c.Eventually(func() (err error) { all, err = etcd.Get(c.bounded(), markPrefix, clientv3.WithPrefix()); return err }).Should(Succeed())
	return all
}

func (c cluster) marks() (names []string) {
	c.t.Helper()
	for _, kv := range c.readMarks().Kvs {
		names = append(names, strings.TrimPrefix(string(kv.Key), markPrefix))
	}
	return names
}

func (c cluster) revision() int64 {
	c.t.Helper()
	return c.readMarks().Header.Revision
}

// destroy ends the hosts and their disks, and tells no controller.
func (c cluster) destroy(machines ...string) {
	c.t.Helper()
	for _, name := range machines {
		c.must(shared.Hosts.Destroy(read[labv1.LabMachine](c, name).Spec.ProviderID))
	}
}

func (c cluster) whileEdited(path string, edit func([]byte) []byte, test func()) {
	c.t.Helper()
	data, err := os.ReadFile(path)
	c.must(err)
	c.must(os.WriteFile(path, edit(slices.Clone(data)), 0o600))
	test()
	c.must(os.WriteFile(path, data, 0o600))
}

func (c cluster) redescribe(edit func(*snapshot.Description)) func([]byte) []byte {
	return func(text []byte) []byte {
		var d snapshot.Description
		c.must(json.Unmarshal(text, &d))
		edit(&d)
		text, err := json.Marshal(d)
		c.must(err)
		return text
	}
}

// askForRestore asks for one that deletes no Machine, however slow the hosts are.
func (c cluster) askForRestore(source etcdv1.RestoreSource) *etcdv1.EtcdRestore {
	c.t.Helper()
	return c.askForRestoreWithin(0, source)
}

func (c cluster) askForRestoreWithin(fenceSeconds int32, source etcdv1.RestoreSource) *etcdv1.EtcdRestore {
	c.t.Helper()
	restore := c.RestoreRequest("", source)
	restore.GenerateName, restore.Spec.Fencing.TimeoutSeconds = "restore-", &fenceSeconds
	c.create(restore)
	return restore
}

func (c cluster) awaitRestore(name string) *etcdv1.EtcdRestore {
	c.t.Helper()
	restore, err := c.WaitRestore(c.bounded(), name)
	c.must(err)
	return restore
}

func (c cluster) restoreCondition(name string) func() (metav1.Condition, error) {
	return func() (metav1.Condition, error) {
		restore := read[etcdv1.EtcdRestore](c, name)
		return findCondition(restore.Status.Conditions, etcdv1.CompleteCondition, restore.Generation)
	}
}

func (c cluster) awaitRestoreSaying(name string, words ...string) {
	c.t.Helper()
	c.Eventually(c.restoreCondition(name)).Should(isFalse(words...))
}

func (c cluster) expectFailure(name string, words ...string) {
	c.t.Helper()
	restore, err := c.WaitRestore(c.bounded(), name)
	c.Expect(err).To(MatchError(saying(words...)))
	c.Expect(restore.Status.Phase).To(Equal(etcdv1.FailedPhase))
	c.t.Log(err)
}

func (c cluster) expectRefusal(source etcdv1.RestoreSource, words ...string) {
	c.t.Helper()
	c.expectFailure(c.askForRestore(source).Name, words...)
}
