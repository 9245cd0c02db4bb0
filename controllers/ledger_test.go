package controllers

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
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
func withoutLedger(g Gomega) (*pass, *patchLog) {
	api := &patchLog{}
	p := &pass{Reconciler: &Reconciler{Client: api}, memory: &memory{}, objects: &objects{
		etcd: &etcdv1.EtcdadmCluster{ObjectMeta: metav1.ObjectMeta{Name: "prod"}}, cluster: &clusterv1.Cluster{}, readAt: time.Now(),
		secrets:  secrets{ca: caSecret(g, "ca"), agentCA: caSecret(g, "agents")},
		machines: []*clusterv1.Machine{{ObjectMeta: metav1.ObjectMeta{Name: "a", Annotations: map[string]string{etcdv1.MemberIDAnnotation: "1"}}}},
		record:   record{Record: plan.Record{ClusterID: 7}, object: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "prod-record"}}},
	}}
	g.Expect(p.connect()).To(BeZero())
	p.judgeMachines(&p.ledger)
	return p, api
}

func listingOf(members ...plan.Member) map[string]etcd.Probe {
	return map[string]etcd.Probe{"a": {Probe: plan.Probe{Answer: plan.Serving, ClusterID: 7, Members: members}}}
}

func TestSealingThatFailsSaysSoAndRewritesNothing(t *testing.T) {
	g := NewWithT(t)
	p, api := withoutLedger(g)
	specValid := func() *metav1.Condition {
		next := &etcdv1.EtcdadmCluster{}
		p.describeHealth(next, plan.Step{}, plan.Report{})
		return conditions.Get(next, etcdv1.SpecValidCondition)
	}
	api.refused = "prod-record"
	for range 3 {
		g.Expect(p.tidyLedger(t.Context(), listingOf(plan.Member{ID: 1}))).NotTo(Succeed())
		time.Sleep(2 * time.Millisecond)
	}
	g.Expect(api.written).To(Equal([]string{"a"}))
	g.Expect(specValid()).To(And(HaveField("Reason", "NotSealed"), HaveField("Message", HaveSuffix("the ConfigMap prod-record: it is immutable"))))

	api.refused = ""
	g.Expect(p.tidyLedger(t.Context(), listingOf(plan.Member{ID: 1}))).To(Succeed())
	g.Expect(api.written).To(Equal([]string{"a", "prod-record", "agents"}))
	g.Expect(specValid()).To(HaveField("Status", metav1.ConditionTrue))
	g.Expect(p.checkSeals(t.Context())).To(Succeed())
	g.Expect(p.seals).To(HaveKeyWithValue("a", plan.SealIntact))
	g.Expect(p.record.fault).To(BeZero())
}

func TestNoSealIsVoidedBesideAMemberWithoutAMachine(t *testing.T) {
	g := NewWithT(t)
	p, _ := withoutLedger(g)
	g.Expect(p.writeLedger(t.Context(), ledger{Serial: 2, Machines: map[string]uint64{"a": 1, "absent": 2}})).To(Succeed())
	g.Expect(p.tidyLedger(t.Context(), listingOf(plan.Member{ID: 1}, plan.Member{ID: 2, Name: "its-host"}))).To(Succeed())
	g.Expect(p.ledger.Machines).To(HaveKey("absent"))
	g.Expect(p.tidyLedger(t.Context(), listingOf(plan.Member{ID: 1}))).To(Succeed())
	g.Expect(p.ledger.Machines).To(Equal(map[string]uint64{"a": 1}))
}

func TestARecordThatNamesAnotherCAIsDoubted(t *testing.T) {
	g := NewWithT(t)
	for name, c := range map[string]struct {
		bend func(*pass)
		want plan.Reason
	}{
		"a changed record":   {func(p *pass) { p.record.object.Data[caKey] = "leaked" }, plan.ReasonSealBroken},
		"another CA":         {func(p *pass) { p.secrets.ca.Data = caSecret(g, "next").Data }, reasonInvalidCA},
		"another agents' CA": {func(p *pass) { p.secrets.agentCA.Data = caSecret(g, "next").Data }, reasonInvalidCA},
	} {
		p, _ := withoutLedger(g)
		g.Expect(p.beginLedger(t.Context())).To(Succeed())
		p.memory.links = nil
		c.bend(p)
		g.Expect(p.connect()).To(And(HaveField("Reason", c.want), HaveField("Message", ContainSubstring("ConfigMap prod-record"))), name)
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
