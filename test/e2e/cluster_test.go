package e2e

import (
	"context"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
)

// cluster is one test's EtcdadmCluster, in a namespace of its own. Its methods fail the test on any error.
type cluster struct {
	*WithT
	*lab.Cluster
	t *testing.T
	// ctx is that of the test that made the cluster, so that what one step starts lasts into the next.
	ctx      context.Context
	manifest lab.Manifest
}

// draft makes the namespace and the manifest, for the manager with that watch filter, and creates nothing else.
func draft(t *testing.T, manager string, opts lab.ClusterOptions) cluster {
	t.Helper()
	c := cluster{WithT: NewWithT(t), t: t, ctx: t.Context()}
	var err error
	opts.Namespace, err = shared.CreateNamespace(c.ctx, "e2e")
	c.must(err)
	c.manifest, err = shared.Manifest(opts)
	c.must(err)
	metav1.SetMetaDataLabel(&c.manifest.Etcd.ObjectMeta, clusterv1.WatchLabel, manager)
	c.Cluster = &lab.Cluster{Lab: shared, Namespace: opts.Namespace, Name: c.manifest.Cluster.Name, EtcdName: c.manifest.Etcd.Name}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Dump())
		}
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		c.must(c.Discard(ctx))
	})
	return c
}

// newCluster creates a cluster for the shared manager, and does not wait.
func newCluster(t *testing.T, opts lab.ClusterOptions) cluster {
	t.Helper()
	c := draft(t, sharedManager, opts)
	c.create(c.manifest.Objects()...)
	return c
}

// runningCluster creates a cluster for the shared manager, and waits until it is whole.
func runningCluster(t *testing.T, opts lab.ClusterOptions) cluster {
	t.Helper()
	c := newCluster(t, opts)
	c.awaitWhole()
	return c
}

// startManager runs a manager for this cluster's watch filter, until the test that made the cluster ends.
func (c cluster) startManager(flags ...string) *lab.Manager {
	c.t.Helper()
	manager, err := shared.StartManager(c.bounded(), append(flags, "--watch-filter="+c.manifest.Etcd.Labels[clusterv1.WatchLabel])...)
	c.must(err)
	context.AfterFunc(c.ctx, manager.Kill)
	return manager
}

// step runs a subtest on the cluster as the steps before have left it, so a failure ends the whole test.
func (c cluster) step(name string, test func(cluster)) {
	c.t.Helper()
	if !c.t.Run(name, func(t *testing.T) { test(c.in(t)) }) {
		c.t.FailNow()
	}
}

func (c cluster) in(t *testing.T) cluster {
	c.WithT, c.t = NewWithT(t), t
	return c
}

func (c cluster) must(err error) {
	c.t.Helper()
	c.Expect(err).NotTo(HaveOccurred())
}

// bounded is the context for a call that waits.
func (c cluster) bounded() context.Context {
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	c.t.Cleanup(cancel)
	return ctx
}

func (c cluster) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.Namespace, Name: name}
}

func (c cluster) create(objects ...client.Object) {
	c.t.Helper()
	c.must(shared.Create(c.ctx, objects...))
}

func (c cluster) delete(object client.Object, opts ...client.DeleteOption) {
	c.t.Helper()
	c.must(shared.Client.Delete(c.ctx, object, opts...))
}

type object[T any] interface {
	*T
	client.Object
}

func read[T any, O object[T]](c cluster, name string) O {
	c.t.Helper()
	o := O(new(T))
	c.must(shared.Client.Get(c.ctx, c.Key(name), o))
	return o
}

func update[T any, O object[T]](c cluster, name string, edit func(O)) {
	c.t.Helper()
	c.must(lab.Update(c.ctx, c.Cluster, name, edit))
}

// names lists the objects of one kind in the namespace, sorted.
func (c cluster) names(list client.ObjectList, opts ...client.ListOption) []string {
	c.t.Helper()
	names, err := c.Names(c.ctx, list, opts...)
	c.must(err)
	return names
}

func (c cluster) machineNames() []string {
	c.t.Helper()
	return c.names(&clusterv1.MachineList{})
}

func (c cluster) etcd() *etcdv1.EtcdadmCluster {
	c.t.Helper()
	return read[etcdv1.EtcdadmCluster](c, c.EtcdName)
}

func (c cluster) status() etcdv1.EtcdadmClusterStatus {
	c.t.Helper()
	return c.etcd().Status
}

func (c cluster) editSpec(edit func(*etcdv1.EtcdadmClusterSpec)) {
	c.t.Helper()
	update(c, c.EtcdName, func(etcd *etcdv1.EtcdadmCluster) { edit(&etcd.Spec) })
}

func (c cluster) annotate(key, value string) {
	c.t.Helper()
	update(c, c.EtcdName, func(etcd *etcdv1.EtcdadmCluster) { metav1.SetMetaDataAnnotation(&etcd.ObjectMeta, key, value) })
}

func (c cluster) annotations() map[string]string {
	c.t.Helper()
	return c.etcd().Annotations
}

func (c cluster) annotateMachine(name, key string) {
	c.t.Helper()
	update(c, name, func(m *clusterv1.Machine) { metav1.SetMetaDataAnnotation(&m.ObjectMeta, key, "") })
}

// roll asks for new Machines, with hosts like that.
func (c cluster) roll(hosts labv1.LabMachineSpec) {
	c.t.Helper()
	c.must(c.SetTemplate(c.ctx, hosts))
}

// setNextHosts edits the template in place, which replaces nothing.
func (c cluster) setNextHosts(hosts labv1.LabMachineSpec) {
	c.t.Helper()
	update(c, c.etcd().Spec.InfrastructureTemplate.Name, func(t *labv1.LabMachineTemplate) { t.Spec.Template.Spec = hosts })
}

var (
	plainHosts = labv1.LabMachineSpec{}
	// poweredOffHosts hold a change at a known point, until the test powers them on.
	poweredOffHosts = labv1.LabMachineSpec{Boot: labv1.NeverBoots}
)

// host waits until the Machine has a host.
func (c cluster) host(name string) (h *host.Host) {
	c.t.Helper()
	c.Eventually(func() (err error) { h, err = c.Host(c.ctx, name); return err }).Should(Succeed())
	return h
}

func (c cluster) powerOn(names ...string) {
	c.t.Helper()
	for _, name := range names {
		c.must(c.host(name).PowerOn())
	}
}

// memberNames asks etcd itself.
func (c cluster) memberNames() ([]string, error) {
	members, err := c.Members(c.ctx)
	var names []string
	for _, member := range members {
		names = append(names, member.Name)
	}
	return names, err
}

func (c cluster) etcdClient(endpoints ...string) *clientv3.Client {
	c.t.Helper()
	etcd, err := c.EtcdClient(c.ctx, endpoints...)
	c.must(err)
	c.t.Cleanup(func() { _ = etcd.Close() })
	return etcd
}

func without(names []string, unwanted ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}

// put gives up soon, because etcd drops a proposal that meets a change of leader.
func (c cluster) put(etcd *clientv3.Client, key string) error {
	ctx, cancel := context.WithTimeout(c.ctx, 3*time.Second)
	defer cancel()
	_, err := etcd.Put(ctx, key, "")
	return err
}
