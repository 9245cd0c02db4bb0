package controlplane

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/kubeadm"
)

// cluster is a Cluster with etcd and a control plane, and the assertions of the test that is running on it.
type cluster struct {
	*WithT
	*lab.Cluster
	t *testing.T
	// ctx is that of the test that made the cluster, so that what one step starts lasts into the next.
	ctx     context.Context
	site    site
	drafted *objects
	configs *configLog
}

// objects are as a user writes them.
type objects struct {
	lab.Manifest
	controlPlane      *controlplanev1.KubeadmControlPlane
	controlPlaneHosts *labv1.LabMachineTemplate
}

func (o *objects) all() []client.Object {
	return append(o.Objects(), o.controlPlaneHosts, o.controlPlane)
}

// draft makes the namespace and the objects, and creates none of those.
func (s site) draft(t *testing.T, opts lab.ClusterOptions) cluster {
	t.Helper()
	c := cluster{WithT: NewWithT(t), t: t, ctx: t.Context(), site: s, drafted: &objects{}}
	var err error
	opts.Namespace, err = s.CreateNamespace(c.ctx, opts.Name)
	c.must(err)
	o := c.drafted
	o.Manifest, err = s.Manifest(opts)
	c.must(err)
	o.controlPlane, o.controlPlaneHosts = s.AddControlPlane(o.Cluster)
	o.Cluster.Spec.AvailabilityGates = []clusterv1.ClusterAvailabilityGate{{ConditionType: etcdv1.ClusterEtcdAvailableCondition}}
	c.Cluster = &lab.Cluster{Lab: s.Lab, Namespace: opts.Namespace, Name: o.Cluster.Name, EtcdName: o.Etcd.Name}
	c.configs = c.logConfigs()
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if t.Failed() {
			t.Log(c.Dump(), c.dumpControlPlane(ctx))
		}
		c.shelve(ctx)
	})
	return c
}

// shelve pauses the Cluster and destroys its hosts. Deleting it would take CPU from the tests that still run.
func (c cluster) shelve(ctx context.Context) {
	c.t.Helper()
	c.must(client.IgnoreNotFound(lab.Update(ctx, c.Cluster, c.Name, func(o *clusterv1.Cluster) { o.Spec.Paused = new(true) })))
	list := &labv1.LabMachineList{}
	c.must(c.Lab.Client.List(ctx, list, client.InNamespace(c.Namespace)))
	for _, machine := range list.Items {
		c.must(c.Lab.Hosts.Destroy(machine.Spec.ProviderID))
	}
}

// runningCluster creates a cluster, and waits until its control plane serves.
func runningCluster(t *testing.T, opts lab.ClusterOptions) cluster {
	t.Helper()
	c := shared.draft(t, opts)
	c.create(c.drafted.all()...)
	c.awaitHandedOver()
	return c
}

// step runs a subtest on the cluster as the steps before have left it, so a failure ends the whole test.
func (c cluster) step(name string, test func(cluster)) {
	c.t.Helper()
	parent := c.t
	if !parent.Run(name, func(t *testing.T) {
		c.WithT, c.t = NewWithT(t), t
		test(c)
	}) {
		parent.FailNow()
	}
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
	c.must(c.Lab.Create(c.ctx, objects...))
}

type object[T any] interface {
	*T
	client.Object
}

func read[T any, O object[T]](c cluster, name string) O {
	c.t.Helper()
	o := O(new(T))
	c.must(c.Lab.Client.Get(c.ctx, c.Key(name), o))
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

func (c cluster) etcdMachines() []string {
	c.t.Helper()
	return c.names(&clusterv1.MachineList{}, client.HasLabels{etcdv1.EtcdClusterLabel})
}

func (c cluster) controlPlaneMachines() []string {
	c.t.Helper()
	return c.names(&clusterv1.MachineList{}, client.HasLabels{clusterv1.MachineControlPlaneLabel})
}

func (c cluster) etcdHosts() []*host.Host {
	c.t.Helper()
	hosts, err := c.Hosts(c.ctx)
	c.must(err)
	return hosts
}

func (c cluster) endpoints() []string {
	c.t.Helper()
	endpoints, err := c.Endpoints(c.ctx)
	c.must(err)
	return endpoints
}

// memberURLs asks etcd itself for the client URLs of the members that have started.
func (c cluster) memberURLs() ([]string, error) {
	members, err := c.Members(c.ctx)
	var urls []string
	for _, member := range members {
		urls = append(urls, member.ClientURLs...)
	}
	return urls, err
}

func (c cluster) controlPlaneName() string {
	c.t.Helper()
	return read[clusterv1.Cluster](c, c.Name).Spec.ControlPlaneRef.Name
}

func (c cluster) controlPlane() *controlplanev1.KubeadmControlPlane {
	c.t.Helper()
	return read[controlplanev1.KubeadmControlPlane](c, c.controlPlaneName())
}

// configured is the list in the control plane's spec.
func (c cluster) configured() []string {
	c.t.Helper()
	return c.controlPlane().Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.External.Endpoints
}

func (c cluster) configure(endpoints []string) {
	c.t.Helper()
	update(c, c.controlPlaneName(), func(o *controlplanev1.KubeadmControlPlane) {
		o.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.External.Endpoints = endpoints
	})
}

// apiServers are those that serve now.
func (c cluster) apiServers() []kubeadm.APIServer {
	return slices.DeleteFunc(c.site.controlPlanes.APIServers(c.Key(c.Name)), func(s kubeadm.APIServer) bool { return !s.Serving })
}

// roll asks for new etcd Machines.
func (c cluster) roll() {
	c.t.Helper()
	c.must(c.SetTemplate(c.ctx, c.drafted.Template.Spec.Template.Spec))
}

func (c cluster) setRepairTimeout(seconds *int32) {
	c.t.Helper()
	c.must(c.Update(c.ctx, func(etcd *etcdv1.EtcdadmCluster) { etcd.Spec.Remediation.UnhealthyTimeoutSeconds = seconds }))
}

func (c cluster) dumpControlPlane(ctx context.Context) string {
	out := &strings.Builder{}
	describe := func(what string, conditions []metav1.Condition) {
		fmt.Fprintln(out, what)
		for _, o := range conditions {
			if o.Message != "" {
				fmt.Fprintf(out, "  %s=%s %s, since %s: %s\n", o.Type, o.Status, o.Reason, o.LastTransitionTime.Format(time.TimeOnly), o.Message)
			}
		}
	}
	cluster := &clusterv1.Cluster{}
	if c.Lab.Client.Get(ctx, c.Key(c.Name), cluster) == nil {
		describe("Cluster", cluster.Status.Conditions)
	}
	controlPlane := &controlplanev1.KubeadmControlPlane{}
	if c.Lab.Client.Get(ctx, c.Key(cluster.Spec.ControlPlaneRef.Name), controlPlane) == nil {
		describe(fmt.Sprintf("KubeadmControlPlane: generation %d, observed %d, endpoints %v", controlPlane.Generation, controlPlane.Status.ObservedGeneration,
			controlPlane.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.External.Endpoints), controlPlane.Status.Conditions)
	}
	fmt.Fprintf(out, "API servers: %+v\n", c.site.controlPlanes.APIServers(c.Key(c.Name)))
	return out.String()
}
