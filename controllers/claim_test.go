package controllers

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fakeclientset "k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// claimant is the manager system/new, beside one cluster.
type claimant struct {
	*WithT
	*Reconciler
	key client.ObjectKey
	// beforeWrite may change or refuse a write of status.
	beforeWrite func(*etcdv1.EtcdadmCluster) error
}

func newClaimant(t *testing.T, earlier string) *claimant {
	etcd := &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "prod"}, Status: etcdv1.EtcdadmClusterStatus{Manager: earlier}}
	c := &claimant{WithT: NewWithT(t), key: client.ObjectKeyFromObject(etcd), beforeWrite: func(*etcdv1.EtcdadmCluster) error { return nil }}
	api := fake.NewClientBuilder().WithScheme(NewScheme()).WithObjects(etcd).WithStatusSubresource(etcd).WithInterceptorFuncs(interceptor.Funcs{
		SubResourceUpdate: func(ctx context.Context, api client.Client, _ string, o client.Object, _ ...client.SubResourceUpdateOption) error {
			if err := c.beforeWrite(o.(*etcdv1.EtcdadmCluster)); err != nil {
				return err
			}
			return api.Status().Update(ctx, o)
		},
	}).Build()
	c.Reconciler = &Reconciler{Client: api, Recorder: events.NewFakeRecorder(10), ManagerName: "system/new"}
	c.leases.Client = fakeclientset.NewClientset().CoordinationV1()
	return c
}

// pass returns whether the manager may act, and whose the cluster is afterwards.
func (c *claimant) pass() (ours bool, manager string, err error) {
	ours, _, err = c.settleClaim(context.Background(), c.key)
	var etcd etcdv1.EtcdadmCluster
	c.Expect(c.Client.Get(context.Background(), c.key, &etcd)).To(Succeed())
	return ours, etcd.Status.Manager, err
}

func (c *claimant) expectPass(wantOurs bool, wantManager string) {
	ours, manager, err := c.pass()
	c.ExpectWithOffset(1, err).NotTo(HaveOccurred())
	c.ExpectWithOffset(1, manager).To(Equal(wantManager))
	c.ExpectWithOffset(1, ours).To(Equal(wantOurs))
}

// takeOver waits out a Lease that does not exist, and writes the claim.
func (c *claimant) takeOver() {
	c.expectPass(false, "system/old")
	time.Sleep(14 * time.Second)
	c.expectPass(false, "system/old")
	time.Sleep(time.Second)
	c.expectPass(false, "system/new")
}

func TestALeaseThatWasDeletedIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClaimant(t, "system/old")
		c.takeOver()
		c.Expect(c.Unconfirmed(c.key)).To(BeTrue())
		c.expectPass(true, "system/new")
		c.Expect(c.Unconfirmed(c.key)).To(BeFalse())
	})
}

func TestAClusterGoesBackToALeaseThatWasTakenMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClaimant(t, "system/old")
		c.takeOver()
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "old", ResourceVersion: "1"}}
		c.Expect(c.leases.Client.Leases("system").Create(t.Context(), lease, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())

		working, refusal := c.beforeWrite, errors.New("refused")
		c.beforeWrite = func(*etcdv1.EtcdadmCluster) error { return refusal }
		ours, _, err := c.pass()
		c.Expect(err).To(MatchError(refusal))
		c.Expect(ours).To(BeFalse())
		c.beforeWrite = working
		c.expectPass(false, "system/old")
	})
}

func TestACRDThatDropsTheClaimIsNamed(t *testing.T) {
	c := newClaimant(t, "")
	c.beforeWrite = func(etcd *etcdv1.EtcdadmCluster) error { etcd.Status.Manager = ""; return nil }
	_, _, err := c.pass()
	c.Expect(err).To(MatchError(ContainSubstring("Apply the CRDs")))
	c.Expect(c.Recorder.(*events.FakeRecorder).Events).To(Receive(ContainSubstring("status.manager")))
}
