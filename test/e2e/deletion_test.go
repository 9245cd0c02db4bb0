package e2e

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/controllers"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
)

const orphan = client.PropagationPolicy(metav1.DeletePropagationOrphan)

// The cluster has one member, so the loss of its host would be that of all data.
func TestNoHostIsDestroyedOnMissingEvidence(t *testing.T) {
	t.Parallel()
	c := draft(t, "evidence", lab.ClusterOptions{})
	again, clusterAgain := c.manifest.Etcd.DeepCopy(), c.manifest.Cluster.DeepCopy()
	clusterOnceMore := clusterAgain.DeepCopy()
	manager := c.startManager()
	c.create(c.manifest.Objects()...)
	names := c.awaitWhole()
	c.mark("kept")

	c.step("a Machine names a member from before a restore by hand", func(c cluster) {
		update(c, names[0], func(m *clusterv1.Machine) { m.Annotations[etcdv1.MemberIDAnnotation] = "dead" })
		c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonMemberIDMismatch, "kubectl annotate machine "+names[0]))
		c.succeeds(c.kubectl("-n", c.Namespace, "annotate", "machine", names[0], etcdv1.MemberIDAnnotation+"-"))
		c.Expect(c.awaitWhole()).To(Equal(names))
	})
	c.step("the EtcdadmCluster is deleted with --cascade=orphan while its record is lost", func(c cluster) {
		manager.Kill()
		c.loseRecord()
		c.delete(c.manifest.Etcd, orphan)
		c.Eventually(func() []string { return c.etcd().Finalizers }).Should(ConsistOf(etcdv1.Finalizer))
		c.startManager()
		c.awaitNotFound(c.manifest.Etcd)
		c.create(again)
		c.Expect(c.awaitWhole()).To(Equal(names))
	})
	c.step("a Machine that was adopted again is deleted in the foreground", func(c cluster) {
		c.setNextHosts(poweredOffHosts)
		c.delete(&clusterv1.Machine{ObjectMeta: c.meta(names[0])}, client.PropagationPolicy(metav1.DeletePropagationForeground))
		next := c.awaitNewMachines(1, names...)
		c.Consistently(func() *labv1.LabMachine { return read[labv1.LabMachine](c, names[0]) }, aWhile/3).Should(HaveField("DeletionTimestamp", BeNil()))
		c.powerOn(next...)
		names = c.awaitReplaced(names...)
	})
	c.step("the Cluster is deleted with --cascade=orphan", func(c cluster) {
		c.delete(c.manifest.Cluster, orphan)
		c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonDeletionRefused, "without its dependents"))
		c.expectUntouched(names)

		update(c, c.Name, func(cluster *clusterv1.Cluster) { cluster.Finalizers = nil })
		c.awaitNotFound(c.manifest.Cluster)
		c.create(clusterAgain)
		c.Expect(c.awaitWhole()).To(Equal(names))
		c.Expect(c.marks()).To(ConsistOf("kept"))
	})
	// A Cluster that is deleted within a second of its creation has no finalizer yet, and goes first too.
	c.step("the Cluster goes before its Machines", func(c cluster) {
		c.Eventually(func() []string { return read[clusterv1.Cluster](c, c.Name).Finalizers }).ShouldNot(BeEmpty())
		const hold = "test.cluster.x-k8s.io/hold"
		update(c, names[0], func(m *labv1.LabMachine) { controllerutil.AddFinalizer(m, hold) })
		c.delete(clusterAgain, background)
		c.Eventually(func() *labv1.LabMachine { return read[labv1.LabMachine](c, names[0]) }).ShouldNot(HaveField("DeletionTimestamp", BeNil()))
		update(c, c.Name, func(cluster *clusterv1.Cluster) { cluster.Finalizers = nil })
		c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonClusterNotFound, "Create a Cluster of that name"))
		update(c, names[0], func(m *labv1.LabMachine) { controllerutil.RemoveFinalizer(m, hold) })
		c.create(clusterOnceMore)
		// Cluster API does not always look at the Machine again by itself.
		c.Eventually(func() error {
			touch := fmt.Sprintf(`{"metadata":{"annotations":{"touched":"%d"}}}`, time.Now().Unix())
			return shared.Client.Patch(c.ctx, &clusterv1.Machine{ObjectMeta: c.meta(names[0])}, client.RawPatch(types.MergePatchType, []byte(touch)))
		}).Should(MatchError(apierrors.IsNotFound, "NotFound"))
		c.awaitNothingLeft()
	})
}

func (c cluster) loseRecord() {
	c.t.Helper()
	c.delete(&corev1.ConfigMap{ObjectMeta: c.meta(controllers.RecordName(c.EtcdName))})
}
