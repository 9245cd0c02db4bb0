package controlplane

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kubeadmv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan/migration"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

var (
	homeward         = []string{"--to", "stacked"}
	controlPlaneKind = controlplanev1.GroupVersion.WithKind("KubeadmControlPlane")
)

const applier = "from-git"

// apply sets fields of a spec on the server, without force.
func (c cluster) apply(kind schema.GroupVersionKind, name, spec string, options ...client.PatchOption) error {
	object := &metav1.PartialObjectMetadata{ObjectMeta: c.meta(name)}
	object.SetGroupVersionKind(kind)
	manifest := fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"name": %q}, "spec": %s}`, kind.GroupVersion(), kind.Kind, name, spec)
	return c.Lab.Client.Patch(c.ctx, object, client.RawPatch(types.ApplyPatchType, manifest), append(options, client.FieldOwner(applier))...)
}

// setEtcdPodReady speaks for the kubelet of the first stacked member.
func (c cluster) setEtcdPodReady(status corev1.ConditionStatus) {
	c.t.Helper()
	api := c.workloadAPI().Pods(metav1.NamespaceSystem)
	pods, err := api.List(c.ctx, metav1.ListOptions{LabelSelector: "component=etcd"})
	c.must(err)
	pod := &pods.Items[0]
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status}}
	_, err = api.UpdateStatus(c.ctx, pod, metav1.UpdateOptions{})
	c.must(err)
}

func TestLongThreeStackedMachinesGoToExternalAndBack(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := stackedCluster(t, lab.ClusterOptions{Name: "three", Replicas: 3}, 3)
	storage, err := c.Lab.S3Storage(c.ctx, c.Namespace)
	c.must(err)
	c.drafted.Etcd.Spec.Backup = &etcdv1.Backup{Storage: storage}

	c.step("a control plane that is not at rest is refused", func(c cluster) {
		c.Eventually(c.apiServers).ShouldNot(BeEmpty())
		c.expectRefusal(c.outward(), "not at rest", "let its rollout end", "nothing was changed")
		c.awaitStacked()
	})
	c.step("so is one with a stacked member that is not ready", func(c cluster) {
		c.setEtcdPodReady(corev1.ConditionFalse)
		// The control plane's own status may or may not tell of the Pod by now.
		c.Expect(c.runMigrate(never, c.outward()...)).To(And(HaveField("Code", 1), HaveField("Writes", BeEmpty()),
			HaveField("Stderr", Or(saying("no etcd Pod of kubeadm's that is ready", "repair it first"), saying("not at rest")))))
		c.setEtcdPodReady(corev1.ConditionTrue)
		c.Eventually(func() int { return c.runMigrate(never, append(c.outward(), "--dry-run")...).Code }).Should(BeZero())
	})
	authorities, expectAllSeen, writer := c.authorities(), c.watchWrites(), c.startWriter()
	var printed string
	c.step("a dry run changes nothing", func(c cluster) {
		r := c.runMigrate(never, append(c.outward(), "--dry-run")...)
		c.expectEnded(r, "Every stacked member is ready", "THE POINT OF NO RETURN")
		c.Expect(r).To(And(HaveField("Writes", BeEmpty()), HaveField("Stdout", saying("kind: EtcdadmCluster", "kind: KubeadmControlPlane"))))
		printed = r.Stdout[strings.LastIndex(r.Stdout, "---\n"):]
		c.expectRefusal([]string{"--to", "external"}, "nowhere to store the snapshot")
		c.expectRefusal(homeward, "has stacked etcd already")
	})
	c.step("to external", func(c cluster) {
		c.expectEnded(c.runMigrate(never, c.outward()...), "runs on external etcd")
		c.awaitExternal()
		c.Expect(c.names(&etcdv1.EtcdSnapshotList{})).To(ConsistOf(ContainSubstring("before-join")))

		applied := c.controlPlane()
		c.must(c.Lab.Client.Patch(c.ctx, applied, client.RawPatch(types.ApplyPatchType, []byte(printed)), client.FieldOwner(applier), client.ForceOwnership, client.DryRunAll))
		c.Expect(applied.Spec).To(Equal(c.controlPlane().Spec), "the printed manifest changes nothing")
	})
	c.step("and back", func(c cluster) {
		c.expectEnded(c.runMigrate(never, homeward...), "Taking a snapshot", "runs on stacked etcd")
		c.awaitStacked()
		c.Expect(c.configs.all()).To(HaveLen(9), "each way replaces every Machine once")
	})
	c.expectNoOutage(writer)
	expectAllSeen(writer)
	c.Expect(c.authorities()).To(Equal(authorities))
}

func TestLongAMigrationIsCutOffAfterEveryWrite(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := stackedCluster(t, lab.ClusterOptions{Name: "pieces"}, 1)
	c.awaitStacked()
	authorities, expectAllSeen, writer := c.authorities(), c.watchWrites(), c.startWriter()
	// The version is to have one manager, as in a cluster that was made by a server-side apply.
	c.must(c.apply(controlPlaneKind, c.controlPlaneName(), `{"version": "`+c.controlPlane().Spec.Version+`"}`))
	update(c, c.controlPlaneName(), func(o *controlplanev1.KubeadmControlPlane) {
		o.ManagedFields = slices.DeleteFunc(o.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager != applier })
	})
	c.step("to external", func(c cluster) {
		c.migrateInPieces(c.outward()...)
		c.awaitExternal()
		c.Expect(c.apply(controlPlaneKind, c.controlPlaneName(), `{"kubeadmConfigSpec": {"clusterConfiguration": {"etcd": {"external": {"endpoints": ["`+lab.Placeholder+`"]}}}}}`,
			client.DryRunAll)).To(MatchError(ContainSubstring("conflict")))
		c.must(c.apply(etcdv1.GroupVersion.WithKind("EtcdadmCluster"), c.EtcdName, `{"replicas": 5}`, client.DryRunAll))
	})
	c.step("and back", func(c cluster) {
		c.migrateInPieces(append(homeward, "--no-snapshot")...)
		c.awaitStacked()
	})
	c.step("Kubernetes is upgraded afterwards", func(c cluster) {
		c.Expect(c.controlPlane().ManagedFields).To(ContainElement(HaveField("Manager", applier)))
		c.must(c.apply(controlPlaneKind, c.controlPlaneName(), `{"version": "v1.36.3"}`))
		c.awaitStacked()
		c.Expect(c.configs.all()).To(HaveLen(4))
	})
	c.expectNoOutage(writer)
	expectAllSeen(writer)
	c.Expect(c.authorities()).To(Equal(authorities))
}

func TestLongAMigrationIsAbortedAfterEveryWrite(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	t.Run("to external", func(t *testing.T) {
		t.Parallel()
		c := stackedCluster(t, lab.ClusterOptions{Name: "abort-out"}, 1)
		c.awaitStacked()
		c.Expect(c.abortEverywhere(c.outward(), cluster.awaitStacked)).To(ContainElement(MatchRegexp("^DELETE .*/kubeadmcontrolplanes/")))
	})
	t.Run("to stacked", func(t *testing.T) {
		t.Parallel()
		c := runningCluster(t, lab.ClusterOptions{Name: "abort-back"})
		c.Expect(c.abortEverywhere(append(homeward, "--no-snapshot"), cluster.awaitExternal)).To(ContainElements(
			MatchRegexp("^POST .*/machines$"), MatchRegexp("^DELETE .*/pods/")))
	})
}

// abortEverywhere lets the migration get one write further each time, until it has passed the point of no return.
func (c cluster) abortEverywhere(args []string, awaitAsBefore func(cluster)) (abortedAfter []string) {
	authorities, machines, writer := c.authorities(), c.controlPlaneMachines(), c.startWriter()
	c.must(c.apply(controlPlaneKind, c.controlPlaneName(), `{"version": "`+c.controlPlane().Spec.Version+`"}`))
	for n := 1; ; n++ {
		r := c.runMigrate(afterWrites(n), args...)
		c.Expect(r.Code).To(Equal(-1), "%+v", r)
		if c.migrationState().Committed {
			break
		}
		abortedAfter = append(abortedAfter, r.Writes[n-1])
		c.step(fmt.Sprint("after write ", n), func(c cluster) {
			c.t.Log(r.Writes[n-1])
			c.expectEnded(c.runMigrate(never, "--abort"), "The migration is undone")
			awaitAsBefore(c)
			c.Expect(c.controlPlaneMachines()).To(Equal(machines))
			c.Expect(c.authorities()).To(Equal(authorities))
			c.Expect(c.controlPlane().ManagedFields).To(And(ContainElement(HaveField("Manager", applier)), Not(ContainElement(HaveField("Manager", "kubectl-etcd-migration")))))
		})
	}
	c.expectRefusal([]string{"--abort"}, "point of no return", "migrate back")
	c.expectNoOutage(writer)
	return abortedAfter
}

func (c cluster) migrationState() migration.State {
	c.t.Helper()
	var record struct{ State migration.State }
	c.must(json.Unmarshal(read[corev1.Secret](c, c.Name+"-etcd-migration").Data["migration"], &record))
	return record.State
}

// onceGone cuts a migration off when the control plane's object has gone.
func onceGone(name string) func(writes []string) bool {
	return func(writes []string) bool {
		deletion := slices.IndexFunc(writes, func(write string) bool { return strings.HasPrefix(write, "DELETE") && strings.HasSuffix(write, name) })
		return deletion >= 0 && len(writes) > deletion+1 // its finalizer follows
	}
}

func TestLongAGitOpsToolStopsAMigration(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := stackedCluster(t, lab.ClusterOptions{Name: "gitops"}, 1)
	c.awaitStacked()
	authorities, machines, writer, name := c.authorities(), c.controlPlaneMachines(), c.startWriter(), c.controlPlaneName()
	inGit := &controlplanev1.KubeadmControlPlane{ObjectMeta: c.meta(name), Spec: c.controlPlane().Spec}
	inGit.OwnerReferences = c.controlPlane().OwnerReferences // Cluster API would add them within ten minutes
	args := append(c.outward(), "--gitops-suspended")

	c.step("a join by hand is refused, whatever the hand-over", func(c cluster) {
		etcd := c.drafted.Etcd.DeepCopy()
		pod, err := c.workloadAPI().Pods(metav1.NamespaceSystem).Get(c.ctx, "etcd-"+machines[0], metav1.GetOptions{})
		c.must(err)
		etcd.Spec.ControlPlane.Handover = etcdv1.NoHandover
		etcd.Spec.Join = &etcdv1.Join{Endpoints: []string{pod.Annotations["kubeadm.kubernetes.io/etcd.advertise-client-urls"]}, SecretName: c.Name + "-etcd"}
		c.create(etcd)
		c.await(etcdv1.BlockedCondition, is(metav1.ConditionTrue, "would remove our members", "kubectl etcd migrate"))
		c.Expect(c.etcdMachines()).To(BeEmpty())
		c.must(c.Lab.Client.Delete(c.ctx, etcd))
		c.awaitEtcdGone()
	})
	c.step("its marks are noticed", func(c cluster) {
		update(c, name, func(o *controlplanev1.KubeadmControlPlane) {
			metav1.SetMetaDataLabel(&o.ObjectMeta, "kustomize.toolkit.fluxcd.io/name", "clusters")
		})
		c.expectRefusal(c.outward(), "Flux", "--gitops-suspended")
	})
	c.step("it puts the old control plane back", func(c cluster) {
		c.runMigrate(onceGone(name), args...)
		c.Eventually(func() error { return c.Lab.Create(c.ctx, inGit) }).Should(Succeed())
		c.Eventually(func() *metav1.OwnerReference { return metav1.GetControllerOf(read[clusterv1.Machine](c, machines[0])) }).ShouldNot(BeNil())
		c.Expect(c.runMigrate(never, args...)).To(And(HaveField("Code", Not(BeZero())), HaveField("Stderr", saying("put the old control plane back", "Suspend your GitOps tool"))))
		c.awaitWrite(writer)
		c.Expect(c.controlPlaneMachines()).To(Equal(machines))
	})
	c.step("the same command goes on", func(c cluster) {
		c.expectEnded(c.runMigrate(never, args...), "runs on external etcd")
		c.awaitExternal()
	})
	c.expectNoneLost(writer)
	c.Expect(c.authorities()).To(Equal(authorities))
}

func TestLongAClusterClassIsMigrated(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := shared.draft(t, lab.ClusterOptions{Name: "classes"})
	external := c.createClass(func(*clusterv1.ClusterClass) {})
	template := &controlplanev1.KubeadmControlPlaneTemplate{
		ObjectMeta: c.meta("stacked"), Spec: read[controlplanev1.KubeadmControlPlaneTemplate](c, external.Spec.ControlPlane.TemplateRef.Name).Spec,
	}
	template.Spec.Template.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd = kubeadmv1.Etcd{}
	stacked := &clusterv1.ClusterClass{ObjectMeta: c.meta("stacked"), Spec: *external.Spec.DeepCopy()}
	stacked.Spec.ControlPlane.TemplateRef.Name, stacked.Spec.Variables, stacked.Spec.Patches, stacked.Spec.AvailabilityGates = template.Name, nil, nil, nil
	c.create(template, stacked, c.clusterOf(stacked), c.drafted.Template)
	c.Eventually(c.controlPlaneName).ShouldNot(BeEmpty())
	c.awaitStacked()
	authorities, writer := c.authorities(), c.startWriter()

	c.step("the class must change", func(c cluster) { c.expectRefusal(c.outward(), "would put the old etcd back", "--class") })

	// The topology removes a field that it manages and its class does not give.
	const byHand = "example.com/set-by-hand"
	expectKept := func(c cluster, pass string) {
		update(c, c.Name, func(o *clusterv1.Cluster) {
			o.Spec.Topology.ControlPlane.Metadata.Annotations = map[string]string{"example.com/pass": pass}
		})
		c.Eventually(c.controlPlane).Should(HaveField("Annotations", HaveKeyWithValue("example.com/pass", pass)))
		c.Expect(c.controlPlane().Annotations).To(HaveKey(byHand))
		c.awaitOnCluster(clusterv1.ClusterTopologyReconciledCondition, is(metav1.ConditionTrue))
	}
	outward := append(c.outward(), "--class", external.Name)
	c.step("an abort keeps what was set by hand, also meanwhile", func(c cluster) {
		c.runMigrate(func(writes []string) bool {
			return slices.ContainsFunc(writes, func(w string) bool { return strings.HasSuffix(w, "/etcdadmclusters") })
		}, outward...)
		update(c, c.controlPlaneName(), func(o *controlplanev1.KubeadmControlPlane) { metav1.SetMetaDataAnnotation(&o.ObjectMeta, byHand, "") })
		c.runMigrate(onceGone(c.controlPlaneName()), outward...)
		c.expectEnded(c.runMigrate(never, "--abort"), "The migration is undone")
		expectKept(c, "aborted")
		c.awaitStacked()
	})
	c.step("to external", func(c cluster) {
		c.expectEnded(c.runMigrate(never, outward...), "runs on external etcd")
		expectKept(c, "external")
		c.awaitExternal()
		c.Expect(c.topologyVariable("etcdEndpoints")).To(Equal(c.endpoints()))
		c.Expect(read[clusterv1.Cluster](c, c.Name).ManagedFields).NotTo(ContainElement(HaveField("Manager", HavePrefix("kubectl-etcd"))))
	})
	c.step("and back", func(c cluster) {
		c.expectEnded(c.runMigrate(never, slices.Concat(homeward, []string{"--no-snapshot", "--class", stacked.Name})...), "runs on stacked etcd")
		c.awaitStacked()
		expectKept(c, "stacked")
	})
	c.Expect(c.configs.all()).To(HaveLen(3), "each way replaces the Machine once")
	c.expectNoOutage(writer)
	c.Expect(c.authorities()).To(Equal(authorities))
}
