package controllers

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
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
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
	return listed && lowest == 0 && inherited(m)
}

// firstLedger is made with the agents' CA.
func (o *objects) firstLedger() ledger {
	l := ledger{Machines: map[string]uint64{}}
	for _, m := range o.machines {
		if inherited(m) {
			l.Machines[m.Name] = 0
		}
	}
	return l
}

func (o *objects) hasLedger() bool { return annotated(o.secrets.agentCA, etcdv1.LedgerAnnotation) }

// checkSeals judges the Machines and the record, and brings the ledger up to date with them. It needs the links.
func (p *pass) checkSeals(ctx context.Context) error {
	secret := p.secrets.agentCA
	if p.hasLedger() && json.Unmarshal([]byte(secret.Annotations[etcdv1.LedgerAnnotation]), &p.ledger) != nil {
		p.secrets.fault = notice(plan.ReasonSealBroken, fmt.Sprintf("The annotation %s of the Secret %s cannot be read. "+
			"Put it back, or have everything sealed anew as docs/seals.md shows.", etcdv1.LedgerAnnotation, secret.Name))
		return nil
	}
	if err := p.sealInherited(ctx); err != nil {
		return err
	}
	next := p.ledger
	next.Machines = map[string]uint64{}
	maps.Copy(next.Machines, p.ledger.Machines)
	p.judgeMachines(&next)
	p.judgeRecord(&next)
	p.memory.links.setSeals(p.seals)

	behind := p.hasLedger() && (next.Record != p.ledger.Record || !maps.Equal(next.Machines, p.ledger.Machines))
	broken := p.record.fault.Reason == plan.ReasonSealBroken || slices.ContainsFunc(p.machines, p.unsealed)
	switch {
	case p.readAt.IsZero() && (behind || broken):
		// The caches of different kinds may be apart.
		return p.startOverLive()
	case !behind:
		return nil
	}
	err := p.writeLedger(ctx, next)
	if lostRace(err) {
		return err
	}
	p.postpone(err)
	return nil
}

func (p *pass) sealInherited(ctx context.Context) error {
	keys := p.memory.links.keys
	for _, m := range p.machines {
		if !p.ledger.expects(m) {
			continue
		}
		if _, state := keys.openMachine(m); state == plan.SealBroken {
			if err := p.edit(ctx, m, func() { keys.sealMachine(m, p.ledger.Serial+1, plan.SealIntact) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) judgeMachines(next *ledger) {
	keys := p.memory.links.keys
	p.seals = make(map[string]plan.Seal, len(p.machines))
	for _, m := range p.machines {
		serial, state := keys.openMachine(m)
		switch {
		case !p.hasLedger() && state == plan.SealBroken && keys.previous != nil:
			state = plan.SealRetiring
		case !p.hasLedger() && state == plan.SealBroken:
			state = plan.SealIntact
		case !p.hasLedger():
		case state == plan.SealBroken || !p.ledger.admits(m.Name, serial):
			state = plan.SealBroken
		default:
			next.Machines[m.Name], next.Serial = serial, max(next.Serial, serial)
		}
		p.seals[m.Name] = state
	}
}

func (p *pass) judgeRecord(next *ledger) { p.judgeRecordWith(p.memory.links.keys, next) }

func (p *pass) judgeRecordWith(keys sealKeys, next *ledger) {
	r := &p.record
	if r.object == nil || r.fault.IsSet() || !p.hasLedger() {
		return
	}
	switch serial, state := keys.open(r.object.Data[sealKey], recordFields(r.object.Name, r.object.Data)); {
	case state == plan.SealBroken:
		r.refuse("is not as the controller wrote it")
	case serial < p.ledger.Record:
		r.refuse("is an earlier copy, which may lack a restore or its end")
	default:
		r.serial, next.Record = serial, serial
	}
}

// doubtRecord is for a CA that was refused. If that was only on the record's word, the record may be the one at fault.
func (p *pass) doubtRecord(fault plan.Notice, now time.Time) plan.Notice {
	s := p.secrets
	_, caFault := loadAuthority(s.ca, "", "", now)
	if _, agentFault := loadAgentAuthority(s.agentCA, "", "", now); caFault.IsSet() || agentFault.IsSet() || p.record.object == nil {
		return fault
	}
	// Under another agents' CA than the record names, no seal would hold.
	agents, other := loadAgentAuthority(s.agentCA, "", p.record.fingerprint(agentCAKey), now)
	if !other.IsSet() && json.Unmarshal([]byte(s.agentCA.Annotations[etcdv1.LedgerAnnotation]), &p.ledger) == nil {
		p.judgeRecordWith(agents.keys, &ledger{})
	}
	fault.Message += fmt.Sprintf(", unless it was replaced on purpose. Then the ConfigMap %s, which names it, was changed or is an earlier copy. "+
		"Delete the ConfigMap: it is rebuilt from the running members.", p.record.object.Name)
	return cmp.Or(p.record.fault, fault)
}

// writeLedger goes by the new ledger even if the write fails: it may have arrived, and a serial can only be too low.
func (p *pass) writeLedger(ctx context.Context, next ledger) error {
	p.ledger = next
	secret := p.secrets.agentCA
	return p.edit(ctx, secret, func() { metav1.SetMetaDataAnnotation(&secret.ObjectMeta, etcdv1.LedgerAnnotation, next.String()) })
}

// tidyLedger does what needs etcd's word that no Machine is yet to come back from a backup: it begins the ledger of
// a cluster that has none, and voids the seals of Machines that have gone.
func (p *pass) tidyLedger(ctx context.Context, probes map[string]etcd.Probe) error {
	if p.seals == nil || p.obstacle().IsSet() {
		return nil
	}
	if p.hasLedger() {
		p.memory.links.sealing = sealing{}
	}
	serving, listing := p.serving(probes)
	// A stray's name does not tell whose it is: a member that was taken over is named after its host.
	complete := serving != "" && !slices.ContainsFunc(listing.Members, func(m plan.Member) bool { return p.machineOf(m.ID) == nil })
	arrived := complete || time.Since(p.secrets.agentCA.CreationTimestamp.Time) > plan.ArrivalTime
	begin, next := arrived && !p.hasLedger(), p.ledger
	next.Machines = maps.Clone(next.Machines)
	maps.DeleteFunc(next.Machines, func(name string, _ uint64) bool { return complete && p.machine(name) == nil })
	switch {
	case !begin && len(next.Machines) == len(p.ledger.Machines):
		return nil
	case p.readAt.IsZero():
		p.memory.distrustCache.Store(true)
		p.memory.unfinished = true
		return nil
	case begin:
		return p.beginLedger(ctx)
	}
	return p.writeLedger(ctx, next)
}

// sealing is what the tries to begin a ledger share.
type sealing struct {
	// serial starts at the time, above those of any ledger that a person has removed.
	serial uint64
	fault  plan.Notice
}

func (p *pass) beginLedger(ctx context.Context) error {
	s := &p.memory.links.sealing
	s.serial = cmp.Or(s.serial, uint64(time.Now().UnixMilli()))
	err := p.sealAll(ctx, s.serial)
	if err == nil {
		*s = sealing{}
	} else if !lostRace(err) {
		s.fault = notice(plan.ReasonNotSealed, "Seals are not in force, so any change to a Machine or the record is believed. "+
			"Sealing them failed, and is tried again: "+err.Error())
	}
	return errors.WithMessage(err, "sealing the Machines and the record")
}

func (l *links) sealingFault() plan.Notice {
	if l == nil {
		return plan.Notice{}
	}
	return l.sealing.fault
}

// sealAll writes the ledger last, and nothing that an earlier try of this manager has sealed.
func (p *pass) sealAll(ctx context.Context, first uint64) error {
	keys := p.memory.links.keys
	p.ledger = ledger{Serial: first, Machines: map[string]uint64{}, Record: first}
	for _, m := range p.machines {
		serial, _ := keys.openMachine(m)
		serial = max(serial, first)
		if err := p.edit(ctx, m, func() { keys.sealMachine(m, serial, p.seals[m.Name]) }); err != nil {
			return errors.WithMessagef(err, "the Machine %s", m.Name)
		}
		p.ledger.Machines[m.Name], p.ledger.Serial = serial, max(p.ledger.Serial, serial)
	}
	if p.record.object != nil {
		if err := p.writeRecord(ctx, p.record.Record); err != nil {
			return errors.WithMessagef(err, "the ConfigMap %s", p.record.object.Name)
		}
	}
	return errors.WithMessagef(p.writeLedger(ctx, p.ledger), "the Secret %s", p.secrets.agentCA.Name)
}
