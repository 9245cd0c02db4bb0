package credentials

import (
	"context"
	"fmt"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/record"
)

// WriteRecord succeeds only if the record is still as it was read.
func (k *Keyring) WriteRecord(ctx context.Context, next plan.Record) error {
	o := k.objects
	if k.cas == nil {
		return errors.New("the record cannot be sealed while the CAs are not loaded")
	}
	text, err := record.Encode(next, o.Record.Text())
	if err != nil {
		return err
	}
	data := map[string]string{
		inventory.FormatKey: inventory.RecordFormat, inventory.RecordKey: text,
		inventory.CAKey: k.cas.etcd.Fingerprint(), inventory.AgentCAKey: k.cas.agent.Fingerprint(),
	}
	serial := k.nextSerial(next)
	data[inventory.SealKey] = newSeal(k.cas.agent.keys.current, serial, recordFields(inventory.RecordName(o.Etcd.Name), data))

	object := o.Record.Object.DeepCopy()
	if object == nil {
		object = &corev1.ConfigMap{Data: data, ObjectMeta: o.Dependent(inventory.RecordName(o.Etcd.Name))}
		err = k.editor.Create(ctx, object)
	} else {
		err = k.editor.Edit(ctx, object, func() { object.Data = data })
	}
	if err == nil {
		o.Record = inventory.Record{Record: next, Object: object, Serial: serial}
		k.editor.Freshness.WroteRecord(object)
	}
	return err
}

// nextSerial rises with each stage of a restore, so that the ledger voids every copy from which one could run again.
// Other writes cost the ledger none.
func (k *Keyring) nextSerial(next plan.Record) uint64 {
	o := k.objects
	serial := max(o.Record.Serial, k.ledger.Record)
	if restoreStage(next) != restoreStage(o.Record.Record) || (o.Record.Object == nil && serial > 0) {
		serial++
	}
	return serial
}

func restoreStage(r plan.Record) [3]string {
	var ended string
	if n := len(r.Outcomes); n > 0 {
		ended = r.Outcomes[n-1].Name
	}
	return [3]string{r.Restore.Token, string(r.Restore.Phase), ended}
}

func recordFields(name string, data map[string]string) []string {
	return []string{"ConfigMap", name, data[inventory.FormatKey], data[inventory.RecordKey], data[inventory.CAKey], data[inventory.AgentCAKey]}
}

// refuse takes the record out of use. It is then never overwritten.
func refuse(r *inventory.Record, fault string) {
	r.Record = plan.Record{}
	r.Fault = plan.NewNotice(plan.ReasonSealBroken, fmt.Sprintf("The ConfigMap %s %s, so nothing is done. Undo the change, or delete the ConfigMap: "+
		"it is rebuilt from the running members. docs/seals.md has the details.", r.Object.Name, fault))
}

func (k *Keyring) judgeRecord(next *ledger) { k.judgeRecordWith(k.cas.agent.keys, next) }

func (k *Keyring) judgeRecordWith(keys sealKeys, next *ledger) {
	r := &k.objects.Record
	if r.Object == nil || r.Fault.IsSet() || !k.hasLedger() {
		return
	}
	switch serial, state := keys.open(r.Object.Data[inventory.SealKey], recordFields(r.Object.Name, r.Object.Data)); {
	case state == plan.SealBroken:
		refuse(r, "is not as the controller wrote it")
	case serial < k.ledger.Record:
		refuse(r, "is an earlier copy, which may lack a restore or its end")
	default:
		r.Serial, next.Record = serial, serial
	}
}
