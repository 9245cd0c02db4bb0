package credentials

import (
	"maps"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/record"
)

func sealingKeyring() *Keyring {
	keys := sealKeys{current: pki.MACKey("this cluster's key")}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{etcdv1.LedgerAnnotation: "{}"}}}
	return &Keyring{
		objects: &inventory.Objects{Etcd: &etcdv1.EtcdadmCluster{}, Secrets: inventory.Secrets{AgentCA: secret}},
		ledger:  ledger{Machines: map[string]uint64{}}, cas: &CAs{agent: agentCASet{keys: keys}},
	}
}

// sealedHistory is a cluster with the Machine a, which was made, enrolled and renewed, and b, which was enrolled and is gone.
type sealedHistory struct {
	*Keyring
	made, enrolled, gone *clusterv1.Machine
}

func newSealedHistory() sealedHistory {
	h := sealedHistory{Keyring: sealingKeyring()}
	for _, name := range []string{"a", "b"} {
		m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{
			etcdv1.RevisionAnnotation: "r", etcdv1.TemplateAnnotation: "v1/Template/t", etcdv1.StableEndpointsAnnotation: "https://etcd.invalid:2379",
		}}}
		h.SealNew(m)
		h.objects.Machines = append(h.objects.Machines, m)
		h.judgeMachines(&h.ledger)
	}
	h.made = h.objects.Machines[0].DeepCopy()
	pin := func(m *clusterv1.Machine, pin string) {
		h.changeSealed(m, func(m *clusterv1.Machine) {
			m.Annotations[etcdv1.AgentPinAnnotation], m.Annotations[etcdv1.AddressAnnotation] = pin, m.Name+".invalid"
		})
		h.judgeMachines(&h.ledger)
	}
	pin(h.objects.Machines[0], "first")
	pin(h.objects.Machines[1], "other")
	h.enrolled, h.gone = h.objects.Machines[0].DeepCopy(), h.objects.Machines[1]
	pin(h.objects.Machines[0], "second")
	h.objects.Machines = h.objects.Machines[:1]
	delete(h.ledger.Machines, "b")
	return h
}

func TestWhatBreaksAMachinesSeal(t *testing.T) {
	type edit = func(sealedHistory, *clusterv1.Machine)
	set := func(key, value string) edit {
		return func(_ sealedHistory, m *clusterv1.Machine) { m.Annotations[key] = value }
	}
	remove := func(keys ...string) edit {
		return func(_ sealedHistory, m *clusterv1.Machine) {
			for _, key := range keys {
				delete(m.Annotations, key)
			}
		}
	}
	for name, change := range map[string]edit{
		"another address":              set(etcdv1.AddressAnnotation, "elsewhere.invalid"),
		"another pin":                  set(etcdv1.AgentPinAnnotation, "forged"),
		"a second pin":                 set(etcdv1.NextAgentPinAnnotation, "forged"),
		"another stable endpoint":      set(etcdv1.StableEndpointsAnnotation, "https://elsewhere.invalid:2379"),
		"another template":             set(etcdv1.TemplateAnnotation, "v1/Template/other"),
		"no pin":                       remove(etcdv1.AgentPinAnnotation),
		"no seal":                      remove(etcdv1.SealAnnotation),
		"passing for taken over":       remove(etcdv1.SealAnnotation, etcdv1.AgentPinAnnotation, etcdv1.RevisionAnnotation),
		"another config":               func(_ sealedHistory, m *clusterv1.Machine) { m.Spec.Bootstrap.ConfigRef.Name = "other" },
		"another InfraMachine":         func(_ sealedHistory, m *clusterv1.Machine) { m.Spec.InfrastructureRef.Name = "other" },
		"another Machine's values":     func(h sealedHistory, m *clusterv1.Machine) { m.Annotations = h.gone.Annotations },
		"its values before a renewal":  func(h sealedHistory, m *clusterv1.Machine) { *m = *h.enrolled },
		"its values before enrolment":  func(h sealedHistory, m *clusterv1.Machine) { *m = *h.made },
		"a Machine that is made again": func(h sealedHistory, m *clusterv1.Machine) { *m = *h.gone },
		"a foreign Machine":            func(_ sealedHistory, m *clusterv1.Machine) { m.Name, m.Annotations = "worker", map[string]string{} },
		"a higher serial": func(h sealedHistory, m *clusterv1.Machine) {
			*m = *h.enrolled
			m.Annotations[etcdv1.SealAnnotation] = "9" + m.Annotations[etcdv1.SealAnnotation]
		},
		"another cluster's seal": func(_ sealedHistory, m *clusterv1.Machine) {
			sealKeys{current: pki.MACKey("another key")}.sealMachine(m, 99, plan.SealIntact)
		},
		"a seal under the empty key": func(_ sealedHistory, m *clusterv1.Machine) { sealKeys{}.sealMachine(m, 99, plan.SealRetiring) },
	} {
		t.Run(name, func(t *testing.T) {
			g, h := NewWithT(t), newSealedHistory()
			m := h.objects.Machines[0]
			g.Expect(h.objects.Targets(m)).To(HaveLen(1))
			change(h, m)
			for range 2 {
				h.judgeMachines(&h.ledger)
				g.Expect(h.objects.Seals).To(Equal(map[string]plan.Seal{m.Name: plan.SealBroken}))
				g.Expect(h.objects.Targets(m)).To(BeEmpty())
				h.changeSealed(m, func(m *clusterv1.Machine) { m.Annotations[etcdv1.NextAgentPinAnnotation] = "no edit mends it" })
			}
		})
	}
}

func TestWhatLeavesAMachinesSealIntact(t *testing.T) {
	g, h := NewWithT(t), newSealedHistory()
	m, unenrolled := h.objects.Machines[0], h.made
	unenrolled.Name = "c"
	h.SealNew(unenrolled)
	h.objects.Machines = append(h.objects.Machines, unenrolled)

	unenrolled.Annotations[etcdv1.AddressAnnotation] = "a.persons.word.invalid"
	m.UID, m.Namespace, m.CreationTimestamp = "moved", "moved", metav1.Now()
	m.Annotations[etcdv1.MemberIDAnnotation] = "1"
	m.Annotations[etcdv1.TemplateKeysAnnotation] = "annotation:" + etcdv1.AgentPinAnnotation
	h.changeSealed(m, func(m *clusterv1.Machine) { inventory.ApplyMetadata(m, etcdv1.MachineMetadata{}) })
	g.Expect(inventory.PinOf(m)).To(Equal("second"), "the controller cannot be made to remove it, and seal that")
	h.judgeMachines(&h.ledger)
	g.Expect(h.objects.Seals).To(Equal(map[string]plan.Seal{"a": plan.SealIntact, "c": plan.SealIntact}))

	keys := &h.cas.agent.keys
	keys.previous, keys.current = keys.current, pki.MACKey("the next CA's key")
	h.changeSealed(m, func(m *clusterv1.Machine) { m.Annotations[etcdv1.AgentPinAnnotation] = "third" })
	h.judgeMachines(&h.ledger)
	g.Expect(h.objects.Seals).To(HaveKeyWithValue("a", plan.SealRetiring), "a renewal does not change the host's CA")
}

func TestOnlyTheLatestStageOfARestoreIsBelieved(t *testing.T) {
	g, k := NewWithT(t), sealingKeyring()
	load := func(data map[string]string) plan.Notice {
		k.objects.Record = inventory.Record{Object: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "record"}, Data: data}}
		var err error
		k.objects.Record.Record, err = record.Decode(data[inventory.RecordKey])
		g.Expect(err).NotTo(HaveOccurred())
		k.judgeRecord(&k.ledger)
		return k.objects.Record.Fault
	}
	var copies []map[string]string
	write := func(r plan.Record) {
		text, err := record.Encode(r, "")
		g.Expect(err).NotTo(HaveOccurred())
		data := map[string]string{inventory.FormatKey: inventory.RecordFormat, inventory.RecordKey: text, inventory.CAKey: "ca", inventory.AgentCAKey: "agents"}
		data[inventory.SealKey] = newSeal(k.cas.agent.keys.current, k.nextSerial(r), recordFields("record", data))
		for range 2 {
			g.Expect(load(data)).To(BeZero())
		}
		for _, earlier := range copies {
			g.Expect(load(earlier).Message).To(ContainSubstring("an earlier copy"))
			g.Expect(k.objects.Record.Record).To(BeZero())
		}
		for key := range data {
			changed := maps.Clone(data)
			changed[key] += " "
			g.Expect(load(changed).Message).To(ContainSubstring("not as the controller wrote it"), key)
		}
		load(data)
		copies = append(copies, data)
	}
	write(plan.Record{ClusterID: 1})
	g.Expect(k.ledger.Record).To(BeZero(), "without a restore the ledger is not written")
	for _, phase := range []plan.Phase{plan.Verifying, plan.Fencing, plan.Starting} {
		write(plan.Record{ClusterID: 1, Restore: plan.Restore{Name: "undo", Token: "t", Phase: phase}})
	}
	k.objects.Record = inventory.Record{}
	write(plan.Record{ClusterID: 2})
	write(plan.Record{ClusterID: 2, Outcomes: []plan.Outcome{{Name: "refused"}}})
}
