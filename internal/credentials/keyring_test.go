package credentials

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/editor"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/view"
)

// newCluster has nothing yet.
func newCluster() (editor.Editor, *inventory.Objects) {
	api := fake.NewClientBuilder().WithScheme(inventory.NewScheme()).Build()
	e := editor.Editor{Client: api, Reader: inventory.Reader{Cache: api, Live: api}, Freshness: &inventory.Freshness{}}
	return e, &inventory.Objects{Etcd: &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Name: "prod-etcd"}}, ClusterName: "prod", ReadAt: time.Now()}
}

func TestWhichCAsAreMade(t *testing.T) {
	etcdCA, agentCA := inventory.CAName("prod"), hostconfig.AgentCASecretName("prod")
	pinned := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{etcdv1.AgentPinAnnotation: "pin"}}}
	for name, test := range map[string]struct {
		have  func(*inventory.Objects)
		made  []string
		fault plan.Reason
	}{
		"a new cluster":           {func(*inventory.Objects) {}, []string{etcdCA, agentCA}, ""},
		"one that has held data":  {func(o *inventory.Objects) { o.Record.ClusterID = 1 }, []string{agentCA}, inventory.ReasonInvalidCA},
		"one with a pinned agent": {func(o *inventory.Objects) { o.Machines = append(o.Machines, pinned) }, []string{etcdCA}, inventory.ReasonInvalidCA},
		"only a client Secret":    {func(o *inventory.Objects) { o.Secrets.Client = &corev1.Secret{} }, nil, ""},
		"another etcd's CA":       {func(o *inventory.Objects) { o.Secrets.Trust = &corev1.Secret{} }, nil, inventory.ReasonInvalidCA},
	} {
		g := NewWithT(t)
		e, o := newCluster()
		test.have(o)
		k := NewKeyring(e, o, nil, 0)
		g.Expect(k.Ensure(t.Context())).To(Succeed(), name)
		var secrets corev1.SecretList
		g.Expect(e.Client.List(t.Context(), &secrets)).To(Succeed())
		var made []string
		for _, secret := range secrets.Items {
			made = append(made, secret.Name)
		}
		g.Expect(made).To(ConsistOf(test.made), name)
		g.Expect(o.Secrets.Fault.Reason).To(Equal(test.fault), name)
		g.Expect(k.CAs() != nil).To(Equal(len(made) == 2), name)
	}
}

func TestTheClientCertificateComesFromThePlannersSigner(t *testing.T) {
	for signer, want := range map[plan.Signer]struct{ next, stale bool }{
		plan.NextCA:     {next: true},
		plan.OutgoingCA: {stale: true},
	} {
		g := NewWithT(t)
		e, o := newCluster()
		k := NewKeyring(e, o, nil, 0)
		g.Expect(k.Ensure(t.Context())).To(Succeed())
		g.Expect(k.AdvanceRotation(t.Context(), plan.RotationDue)).To(Succeed())
		g.Expect(k.Ensure(t.Context())).To(Succeed())
		g.Expect(k.IssueClientSecret(t.Context(), signer)).To(Succeed())

		var err error
		o.Secrets.Client, err = inventory.Get[corev1.Secret](t.Context(), e.Client, "", inventory.ClientName("prod"))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(k.cas.etcd.next.Signed(o.Secrets.ClientCertificate())).To(Equal(want.next))
		g.Expect(k.cas.etcd.Signed(o.Secrets.ClientCertificate())).To(Equal(!want.next))
		g.Expect(view.Build(&view.Inputs{Credentials: k.View()}).Credentials).To(And(
			HaveField("Rotation", plan.Introducing), HaveField("ClientStale", want.stale)))
	}
}

func TestNoRecordIsWrittenWithoutTheCAs(t *testing.T) {
	e, o := newCluster()
	NewWithT(t).Expect(NewKeyring(e, o, nil, 0).WriteRecord(t.Context(), plan.Record{})).To(MatchError(ContainSubstring("not loaded")))
}
