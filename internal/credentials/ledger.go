package credentials

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// ledger holds the lowest serial that each seal may have. It is an annotation of the agent CA's Secret, where the
// right to patch Machines and ConfigMaps does not reach. An object is written first, and the ledger follows before
// the next action.
//
// A cluster without a ledger comes from a release that sealed nothing. Its objects are believed until all are sealed.
type ledger struct {
	// Serial is the highest of all Machines so far. A Machine that is not listed needs a higher one.
	Serial uint64 `json:"serial,omitempty"`
	// Machines has 0 for one that was there to be taken over when the ledger began, until it is sealed.
	Machines map[string]uint64 `json:"machines,omitempty"`
	Record   uint64            `json:"record,omitempty"`
}

func (l ledger) String() string {
	text, _ := json.Marshal(l) // it holds only numbers and strings, and maps are written in order
	return string(text)
}

func (l ledger) admits(machine string, serial uint64) bool {
	if lowest, listed := l.Machines[machine]; listed {
		return serial >= lowest
	}
	return serial > l.Serial
}

func (l ledger) expects(m *clusterv1.Machine) bool {
	lowest, listed := l.Machines[m.Name]
	return listed && lowest == 0 && inventory.TakenOver(m)
}

// firstLedger is made with the agents' CA.
func (k *Keyring) firstLedger() ledger {
	l := ledger{Machines: map[string]uint64{}}
	for _, m := range k.objects.Machines {
		if inventory.TakenOver(m) {
			l.Machines[m.Name] = 0
		}
	}
	return l
}

func (k *Keyring) hasLedger() bool {
	return inventory.Annotated(k.objects.Secrets.AgentCA, etcdv1.LedgerAnnotation)
}

// checkSeals judges the Machines and the record, and brings the ledger up to date with them.
func (k *Keyring) checkSeals(ctx context.Context) error {
	o := k.objects
	secret := o.Secrets.AgentCA
	if k.hasLedger() && json.Unmarshal([]byte(secret.Annotations[etcdv1.LedgerAnnotation]), &k.ledger) != nil {
		o.Secrets.Fault = plan.NewNotice(plan.ReasonSealBroken, fmt.Sprintf("The annotation %s of the Secret %s cannot be read. "+
			"Put it back, or have everything sealed anew as docs/seals.md shows.", etcdv1.LedgerAnnotation, secret.Name))
		return nil
	}
	if err := k.sealTakenOver(ctx); err != nil {
		return err
	}
	next := k.ledger
	next.Machines = map[string]uint64{}
	maps.Copy(next.Machines, k.ledger.Machines)
	k.judgeMachines(&next)
	k.judgeRecord(&next)

	behind := k.hasLedger() && (next.Record != k.ledger.Record || !maps.Equal(next.Machines, k.ledger.Machines))
	broken := o.Record.Fault.Reason == plan.ReasonSealBroken || slices.ContainsFunc(o.Machines, o.Unsealed)
	switch {
	case o.Cached() && (behind || broken):
		// The caches of different kinds may be apart.
		return k.editor.Freshness.StartOver(o.Etcd.Name)
	case !behind:
		return nil
	}
	err := k.writeLedger(ctx, next)
	if inventory.LostRace(err) {
		return err
	}
	k.postpone(err)
	return nil
}

func (k *Keyring) sealTakenOver(ctx context.Context) error {
	keys := k.cas.agent.keys
	for _, m := range k.objects.Machines {
		if !k.ledger.expects(m) {
			continue
		}
		if _, state := keys.openMachine(m); state == plan.SealBroken {
			if err := k.editor.Edit(ctx, m, func() { keys.sealMachine(m, k.ledger.Serial+1, plan.SealIntact) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *Keyring) judgeMachines(next *ledger) {
	o := k.objects
	keys := k.cas.agent.keys
	o.Seals = make(map[string]plan.Seal, len(o.Machines))
	for _, m := range o.Machines {
		serial, state := keys.openMachine(m)
		switch {
		case !k.hasLedger() && state == plan.SealBroken && keys.previous != nil:
			state = plan.SealRetiring
		case !k.hasLedger() && state == plan.SealBroken:
			state = plan.SealIntact
		case !k.hasLedger():
		case state == plan.SealBroken || !k.ledger.admits(m.Name, serial):
			state = plan.SealBroken
		default:
			next.Machines[m.Name], next.Serial = serial, max(next.Serial, serial)
		}
		o.Seals[m.Name] = state
	}
}

// writeLedger goes by the new ledger even if the write fails: it may have arrived, and a serial can only be too low.
func (k *Keyring) writeLedger(ctx context.Context, next ledger) error {
	k.ledger = next
	secret := k.objects.Secrets.AgentCA
	return k.editor.Edit(ctx, secret, func() { metav1.SetMetaDataAnnotation(&secret.ObjectMeta, etcdv1.LedgerAnnotation, next.String()) })
}

// MaintainLedger does what needs etcd's word that no Machine is yet to come back from a backup: it begins the ledger of
// a cluster that has none, and voids the seals of Machines that have gone. The members are those that a voter which
// serves has listed, if any.
func (k *Keyring) MaintainLedger(ctx context.Context, members []plan.Member) error {
	o := k.objects
	if o.Seals == nil || o.Fault().IsSet() {
		return nil
	}
	if k.hasLedger() {
		k.cas.sealing = sealing{}
	}
	// A stray's name does not tell whose it is: a member that was taken over is named after its host.
	complete := len(members) > 0 && !slices.ContainsFunc(members, func(m plan.Member) bool { return o.MachineOf(m.ID) == nil })
	arrived := complete || time.Since(o.Secrets.AgentCA.CreationTimestamp.Time) > plan.ArrivalTime
	begin, next := arrived && !k.hasLedger(), k.ledger
	next.Machines = maps.Clone(next.Machines)
	maps.DeleteFunc(next.Machines, func(name string, _ uint64) bool { return complete && o.Machine(name) == nil })
	switch {
	case !begin && len(next.Machines) == len(k.ledger.Machines):
		return nil
	case o.Cached():
		k.editor.Freshness.RetrySoon()
		return nil
	case begin:
		return k.beginLedger(ctx)
	}
	return k.writeLedger(ctx, next)
}

// sealing is what the tries to begin a ledger share.
type sealing struct {
	// serial starts at the time, above those of any ledger that a person has removed.
	serial uint64
	fault  plan.Notice
}

func (k *Keyring) beginLedger(ctx context.Context) error {
	s := &k.cas.sealing
	s.serial = cmp.Or(s.serial, uint64(time.Now().UnixMilli()))
	err := k.sealAll(ctx, s.serial)
	if err == nil {
		*s = sealing{}
	} else if !inventory.LostRace(err) {
		s.fault = plan.NewNotice(plan.ReasonNotSealed, "Seals are not in force, so any change to a Machine or the record is believed. "+
			"Sealing them failed, and is tried again: "+err.Error())
	}
	return errors.WithMessage(err, "sealing the Machines and the record")
}

// SealingFault is set while a cluster without a ledger cannot be given one.
func (k *Keyring) SealingFault() plan.Notice {
	if k.cas == nil {
		return plan.Notice{}
	}
	return k.cas.sealing.fault
}

// sealAll writes the ledger last, and nothing that an earlier try of this manager has sealed.
func (k *Keyring) sealAll(ctx context.Context, first uint64) error {
	o := k.objects
	keys := k.cas.agent.keys
	k.ledger = ledger{Serial: first, Machines: map[string]uint64{}, Record: first}
	for _, m := range o.Machines {
		serial, _ := keys.openMachine(m)
		serial = max(serial, first)
		if err := k.editor.Edit(ctx, m, func() { keys.sealMachine(m, serial, o.Seals[m.Name]) }); err != nil {
			return errors.WithMessagef(err, "the Machine %s", m.Name)
		}
		k.ledger.Machines[m.Name], k.ledger.Serial = serial, max(k.ledger.Serial, serial)
	}
	if o.Record.Object != nil {
		if err := k.WriteRecord(ctx, o.Record.Record); err != nil {
			return errors.WithMessagef(err, "the ConfigMap %s", o.Record.Object.Name)
		}
	}
	return errors.WithMessagef(k.writeLedger(ctx, k.ledger), "the Secret %s", o.Secrets.AgentCA.Name)
}
