package controlplane

import (
	"strconv"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

// guest is a controller in the workload cluster: it writes ConfigMaps, and holds them in an informer.
type guest struct {
	cluster
	configMaps corev1client.ConfigMapInterface
	informer   cache.SharedInformer
}

func (c cluster) startGuest() guest {
	c.t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig(read[corev1.Secret](c, c.Name+"-kubeconfig").Data["value"])
	c.must(err)
	api, err := corev1client.NewForConfig(config)
	c.must(err)
	source := cache.NewListWatchFromClient(api.RESTClient(), "configmaps", metav1.NamespaceDefault, fields.Everything())
	g := guest{c, api.ConfigMaps(metav1.NamespaceDefault), cache.NewSharedInformer(source, &corev1.ConfigMap{}, 0)}
	go g.informer.RunWithContext(c.ctx)
	return g
}

// set returns the revision of the write.
func (g guest) set(name, value string) (revision int64) {
	g.t.Helper()
	g.Eventually(func() error {
		wanted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"value": value}}
		stored, err := g.configMaps.Update(g.bounded(), wanted, metav1.UpdateOptions{})
		if err != nil {
			stored, err = g.configMaps.Create(g.bounded(), wanted, metav1.CreateOptions{})
		}
		if err == nil {
			revision, err = strconv.ParseInt(stored.ResourceVersion, 10, 64)
		}
		return err
	}).Should(Succeed())
	return revision
}

func (g guest) cached() map[string]string {
	values := map[string]string{}
	for _, item := range g.informer.GetStore().List() {
		values[item.(*corev1.ConfigMap).Name] = item.(*corev1.ConfigMap).Data["value"]
	}
	return values
}

func (c cluster) apiServerPID() int {
	c.t.Helper()
	h, err := c.Host(c.ctx, c.controlPlaneMachines()[0])
	c.must(err)
	running := h.Processes("kube-apiserver")
	c.Expect(running).To(HaveLen(1))
	return running[0].PID
}

func (c cluster) restore(name, snapshot string) *etcdv1.EtcdRestore {
	c.t.Helper()
	request := c.RestoreRequest(name, etcdv1.RestoreSource{Type: etcdv1.SnapshotSource, Name: snapshot})
	request.Spec.Fencing.TimeoutSeconds = new(int32(0))
	c.create(request)
	done, err := c.WaitRestore(c.bounded(), name)
	c.must(err)
	return done
}

func TestAnInformerFollowsARestore(t *testing.T) {
	t.Parallel()
	c := shared.draft(t, lab.ClusterOptions{Name: "restored", Replicas: 3})
	storage, err := shared.S3Storage(c.bounded(), c.Namespace)
	c.must(err)
	c.drafted.Etcd.Spec.Backup = &etcdv1.Backup{Storage: storage}
	c.create(c.drafted.all()...)
	c.awaitHandedOver()
	machines, endpoints, apiServer := c.etcdMachines(), c.endpoints(), c.apiServerPID()

	g, restored := c.startGuest(), map[string]string{"kept": "old", "changed": "old", "deleted": "old"}
	for name, value := range restored {
		g.set(name, value)
	}
	old, err := c.Snapshot(c.bounded(), "old")
	c.must(err)

	// The second restore goes back to the same snapshot, from far higher revisions.
	var done *etcdv1.EtcdRestore
	for _, name := range []string{"first", "second"} {
		g.set("changed", "new")
		c.must(g.configMaps.Delete(c.bounded(), "deleted", metav1.DeleteOptions{}))
		before := g.set("added", "new")
		c.Eventually(g.cached).Should(Equal(map[string]string{"kept": "old", "changed": "new", "added": "new"}))

		done = c.restore(name, old.Name)
		c.Expect(done.Status.Source).To(Equal(old.Name))
		c.Expect(done.Status.Revision).To(BeNumerically(">=", old.Status.Revision))
		c.Expect(done.Status.RestoredTo).To(Equal(old.Status.TakenAt))
		c.Eventually(g.cached).Should(Equal(restored))
		c.Expect(g.set("kept", name)).To(BeNumerically(">", before))
		g.set("kept", "old")
	}

	g.set("kept", "since")
	c.must(c.Lab.Client.Delete(c.ctx, done))
	c.Expect(c.restore(done.Name, old.Name).Status.Revision).To(Equal(done.Status.Revision))
	c.awaitHandedOver()
	c.Expect(g.configMaps.Get(c.bounded(), "kept", metav1.GetOptions{})).To(HaveField("Data", HaveKeyWithValue("value", "since")))
	c.Expect(c.etcdMachines()).To(Equal(machines))
	c.Expect(c.endpoints()).To(Equal(endpoints))
	c.Expect(c.apiServerPID()).To(Equal(apiServer))
}
