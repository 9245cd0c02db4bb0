package controlplane

import (
	"fmt"
	"path"
	"regexp"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

func TestAHandoverOutlastsNewCreationTimes(t *testing.T) {
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{Name: "moved"})
	holder := c.controlPlaneMachines()[0]
	update(c, c.controlPlaneName(), func(o *controlplanev1.KubeadmControlPlane) {
		metav1.SetMetaDataAnnotation(&o.ObjectMeta, clusterv1.PausedAnnotation, "")
	})
	c.must(c.Update(c.ctx, func(etcd *etcdv1.EtcdadmCluster) {
		etcd.Spec.Certificates = etcdv1.Certificates{ValidityDays: 800, RenewBeforeDays: 400}
	}))
	rolloutAfter := func() time.Time { return c.controlPlane().Spec.Rollout.After.Time }
	c.Eventually(rolloutAfter).ShouldNot(BeZero())

	created := c.recreate(holder)
	c.must(c.Update(c.ctx, func(etcd *etcdv1.EtcdadmCluster) {
		metav1.SetMetaDataAnnotation(&etcd.ObjectMeta, etcdv1.PrepareMoveAnnotation, "")
	}))
	c.Eventually(func() time.Time {
		c.Expect(read[corev1.Secret](c, c.Name+"-apiserver-etcd-client").Annotations).To(HaveKey(HaveSuffix("/held-until")), "the hand-over is pending")
		return rolloutAfter()
	}).Should(BeTemporally(">", created))
	c.await(etcdv1.ReadyToMoveCondition, is(metav1.ConditionFalse, "new certificate"))

	update(c, c.controlPlaneName(), func(o *controlplanev1.KubeadmControlPlane) { delete(o.Annotations, clusterv1.PausedAnnotation) })
	c.awaitCredentialsLoaded()
	c.Expect(c.controlPlaneMachines()).NotTo(ContainElement(holder))
	c.await(etcdv1.ReadyToMoveCondition, is(metav1.ConditionTrue))
}

var creationTime = regexp.MustCompile(`"creationTimestamp":"[^"]*"`)

// recreate gives a Machine the creation time that a move would, in the API server's own storage.
func (c cluster) recreate(machine string) time.Time {
	c.t.Helper()
	storage, err := clientv3.New(clientv3.Config{Endpoints: []string{c.Lab.StorageURL}})
	c.must(err)
	defer func() { _ = storage.Close() }()
	now, key := time.Now().Truncate(time.Second), path.Join("/registry", clusterv1.GroupVersion.Group, "machines", c.Namespace, machine)
	c.Eventually(func() (*clientv3.TxnResponse, error) {
		stored, err := storage.Get(c.ctx, key)
		c.must(err)
		c.Expect(stored.Kvs).To(HaveLen(1))
		value := creationTime.ReplaceAllString(string(stored.Kvs[0].Value), fmt.Sprintf(`"creationTimestamp":%q`, now.UTC().Format(time.RFC3339)))
		return storage.Txn(c.ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", stored.Kvs[0].ModRevision)).Then(clientv3.OpPut(key, value)).Commit()
	}).Should(HaveField("Succeeded", true))
	return now
}
