package admission_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/controllers"
)

// searchCounter counts the lists of EtcdadmClusters, which only events cause, and their items.
type searchCounter struct {
	client.Client
	searches, items atomic.Int64
}

func (c *searchCounter) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	err := c.Client.List(ctx, list, options...)
	if clusters, is := list.(*etcdv1.EtcdadmClusterList); is {
		c.items.Add(int64(len(clusters.Items)))
		c.searches.Add(1)
	}
	return err
}

func TestAControlPlanesEventsCostTheSameInAnyFleet(t *testing.T) {
	n := newTenant(t)
	for i := range 10 {
		n.create("apiVersion: %s, kind: EtcdadmCluster, metadata: {name: other-%d}, spec: {%s}", etcdv1.GroupVersion, i, minimal)
	}
	etcd := n.cluster("prod", "ToyMachineTemplate", "controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: prod}", "")
	controlPlane := n.create(`apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlane, metadata: {name: prod, labels: {cluster.x-k8s.io/cluster-name: prod}},
		spec: {version: v1.34.0, machineTemplate: {spec: {infrastructureRef: {apiGroup: a.b, kind: A, name: a}}}}`)
	report := func(status, message string) {
		n.patchStatus(controlPlane, fmt.Sprintf(`"conditions":[{"type":"Available","status":%q,"reason":"A","message":%q,"lastTransitionTime":"2026-01-01T00:00:00Z"}]`, status, message))
	}

	manager, err := ctrl.NewManager(server, ctrl.Options{
		Scheme: controllers.NewScheme(), Cache: controllers.CacheOptions(n.namespace),
		Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	must(t, err)
	counter := &searchCounter{Client: manager.GetClient()}
	n.reconciler.Client = counter
	must(t, n.reconciler.SetupWithManager(manager, 4))
	stopped := make(chan error)
	go func(ctx context.Context) { stopped <- manager.Start(ctx) }(t.Context())
	t.Cleanup(func() { must(t, <-stopped) })
	n.await(etcd, etcdv1.BlockedCondition, "runs its own etcd")

	// An update is mapped twice, for the object before it and after it.
	const perEvent = 2
	before := counter.searches.Load()
	report("False", "")
	n.Eventually(counter.searches.Load).Should(BeNumerically(">=", before+perEvent))
	before = counter.searches.Load()
	for i := range 20 {
		report("False", fmt.Sprint("Waiting for ", i, " s"))
	}
	report("True", "")
	n.Eventually(counter.searches.Load).Should(BeNumerically(">=", before+perEvent))
	n.Expect(counter.searches.Load()).To(Equal(before+perEvent), "a new message alone is no news")
	n.Expect(counter.items.Load()).To(Equal(counter.searches.Load()), "each search finds its one cluster")
}
