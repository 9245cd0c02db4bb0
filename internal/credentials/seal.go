package credentials

import (
	"context"
	"maps"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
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
func (keys sealKeys) open(seal string, fields []string) (uint64, plan.Seal) {
	text, mac, _ := strings.Cut(seal, ":")
	serial, err := strconv.ParseUint(text, 10, 64)
	switch fields = append(fields, text); {
	case err != nil:
	case keys.current.Verify(mac, fields...):
		return serial, plan.SealIntact
	case keys.previous.Verify(mac, fields...):
		return serial, plan.SealRetiring
	}
	return 0, plan.SealBroken
}

// sealedFields decide for whom certificates are signed, with which names, and what a copy of the Machine is made from.
// Their order is a stored format.
func sealedFields(m *clusterv1.Machine) []string {
	address := m.Annotations[etcdv1.AddressAnnotation]
	if inventory.PinOf(m) == "" && !inventory.TakenOver(m) {
		address = "" // a person may say where to look for the host, which must still prove that it has the user data
	}
	return []string{
		"Machine", m.Name, address, inventory.PinOf(m), m.Annotations[etcdv1.NextAgentPinAnnotation], m.Annotations[etcdv1.StableEndpointsAnnotation],
		m.Annotations[etcdv1.TemplateAnnotation], strconv.FormatBool(inventory.TakenOver(m)), m.Spec.Bootstrap.ConfigRef.Name, inventory.InfrastructureOf(m),
	}
}

func (keys sealKeys) openMachine(m *clusterv1.Machine) (uint64, plan.Seal) {
	return keys.open(m.Annotations[etcdv1.SealAnnotation], sealedFields(m))
}

// sealMachine keeps a Machine with the CA that its host trusts.
func (keys sealKeys) sealMachine(m *clusterv1.Machine, serial uint64, state plan.Seal) {
	key := keys.current
	if state == plan.SealRetiring {
		key = keys.previous
	}
	metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.SealAnnotation, newSeal(key, serial, sealedFields(m)))
}

// SealNew is for a Machine that is about to be created.
func (k *Keyring) SealNew(m *clusterv1.Machine) {
	k.cas.agent.keys.sealMachine(m, k.ledger.Serial+1, plan.SealIntact)
}

// changeSealed renews the seal if the change breaks it. It never mends one that was broken before.
func (k *Keyring) changeSealed(m *clusterv1.Machine, change func(*clusterv1.Machine)) {
	if k.objects.Seals == nil || k.objects.Unsealed(m) {
		change(m)
		return
	}
	keys := k.cas.agent.keys
	serial, before := keys.openMachine(m)
	change(m)
	if _, after := keys.openMachine(m); before != plan.SealBroken && after == plan.SealBroken {
		keys.sealMachine(m, max(serial, k.ledger.Serial)+1, before)
	}
}

// EditMachine is an Edit that keeps the seal, and carries on if only the status has changed,
// which Cluster API writes often. It is safe to call for several Machines at once.
func (k *Keyring) EditMachine(ctx context.Context, m *clusterv1.Machine, change func(*clusterv1.Machine)) error {
	seen := m.DeepCopy()
	for attempt := 0; ; attempt++ {
		edited := seen.DeepCopy()
		err := k.editor.Edit(ctx, edited, func() { k.changeSealed(edited, change) })
		if err == nil {
			*m = *edited
		}
		if !apierrors.IsConflict(err) || attempt == 3 {
			return err
		}
		seen = &clusterv1.Machine{}
		if k.editor.Reader.Live.Get(ctx, client.ObjectKeyFromObject(m), seen) != nil || seen.UID != m.UID ||
			!maps.Equal(seen.Annotations, m.Annotations) || !seen.DeletionTimestamp.Equal(m.DeletionTimestamp) {
			return err
		}
	}
}
