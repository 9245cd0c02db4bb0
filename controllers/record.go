package controllers

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	stored "github.com/capi-etcd/cluster-api-provider-etcd/internal/record"
)

// The record's ConfigMap has these keys. It is an object of its own because status does not survive a move,
// and annotations do not survive kubectl replace.
const (
	formatKey = "format"
	recordKey = "record"
	// caKey and agentCAKey are the fingerprints of the CAs that the hosts trust.
	caKey      = "ca"
	agentCAKey = "agentCA"
	// sealKey seals the other four.
	sealKey = "seal"

	recordFormat = "1"
)

// record is a plan.Record and where it is stored.
type record struct {
	plan.Record
	object *corev1.ConfigMap
	// serial is its seal's.
	serial uint64
	// fault is set if the object cannot be read or believed. It is then never overwritten.
	fault plan.Notice
}

// RecordName is the name of the ConfigMap that holds an EtcdadmCluster's identity and endpoints.
func RecordName(etcdClusterName string) string { return etcdClusterName + "-record" }

func readRecord(ctx context.Context, from client.Reader, etcd *etcdv1.EtcdadmCluster) (r record, err error) {
	if r.object, err = get[corev1.ConfigMap](ctx, from, etcd.Namespace, RecordName(etcd.Name)); r.object == nil {
		return r, err
	}
	if r.Record, err = stored.Decode(r.object.Data[recordKey]); err != nil || r.object.Data[formatKey] != recordFormat {
		r.Record = plan.Record{}
		r.fault = notice(reasonRecordUnreadable, fmt.Sprintf("The ConfigMap %s is not a record of format %s. "+
			"If a later release wrote it, run that release; otherwise delete it, and it is rebuilt from the running members.", r.object.Name, recordFormat))
	}
	return r, nil
}

// text is what was read, if it is to be believed.
func (r record) text() string {
	if r.object == nil || r.fault.IsSet() {
		return ""
	}
	return r.object.Data[recordKey]
}

func (r record) version() string {
	if r.object == nil {
		return ""
	}
	return r.object.ResourceVersion
}

func (r record) clusterName() string {
	if r.object == nil || r.fault.IsSet() {
		return ""
	}
	return r.object.Labels[clusterv1.ClusterNameLabel]
}

// boundCluster is the Cluster that the record's label names, since the spec may have changed. The label is not sealed,
// so it cannot take the cluster away from a Cluster whose Secrets it has.
func (r *Reconciler) boundCluster(ctx context.Context, o *objects) (string, error) {
	named, labelled := o.etcd.ClusterName(), o.record.clusterName()
	if labelled == "" || labelled == named {
		return named, nil
	}
	secret, err := getLabelled[corev1.Secret](ctx, r, o.etcd.Namespace, bootstrap.AgentCASecretName(named))
	if secret != nil && secret.Labels[etcdv1.EtcdClusterLabel] == o.etcd.Name {
		return named, nil
	}
	return labelled, err
}

func (r record) fingerprint(key string) string {
	if r.object == nil || r.ClusterID == 0 {
		return ""
	}
	return r.object.Data[key]
}

// nextSerial rises with each stage of a restore, so that the ledger voids every copy from which one could run again.
// Other writes cost the ledger none.
func (p *pass) nextSerial(next plan.Record) uint64 {
	serial := max(p.record.serial, p.ledger.Record)
	if restoreStage(next) != restoreStage(p.record.Record) || (p.record.object == nil && serial > 0) {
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

// writeRecord succeeds only if the record is still as it was read.
func (p *pass) writeRecord(ctx context.Context, next plan.Record) error {
	text, err := stored.Encode(next, p.record.text())
	if err != nil {
		return err
	}
	ca, agentCA := p.memory.links.ca, p.memory.links.agentAuthority
	data := map[string]string{formatKey: recordFormat, recordKey: text, caKey: ca.Fingerprint(), agentCAKey: agentCA.Fingerprint()}
	serial := p.nextSerial(next)
	data[sealKey] = newSeal(p.memory.links.keys.current, serial, recordFields(RecordName(p.etcd.Name), data))

	object := p.record.object.DeepCopy()
	if object == nil {
		object = &corev1.ConfigMap{Data: data, ObjectMeta: p.dependent(RecordName(p.etcd.Name))}
		err = p.Client.Create(ctx, object)
	} else {
		err = p.edit(ctx, object, func() { object.Data = data })
	}
	if err == nil {
		p.record = record{Record: next, object: object, serial: serial}
		p.memory.recordVersion = object.ResourceVersion
	}
	return err
}
