package controllers

import (
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// A seal is "<serial>:<MAC>". The MAC shows that the controller wrote the sealed fields, and the serial, which the
// ledger follows, that they are not an earlier state. Nothing in it changes in a move.

// sealKeys come from the agents' CAs. previous is nil unless one is being replaced.
type sealKeys struct{ current, previous pki.MACKey }

func newSeal(key pki.MACKey, serial uint64, fields []string) string {
	text := strconv.FormatUint(serial, 10)
	return text + ":" + key.Sum(append(fields, text)...)
}

// open returns the seal's serial, and which key made it.
func (k sealKeys) open(seal string, fields []string) (uint64, plan.Seal) {
	text, mac, _ := strings.Cut(seal, ":")
	serial, err := strconv.ParseUint(text, 10, 64)
	switch fields = append(fields, text); {
	case err != nil:
	case k.current.Verify(mac, fields...):
		return serial, plan.SealIntact
	case k.previous.Verify(mac, fields...):
		return serial, plan.SealRetiring
	}
	return 0, plan.SealBroken
}

// sealedFields decide for whom certificates are signed, with which names, and what a copy of the Machine is made from.
// Their order is a stored format.
func sealedFields(m *clusterv1.Machine) []string {
	address := m.Annotations[etcdv1.AddressAnnotation]
	if pinOf(m) == "" && !inherited(m) {
		address = "" // a person may say where to look for the host, which must still prove that it has the user data
	}
	return []string{
		"Machine", m.Name, address, pinOf(m), m.Annotations[etcdv1.NextAgentPinAnnotation], m.Annotations[etcdv1.StableEndpointsAnnotation],
		m.Annotations[etcdv1.TemplateAnnotation], strconv.FormatBool(inherited(m)), m.Spec.Bootstrap.ConfigRef.Name, infrastructureOf(m),
	}
}

func (k sealKeys) openMachine(m *clusterv1.Machine) (uint64, plan.Seal) {
	return k.open(m.Annotations[etcdv1.SealAnnotation], sealedFields(m))
}

// sealMachine keeps a Machine with the CA that its host trusts.
func (k sealKeys) sealMachine(m *clusterv1.Machine, serial uint64, state plan.Seal) {
	key := k.current
	if state == plan.SealRetiring {
		key = k.previous
	}
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.SealAnnotation, newSeal(key, serial, sealedFields(m)))
}

// sealNew is for a Machine that is about to be created.
func (p *pass) sealNew(m *clusterv1.Machine) {
	p.memory.links.keys.sealMachine(m, p.ledger.Serial+1, plan.SealIntact)
}

// changeSealed renews the seal if the change breaks it. It never mends one that was broken before.
func (p *pass) changeSealed(m *clusterv1.Machine, change func(*clusterv1.Machine)) {
	if p.seals == nil || p.unsealed(m) {
		change(m)
		return
	}
	keys := p.memory.links.keys
	serial, before := keys.openMachine(m)
	change(m)
	if _, after := keys.openMachine(m); before != plan.SealBroken && after == plan.SealBroken {
		keys.sealMachine(m, max(serial, p.ledger.Serial)+1, before)
	}
}

// viewSeal also shows in status what the planner makes of the seal.
func (o *objects) viewSeal(m *plan.Machine) {
	m.Seal = o.seals[m.Name]
	*m = m.Believed()
}

func (o *objects) unsealed(m *clusterv1.Machine) bool { return o.seals[m.Name] == plan.SealBroken }

func recordFields(name string, data map[string]string) []string {
	return []string{"ConfigMap", name, data[formatKey], data[recordKey], data[caKey], data[agentCAKey]}
}

// refuse takes the record out of use. It is then never overwritten.
func (r *record) refuse(fault string) {
	r.Record = plan.Record{}
	r.fault = notice(plan.ReasonSealBroken, fmt.Sprintf("The ConfigMap %s %s, so nothing is done. Undo the change, or delete the ConfigMap: "+
		"it is rebuilt from the running members. docs/seals.md has the details.", r.object.Name, fault))
}
