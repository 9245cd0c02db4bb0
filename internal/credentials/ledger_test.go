package credentials

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/editor"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// patchLog names the objects that were patched, and refuses one.
type patchLog struct {
	client.Client
	refused string
	written []string
}

func (l *patchLog) Patch(_ context.Context, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
	if object.GetName() == l.refused {
		return errors.New("it is immutable")
	}
	l.written = append(l.written, object.GetName())
	return nil
}

func caSecret(g Gomega, name string) *corev1.Secret {
	pair, err := pki.NewEtcdCA(name, time.Now())
	g.Expect(err).NotTo(HaveOccurred())
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Data:       map[string][]byte{corev1.TLSCertKey: pair.Certificate, corev1.TLSPrivateKeyKey: pair.Key},
	}
}

// withoutLedger has the Machine a, whose member is 1, and a record.
func withoutLedger(g Gomega) (*Keyring, *patchLog) {
	api := &patchLog{}
	k := NewKeyring(editor.Editor{Client: api, Freshness: &inventory.Freshness{}}, &inventory.Objects{
		Etcd: &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Name: "prod"}}, Cluster: &clusterv1.Cluster{}, ReadAt: time.Now(),
		Secrets:  inventory.Secrets{CA: caSecret(g, "ca"), AgentCA: caSecret(g, "agents")},
		Machines: []*clusterv1.Machine{{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{etcdv1.MemberIDAnnotation: "1"}}}},
		Record:   inventory.Record{Record: plan.Record{ClusterID: 7}, Object: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "prod-record"}}},
	}, nil, 0)
	g.Expect(k.load(time.Now())).To(BeZero())
	k.judgeMachines(&k.ledger)
	return k, api
}

func listingOf(members ...plan.Member) []plan.Member { return members }

func TestSealingThatFailsSaysSoAndRewritesNothing(t *testing.T) {
	g := NewWithT(t)
	k, api := withoutLedger(g)
	api.refused = "prod-record"
	for range 3 {
		g.Expect(k.MaintainLedger(t.Context(), listingOf(plan.Member{ID: 1}))).NotTo(Succeed())
		time.Sleep(2 * time.Millisecond)
	}
	g.Expect(api.written).To(Equal([]string{"a"}))
	g.Expect(k.SealingFault()).To(And(HaveField("Reason", plan.ReasonNotSealed), HaveField("Message", HaveSuffix("the ConfigMap prod-record: it is immutable"))))

	api.refused = ""
	g.Expect(k.MaintainLedger(t.Context(), listingOf(plan.Member{ID: 1}))).To(Succeed())
	g.Expect(api.written).To(Equal([]string{"a", "prod-record", "agents"}))
	g.Expect(k.SealingFault()).To(BeZero())
	g.Expect(k.checkSeals(t.Context())).To(Succeed())
	g.Expect(k.objects.Seals).To(HaveKeyWithValue("a", plan.SealIntact))
	g.Expect(k.objects.Record.Fault).To(BeZero())
}

func TestNoSealIsVoidedBesideAMemberWithoutAMachine(t *testing.T) {
	g := NewWithT(t)
	k, _ := withoutLedger(g)
	g.Expect(k.writeLedger(t.Context(), ledger{Serial: 2, Machines: map[string]uint64{"a": 1, "absent": 2}})).To(Succeed())
	g.Expect(k.MaintainLedger(t.Context(), listingOf(plan.Member{ID: 1}, plan.Member{ID: 2, Name: "its-host"}))).To(Succeed())
	g.Expect(k.ledger.Machines).To(HaveKey("absent"))
	g.Expect(k.MaintainLedger(t.Context(), listingOf(plan.Member{ID: 1}))).To(Succeed())
	g.Expect(k.ledger.Machines).To(Equal(map[string]uint64{"a": 1}))
}

func TestARecordThatNamesAnotherCAIsDoubted(t *testing.T) {
	g := NewWithT(t)
	for name, c := range map[string]struct {
		bend func(*Keyring)
		want plan.Reason
	}{
		"a changed record":   {func(k *Keyring) { k.objects.Record.Object.Data[inventory.CAKey] = "leaked" }, plan.ReasonSealBroken},
		"another CA":         {func(k *Keyring) { k.objects.Secrets.CA.Data = caSecret(g, "next").Data }, inventory.ReasonInvalidCA},
		"another agents' CA": {func(k *Keyring) { k.objects.Secrets.AgentCA.Data = caSecret(g, "next").Data }, inventory.ReasonInvalidCA},
	} {
		k, _ := withoutLedger(g)
		g.Expect(k.beginLedger(t.Context())).To(Succeed())
		k.cas = nil
		c.bend(k)
		g.Expect(k.load(time.Now())).To(And(HaveField("Reason", c.want), HaveField("Message", ContainSubstring("ConfigMap prod-record"))), name)
	}
}

// What is stored must stay valid in every later release.
func TestSealsAndTheLedgerAreStoredFormats(t *testing.T) {
	g, keys := NewWithT(t), sealKeys{current: pki.MACKey("a fixed key")}
	m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{
		etcdv1.RevisionAnnotation: "r", etcdv1.AddressAnnotation: "a.invalid", etcdv1.AgentPinAnnotation: "pin", etcdv1.NextAgentPinAnnotation: "next",
		etcdv1.StableEndpointsAnnotation: "https://etcd.invalid:2379", etcdv1.TemplateAnnotation: "v1/Template/t",
	}}}
	m.Spec.Bootstrap.ConfigRef.Name = "config"
	m.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{APIGroup: "infra.invalid", Kind: "Host", Name: "host"}
	keys.sealMachine(m, 3, plan.SealIntact)
	g.Expect(m.Annotations).To(HaveKeyWithValue("etcdcluster.cluster.x-k8s.io/seal", "3:d85b6de1c4cfcf671b181e078fa05ad4864ee06751166560e292da48da32dc97"))

	data := map[string]string{"format": "1", "record": "{}", "ca": "etcd", "agentCA": "agents"}
	g.Expect(newSeal(keys.current, 4, recordFields("prod-record", data))).To(Equal("4:a9a3cd3c73a0540ad986d48a05e6e37ffd4dd1adac2f06273b9008aa9fdb812a"))

	const stored = `{"serial":3,"machines":{"a":3,"b":0},"record":4}`
	var l ledger
	g.Expect(json.Unmarshal([]byte(stored), &l)).To(Succeed())
	g.Expect(l).To(Equal(ledger{Serial: 3, Machines: map[string]uint64{"a": 3, "b": 0}, Record: 4}))
	g.Expect(l.String()).To(Equal(stored))
}
