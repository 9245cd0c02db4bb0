package controllers

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// arrivalTime is how long after the agent CA's Secret a restore of the management cluster may bring back a Machine.
const arrivalTime = time.Hour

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
		p.memory.distrustCache.Store(true)
		return apierrors.NewConflict(corev1.Resource("secrets"), secret.Name, errors.New("the cache may be behind"))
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

func (p *pass) judgeRecord(next *ledger) {
	r := &p.record
	if r.object == nil || r.fault.IsSet() || !p.hasLedger() {
		return
	}
	switch serial, state := p.memory.links.keys.open(r.object.Data[sealKey], recordFields(r.object.Name, r.object.Data)); {
	case state == plan.SealBroken:
		r.refuse("is not as the controller wrote it")
	case serial < p.ledger.Record:
		r.refuse("is an earlier copy, which may lack a restore or its end")
	default:
		r.serial, next.Record = serial, serial
	}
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
	serving, listing := p.serving(probes)
	strays := slices.DeleteFunc(slices.Clone(listing.Members), func(m plan.Member) bool { return p.machineOf(m.ID) != nil })
	arrived := (serving != "" && len(strays) == 0) || time.Since(p.secrets.agentCA.CreationTimestamp.Time) > arrivalTime
	begin, next := arrived && !p.hasLedger(), p.ledger
	next.Machines = maps.Clone(next.Machines)
	maps.DeleteFunc(next.Machines, func(name string, _ uint64) bool {
		return arrived && serving != "" && p.machine(name) == nil && !slices.ContainsFunc(strays, func(m plan.Member) bool { return m.Name == name })
	})
	switch {
	case !begin && len(next.Machines) == len(p.ledger.Machines):
		return nil
	case p.readAt.IsZero():
		p.memory.distrustCache.Store(true)
		p.memory.unfinished = true
		return nil
	case begin:
		return errors.WithMessage(p.sealAll(ctx), "sealing the Machines and the record")
	}
	return p.writeLedger(ctx, next)
}

// sealAll writes the ledger last. Its serials start at the time, above those of any ledger that a person has removed.
func (p *pass) sealAll(ctx context.Context) error {
	serial := uint64(time.Now().UnixMilli())
	p.ledger = ledger{Serial: serial, Machines: map[string]uint64{}, Record: serial}
	for _, m := range p.machines {
		if err := p.edit(ctx, m, func() { p.memory.links.keys.sealMachine(m, serial, p.seals[m.Name]) }); err != nil {
			return err
		}
		p.ledger.Machines[m.Name] = serial
	}
	if p.record.object != nil {
		if err := p.writeRecord(ctx, p.record.Record); err != nil {
			return err
		}
	}
	return p.writeLedger(ctx, p.ledger)
}
