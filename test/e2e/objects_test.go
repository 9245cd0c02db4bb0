package e2e

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/controllers"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

func TestLostAndStaleObjectsAreRebuiltFromTheRunningCluster(t *testing.T) {
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{})
	expectNoWriteLost, machines := c.startLoad(), c.watchMachines()
	name, endpoints := c.machineNames()[0], c.status().Endpoints
	owner := *metav1.GetControllerOf(read[clusterv1.Machine](c, name))
	recordName := controllers.RecordName(c.EtcdName)
	record := read[corev1.ConfigMap](c, recordName).Data

	oldVersion, oldUID := owner, owner
	oldVersion.APIVersion, oldUID.UID = etcdv1.GroupVersion.Group+"/v1alpha3", uuid.NewUUID()
	// The garbage collector would delete a Machine whose only owner does not exist.
	survivor := metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: c.Name, UID: c.manifest.Cluster.UID}
	for stale, owners := range map[string][]metav1.OwnerReference{"no owner": nil, "an old API version": {oldVersion}, "an old UID": {oldUID, survivor}} {
		c.step("a Machine with "+stale, func(c cluster) {
			update(c, name, func(m *clusterv1.Machine) { m.OwnerReferences = owners })
			c.Eventually(func() []metav1.OwnerReference { return read[clusterv1.Machine](c, name).OwnerReferences }).Should(ConsistOf(owner))
		})
	}

	loseRecord := func(c cluster) { c.delete(&corev1.ConfigMap{ObjectMeta: c.meta(recordName)}) }
	loseStatus := func(c cluster) {
		c.must(shared.Client.Status().Patch(c.ctx, c.etcd(), client.RawPatch(types.MergePatchType, []byte(`{"status":null}`))))
	}
	loseMember := func(c cluster) { c.delete(&etcdv1.EtcdMember{ObjectMeta: c.meta(name)}) }
	loseAll := func(c cluster) {
		c.annotate(clusterv1.PausedAnnotation, "")
		c.await(clusterv1.PausedCondition, isTrue())
		loseRecord(c)
		loseStatus(c)
		loseMember(c)
		update(c, c.EtcdName, func(etcd *etcdv1.EtcdadmCluster) { delete(etcd.Annotations, clusterv1.PausedAnnotation) })
	}
	for lost, lose := range map[string]func(cluster){"record": loseRecord, "status": loseStatus, "EtcdMember": loseMember, "record, status and EtcdMember": loseAll} {
		c.step("a lost "+lost, func(c cluster) {
			lose(c)
			c.Eventually(func() []string { return c.names(&corev1.ConfigMapList{}) }).Should(ContainElement(recordName))
			c.Expect(c.awaitWhole()).To(ConsistOf(name))
			c.Expect(c.status()).To(And(HaveField("Endpoints", endpoints), HaveField("Initialized", true), HaveField("CreationComplete", true)))
			c.Expect(c.clusterID(read[corev1.ConfigMap](c, recordName).Data)).To(Equal(c.clusterID(record)))
		})
	}
	c.Expect(machines().Made).To(BeZero())
	expectNoWriteLost()
}

func (c cluster) clusterID(data map[string]string) plan.ID {
	c.t.Helper()
	record := c.parseRecord(data)
	c.Expect(record.ClusterID).NotTo(BeZero())
	return record.ClusterID
}

func TestDeletionLeavesNothing(t *testing.T) {
	t.Parallel()
	foreground := client.PropagationPolicy(metav1.DeletePropagationForeground)
	for what, deletion := range map[string]struct {
		object func(cluster) client.Object
		policy client.PropagationPolicy
	}{
		"the EtcdadmCluster in the foreground": {func(c cluster) client.Object { return c.manifest.Etcd }, foreground},
		"the Cluster in the background":        {func(c cluster) client.Object { return c.manifest.Cluster }, background},
		"the Cluster in the foreground":        {func(c cluster) client.Object { return c.manifest.Cluster }, foreground},
		"the namespace": {func(c cluster) client.Object {
			return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}}
		}, background},
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			c := runningCluster(t, lab.ClusterOptions{})
			h, object := c.host(c.machineNames()[0]), deletion.object(c)
			c.delete(object, deletion.policy)
			c.awaitNothingLeft()
			c.awaitNotFound(object)
			c.Expect(h.PowerOn()).To(MatchError(ContainSubstring("destroyed")))
		})
	}
}

const background = client.PropagationPolicy(metav1.DeletePropagationBackground)

func (c cluster) awaitNotFound(object client.Object) {
	c.t.Helper()
	c.Eventually(func() error {
		return shared.Client.Get(c.ctx, client.ObjectKeyFromObject(object), object.DeepCopyObject().(client.Object))
	}).Should(MatchError(apierrors.IsNotFound, "NotFound"))
}

func TestOrphanedMachinesKeepServingAndAreAdoptedAgain(t *testing.T) {
	t.Parallel()
	c := draft(t, sharedManager, lab.ClusterOptions{})
	again := c.manifest.Etcd.DeepCopy()
	c.create(c.manifest.Objects()...)
	names := c.awaitWhole()
	expectNoWriteLost, machines, etcd := c.startLoad(), c.watchMachines(), c.etcdClient()

	c.delete(c.manifest.Etcd, client.PropagationPolicy(metav1.DeletePropagationOrphan))
	c.awaitNotFound(c.manifest.Etcd)
	c.expectUntouched(names)
	c.Expect(etcd.Put(c.bounded(), "orphaned", "")).Error().NotTo(HaveOccurred())

	c.create(again)
	c.Expect(c.awaitWhole()).To(Equal(names))
	c.Expect(machines().Made).To(BeZero())
	expectNoWriteLost()

	c.delete(again, background)
	c.awaitNothingLeft()
}
