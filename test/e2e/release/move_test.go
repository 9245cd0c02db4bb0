package release_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/load"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

const blockMoveAnnotation = "clusterctl.cluster.x-k8s.io/block-move"

// markInitialised is what docs/move.md applies to a Cluster that has no control plane.
const markInitialised = `apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: prod}
status:
  conditions:
  - {type: ControlPlaneInitialized, status: "True", reason: NoControlPlane, message: "", lastTransitionTime: "2000-01-01T00:00:00Z"}
`

func testMoveAndUpgrade(t *testing.T, source *management) {
	g, ctx := NewWithT(t), bounded(t)
	source.runManager(t)
	cluster := source.createFromLabTemplate(t)
	carrier := source.createWithControlPlane(t, cluster.Namespace)

	// The other namespace shows that the components survive clusterctl's rewriting.
	target := startManagement(t, source.StartSibling)
	// The source's lab goes on standing in for the kubelets and the load balancer.
	must(t, target.StartKubeadm(ctx))
	target.user = source.user
	target.initialise(t, "providers")
	manager := target.runManager(t)
	moved, movedCarrier := target.handle(cluster), target.handle(carrier)

	must(t, cluster.WaitSettled(ctx))
	awaitControlPlane(ctx, t, carrier)
	before, carrierBefore := identify(ctx, t, cluster), identify(ctx, t, carrier)
	var holder atomic.Pointer[lab.Cluster]
	holder.Store(cluster)
	etcd, err := cluster.EtcdClient(ctx)
	must(t, err)
	writer, err := load.Start(ctx, etcd, func(ctx context.Context) ([]string, error) { return holder.Load().Endpoints(ctx) })
	must(t, err)

	move := []string{"move", "-n", cluster.Namespace, "--to-kubeconfig", target.Admin.Kubeconfig}
	source.apply(t, markInitialised, "-n", cluster.Namespace, "--server-side", "--force-conflicts", "--subresource=status")
	abandonMoves(ctx, t, source, cluster)
	_, err = proc.Output(source.clusterctl(move...))
	g.Expect(err).To(MatchError(ContainSubstring("is still provisioning the node")))

	source.prepareMove(t, cluster)
	output(t, source.clusterctl(move...))
	holder.Store(moved)
	must(t, moved.WaitSettled(ctx))
	g.Expect(identify(ctx, t, moved)).To(Equal(before))
	expectUnprepared(ctx, t, moved)
	awaitControlPlane(ctx, t, movedCarrier)
	g.Expect(output(t, source.kubectl("get", "cluster-api,secrets,configmaps", "-n", cluster.Namespace, "-o=name"))).To(BeEmpty())

	// clusterctl scales the Deployment to zero first.
	manager.stop()
	output(t, target.clusterctl("upgrade", "apply", "--infrastructure", "etcd:"+nextVersion))
	g.Expect(target.runManager(t).container.Image).To(Equal(nextImage))
	target.expectPolicies(t)

	// Joining takes both CAs and the agents' pins, so it shows that the new manager has all that it needs.
	must(t, moved.Scale(ctx, 5))
	must(t, moved.WaitSettled(ctx))
	g.Expect(identify(ctx, t, moved)).To(ContainElements(before))
	report, err := writer.Finish(ctx)
	must(t, err)
	t.Logf("%+v", report)
	g.Expect(identify(ctx, t, movedCarrier)).To(Equal(carrierBefore))

	_, err = proc.Output(target.kubectl("delete", "etcdadmcluster", carrier.EtcdName, "-n", carrier.Namespace))
	g.Expect(err).To(beRefusedAsInUse)
	output(t, target.kubectl("delete", "clusters", "--all", "-n", moved.Namespace, "--timeout=2m"))
	g.Eventually(func() string {
		return output(t, target.kubectl("get", "etcdadmclusters,machines", "-n", moved.Namespace, "-o=name"))
	}).WithPolling(time.Second).Should(BeEmpty())
}

// handle finds in this management cluster what another one has moved to it.
func (m *management) handle(cluster *lab.Cluster) *lab.Cluster {
	return &lab.Cluster{Lab: m.Lab, Namespace: cluster.Namespace, Name: cluster.Name, EtcdName: cluster.EtcdName}
}

// createWithControlPlane makes one member that carries a real API server.
func (m *management) createWithControlPlane(t *testing.T, namespace string) *lab.Cluster {
	t.Helper()
	manifest, err := m.Manifest(lab.ClusterOptions{Name: "carrier", Namespace: namespace})
	must(t, err)
	controlPlane, template := m.AddControlPlane(manifest.Cluster)
	must(t, m.Create(t.Context(), append(manifest.Objects(), template, controlPlane)...))
	return &lab.Cluster{Lab: m.Lab, Namespace: namespace, Name: manifest.Cluster.Name, EtcdName: manifest.Etcd.Name}
}

// awaitControlPlane waits until etcd is in use, by a control plane that has its endpoints and wants no rollout.
func awaitControlPlane(ctx context.Context, t *testing.T, cluster *lab.Cluster) {
	t.Helper()
	must(t, cluster.WaitSettled(ctx))
	published, err := cluster.Endpoints(ctx)
	must(t, err)
	NewWithT(t).Eventually(func(g Gomega) {
		controlPlane, owner := &controlplanev1.KubeadmControlPlane{}, &clusterv1.Cluster{}
		g.Expect(cluster.Lab.Client.Get(ctx, cluster.Key(cluster.Name+"-control-plane"), controlPlane)).To(Succeed())
		g.Expect(endpoints(controlPlane)).To(Equal(published))
		g.Expect(controlPlane.Status.UpToDateReplicas).To(HaveValue(BeEquivalentTo(1)))
		g.Expect(controlPlane.Status.ReadyReplicas).To(HaveValue(BeEquivalentTo(1)))
		g.Expect(cluster.Lab.Client.Get(ctx, cluster.Key(cluster.Name), owner)).To(Succeed())
		g.Expect(conditions.IsTrue(owner, clusterv1.ClusterControlPlaneInitializedCondition)).To(BeTrue())
	}).Should(Succeed())
	_, err = cluster.WaitCondition(ctx, etcdv1.InUseCondition, metav1.ConditionTrue)
	must(t, err)
}

// abandonMoves prepares two moves that never come. One is cancelled, and the other's time runs out.
func abandonMoves(ctx context.Context, t *testing.T, m *management, cluster *lab.Cluster) {
	t.Helper()
	m.prepareMove(t, cluster)
	output(t, m.kubectl("annotate", "etcdadmclusters", "--all", "-n", cluster.Namespace, etcdv1.PrepareMoveAnnotation+"=cancel"))
	expectUnprepared(ctx, t, cluster)

	m.prepareMove(t, cluster)
	etcd, err := cluster.Get(ctx)
	must(t, err)
	NewWithT(t).Expect(etcd.Status.MoveWindowEnd.Time).To(BeTemporally("~", time.Now().Add(15*time.Minute), time.Minute))
	soon := fmt.Appendf(nil, `{"status":{"moveWindowEnd":%q}}`, time.Now().Add(2*time.Second).Format(time.RFC3339))
	must(t, m.Client.Status().Patch(ctx, etcd, client.RawPatch(types.MergePatchType, soon)))
	expectUnprepared(ctx, t, cluster)
}

func (m *management) prepareMove(t *testing.T, cluster *lab.Cluster) {
	t.Helper()
	output(t, m.kubectl("annotate", "etcdadmclusters", "--all", "-n", cluster.Namespace, etcdv1.PrepareMoveAnnotation+"="))
	output(t, m.kubectl("wait", "etcdadmclusters", "--all", "-n", cluster.Namespace, "--for=condition="+etcdv1.ReadyToMoveCondition))
}

func expectUnprepared(ctx context.Context, t *testing.T, cluster *lab.Cluster) {
	t.Helper()
	_, err := cluster.WaitCondition(ctx, etcdv1.ReadyToMoveCondition, metav1.ConditionFalse)
	must(t, err)
	NewWithT(t).Eventually(func(g Gomega) {
		etcd, err := cluster.Get(ctx)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(etcd.Annotations).NotTo(Or(HaveKey(blockMoveAnnotation), HaveKey(etcdv1.PrepareMoveAnnotation)))
		g.Expect(cluster.Machines(ctx)).To(HaveEach(HaveField("Status.NodeRef.Name", BeEmpty())))
	}).Should(Succeed())
}

// identify lists what a new initialisation, a new CA, a replaced member or a replaced host, etcd's or
// the control plane's, would change.
func identify(ctx context.Context, t *testing.T, cluster *lab.Cluster) []string {
	t.Helper()
	ca := &corev1.Secret{}
	must(t, cluster.Lab.Client.Get(ctx, cluster.Key(cluster.Name+"-etcd"), ca))
	etcd, err := cluster.EtcdClient(ctx)
	must(t, err)
	defer func() { _ = etcd.Close() }()
	list, err := etcd.MemberList(ctx)
	must(t, err)
	facts := []string{string(ca.Data[corev1.TLSCertKey]), fmt.Sprintf("cluster %x", list.Header.ClusterId)}
	for _, member := range list.Members {
		facts = append(facts, fmt.Sprintf("member %x: %s at %s", member.ID, member.Name, member.PeerURLs))
	}
	machines := &clusterv1.MachineList{}
	must(t, cluster.Lab.Client.List(ctx, machines, client.InNamespace(cluster.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name}))
	for _, machine := range machines.Items {
		facts = append(facts, machine.Name+" on "+machine.Spec.ProviderID)
	}
	return facts
}
