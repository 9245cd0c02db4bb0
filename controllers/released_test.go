package controllers

import (
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/record"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/golden"
)

// releasedFile reads what the first release wrote. docs/testing.md says how. These files never change.
func releasedFile(g Gomega, name string) []byte {
	text, err := os.ReadFile("testdata/v0.1.0/" + name)
	g.Expect(err).NotTo(HaveOccurred())
	return text
}

func TestEveryFieldOfTheReleasesRecordIsReadAndWritten(t *testing.T) {
	g := NewWithT(t)
	released := releasedFile(g, "record.json")
	decoded, err := record.Decode(string(released))
	g.Expect(err).NotTo(HaveOccurred())
	written, err := record.Encode(decoded, "")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(golden.Kept(released, []byte(written))).To(Succeed())
}

// Machines and hosts store these hashes. Another would replace every Machine, or restart every member, at an upgrade.
func TestTheReleasesSpecsKeepTheirHashes(t *testing.T) {
	g := NewWithT(t)
	var specs []struct {
		Name                             string
		Template                         corev1.ObjectReference
		Config                           bootstrapv1.EtcdadmConfigSpec
		StableEndpoints                  []string
		Revision, HostRevision, Settings string
	}
	g.Expect(yaml.UnmarshalStrict(releasedFile(g, "revisions.yaml"), &specs)).To(Succeed())
	g.Expect(specs).NotTo(BeEmpty())
	for _, spec := range specs {
		b := inventory.MachineSpec{Template: spec.Template, Config: spec.Config, StableEndpoints: spec.StableEndpoints}
		g.Expect(b.Revision()).To(Equal(spec.Revision), spec.Name)
		g.Expect(b.HostRevision()).To(Equal(spec.HostRevision), spec.Name)
		g.Expect(hostconfig.InstallRequest(spec.Config).Digest()).To(Equal(spec.Settings), spec.Name)
	}
}

// The cluster has one replica, and waits for a Manual hand-over. Its old Machine is released, and its new one suspended.
func TestTheReleasesObjectsAreReadAsTheyWereMeant(t *testing.T) {
	g := NewWithT(t)
	var objects unstructured.UnstructuredList
	g.Expect(yaml.Unmarshal(releasedFile(g, "cluster.yaml"), &objects)).To(Succeed())
	etcd, builder := &etcdv1.EtcdadmCluster{}, fake.NewClientBuilder().WithScheme(NewScheme())
	g.Expect(runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(objects.Items[0].Object, etcd, true)).To(Succeed())
	for i := range objects.Items {
		builder.WithObjects(&objects.Items[i])
	}
	api := builder.Build()
	preview := func(next *etcdv1.EtcdadmCluster) plan.View {
		view, _, err := Preview(t.Context(), api, Proposal{Current: etcd, Next: next})
		g.Expect(err).NotTo(HaveOccurred())
		return view
	}
	moment := func(clock string) time.Time {
		parsed, err := time.Parse(time.RFC3339, "2026-12-29T"+clock+"Z")
		g.Expect(err).NotTo(HaveOccurred())
		return parsed
	}
	at := func(clock string) OmegaMatcher { return BeTemporally("==", moment(clock)) }

	view := preview(etcd)
	g.Expect(view.Obstacle).To(BeZero())
	g.Expect(view.Record).To(And(
		HaveField("Seed", "prod-etcd-hxzff"), HaveField("Token", "7Z3YNWSQ6CM4C3I5H37MFI7GVE"), HaveField("ClusterID", plan.ID(0x4f7f7ac645576aa6)),
		HaveField("Endpoints", []string{"https://127.100.0.3:2379"}), HaveField("Earlier", [][]string{{"https://127.100.0.2:2379"}})))
	g.Expect(view.Machines).To(HaveEach(And(HaveField("Hooked", true), HaveField("Ready", true), HaveField("InPlace", false))))
	g.Expect(view.Machines).To(ConsistOf(
		And(HaveField("MemberID", plan.ID(0xae0527e549701205)), HaveField("PeerURL", "https://127.100.0.2:2380"),
			HaveField("AddedAt", at("10:26:15.89934946")), HaveField("Leaving", at("10:26:20.111648189")),
			HaveField("Ownership", plan.Released), HaveField("UpToDate", false), HaveField("Suspended", false)),
		And(HaveField("MemberID", plan.ID(0xb1f66215d592eabe)), HaveField("PeerURL", "https://127.100.0.3:2380"),
			HaveField("AddedAt", at("10:26:19.495667696")), HaveField("Leaving", BeZero()),
			HaveField("Ownership", plan.Owned), HaveField("UpToDate", true), HaveField("Suspended", true))))

	withFlag := etcd.DeepCopy()
	withFlag.Spec.EtcdadmConfigSpec.ExtraArgs = map[string]string{"snapshot-count": "20000"}
	g.Expect(preview(withFlag).Machines).To(ContainElement(And(HaveField("Ownership", plan.Owned), HaveField("InPlace", true))))

	// Only the annotation tells that the new Machine was made after this. Its creationTimestamp is the whole second.
	rolled := etcd.DeepCopy()
	rolled.Spec.Rollout.After = &metav1.Time{Time: moment("10:26:16.5")}
	g.Expect(preview(rolled).Machines).To(ContainElement(HaveField("UpToDate", true)))
}
