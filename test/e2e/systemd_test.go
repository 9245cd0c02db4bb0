package e2e

import (
	"testing"

	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

// The other tests of these run etcd as the agent's child.
func TestAHostWithSystemdIsRestoredAndGetsANewCA(t *testing.T) {
	t.Parallel()
	prerequisite.Require(t, lab.ContainersAvailable())
	c := draft(t, sharedManager, lab.ClusterOptions{Host: containerHosts})
	c.manifest.Etcd.Spec.Backup = &etcdv1.Backup{Storage: etcdv1.Storage{Folder: &etcdv1.FolderStorage{}}}
	c.create(c.manifest.Objects()...)
	names := c.awaitWhole()
	c.Eventually(c.put).WithArguments(c.etcdClient(), "kept").Should(Succeed())
	_, err := c.Snapshot(c.bounded(), "one")
	c.must(err)
	c.Eventually(c.put).WithArguments(c.etcdClient(), "lost").Should(Succeed())
	c.create(c.RestoreRequest("back", etcdv1.RestoreSource{Type: etcdv1.LatestSource}))
	_, err = c.WaitRestore(c.bounded(), "back")
	c.must(err)

	old := c.keyPair(c.Name + "-managed-etcd").Certificate
	c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Certificates.RotateCAAfter = new(metav1.Now()) })
	c.Eventually(func() []byte { return c.fileOn(c.host(names[0]), "/etc/etcd/pki/ca.crt") }).ShouldNot(ContainSubstring(string(old)))
	c.await(etcdv1.CertificatesCurrentCondition, isTrue())
	c.must(c.host(names[0]).Reboot())

	etcd := c.etcdClient()
	c.Eventually(c.put).WithArguments(etcd, "new").Should(Succeed())
	c.Expect(etcd.Get(c.bounded(), "", clientv3.WithPrefix())).To(HaveField("Kvs", HaveExactElements(HaveField("Key", []byte("kept")), HaveField("Key", []byte("new")))))
	c.Expect(c.awaitWhole()).To(Equal(names))
}
