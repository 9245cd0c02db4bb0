package controllers

import (
	"context"
	"slices"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

const (
	reasonAuthenticated   plan.Reason = "SnapshotAuthenticated"
	reasonUnauthenticated plan.Reason = "SnapshotUnauthenticated"
)

// findSnapshot pins the source, so that a restore which resumes does not come upon a later one.
func (p *pass) findSnapshot(ctx context.Context, record plan.Record) error {
	archive, found, err := p.shelf().open(ctx)
	if err != nil {
		p.memory.transfer.fail(err)
		return nil
	}
	archive.Close()
	if err := p.reportTrust(ctx, found.Description); err != nil {
		return err
	}
	record.Restore.Source = plan.Source{
		Name: found.Name, ID: found.ID(), Version: found.Version, Time: found.TakenAt, Revision: found.Revision, Size: found.Size,
		Unauthenticated: found.Trust != snapshot.Authentic,
	}
	record.Restore.After = max(record.Restore.After, found.Highest)
	return p.writeRecord(ctx, record)
}

// reportTrust writes nothing the second time, so that a manager that died after the first gets further.
func (p *pass) reportTrust(ctx context.Context, d snapshot.Description) error {
	request := p.runningRequest()
	if request == nil {
		return nil
	}
	before := request.DeepCopy()
	setCondition(request, etcdv1.AuthenticatedCondition, conditions.BoolToStatus(d.Trust == snapshot.Authentic), describeTrust(d))
	if same(before, request) {
		return nil
	}
	return p.wrote(request, p.Client.Status().Update(ctx, request))
}

// pinInitialSnapshot records whether the snapshot is authentic before any host has it, and holds the source to that one.
// It returns false if it cannot be sent now.
func (p *pass) pinInitialSnapshot(ctx context.Context, source *shelf) (bool, error) {
	archive, found, err := source.open(ctx)
	if err != nil {
		p.memory.transfer.fail(err)
		return false, nil
	}
	archive.Close()
	record := p.record.Record
	source.name, record.Unauthenticated = found.ID(), found.Name
	if found.Trust == snapshot.Authentic {
		source.caution, record.Unauthenticated = snapshot.OnlyAuthentic, ""
	}
	if record.Unauthenticated != p.record.Unauthenticated {
		err = p.writeRecord(ctx, record)
	}
	return err == nil, err
}

// describeOrigin gives the cluster the condition Authenticated only while that is false.
func (p *pass) describeOrigin(next conditions.Setter) {
	switch r := p.record; {
	case r.fault.IsSet():
	// A cluster that has begun empty after all holds nothing of the snapshot.
	case r.Unauthenticated == "", r.ClusterID != 0 && r.FirstRevision == 0:
		conditions.Delete(next, etcdv1.AuthenticatedCondition)
	default:
		setCondition(next, etcdv1.AuthenticatedCondition, metav1.ConditionFalse, describeTrust(snapshot.Description{Name: r.Unauthenticated}))
	}
}

func describeTrust(d snapshot.Description) plan.Notice {
	if d.Trust == snapshot.Authentic {
		return notice(reasonAuthenticated, "A known key has signed the snapshot "+d.Name+".")
	}
	return notice(reasonUnauthenticated, "The snapshot "+d.Name+" is not authenticated: whoever can write to the storage could have made it.")
}

// warning returns what tells of a snapshot that is not authentic. It may be called after the pass has ended.
func (p *pass) warning() func(snapshot.Description) {
	recorder, subjects := p.Recorder, []runtime.Object{p.etcd.DeepCopy()}
	if request := p.runningRequest(); request != nil {
		subjects = append(subjects, request.DeepCopy())
	}
	return func(d snapshot.Description) {
		for _, subject := range subjects {
			recorder.Eventf(subject, nil, corev1.EventTypeWarning, string(reasonUnauthenticated), "Restore", "%s", describeTrust(d).Message)
		}
	}
}

// sendSnapshot only begins the transfer, which may take far longer than a pass.
func (p *pass) sendSnapshot(ctx context.Context, m *clusterv1.Machine, token string) error {
	shelf, request, version := p.shelf(), p.restoreRequest(m, token), p.agentStatus(m).Install.Version
	if p.record.Restore.Name == "" {
		if pinned, err := p.pinInitialSnapshot(ctx, &shelf); !pinned {
			return err
		}
	}
	warn := p.warning()
	host := p.memory.links.dial(p.target(m))
	p.memory.transfer.begin(ctx, func(ctx context.Context) error {
		defer host.Close()
		archive, found, err := shelf.open(ctx)
		if err != nil {
			return err
		}
		defer archive.Close()
		if !plan.Opens(version, found.Version) {
			return final(errors.Errorf("the snapshot %s is from etcd %s, which %s cannot open: raise cloudInitConfig.version", found.Name, found.Version, version))
		}
		if found.Trust != snapshot.Authentic {
			warn(found.Description)
		}
		body, err := archive.Read(ctx, found.Description)
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		request.Size, request.After = found.Size, max(request.After, found.Highest)
		return errors.WithMessage(host.Restore(ctx, request, body), "sending "+found.Name+" to "+request.Name)
	})
	return nil
}

func (p *pass) restoreRequest(m *clusterv1.Machine, token string) agent.RestoreRequest {
	return agent.RestoreRequest{Token: token, Name: m.Name, PeerURL: peerURL(p.recordedAddress(m)), After: p.record.Restore.After}
}

// rehearse needs every survivor to be fit, since which of them has the most is known only once all are stopped.
func (p *pass) rehearse(ctx context.Context, step plan.Step) error {
	errs := p.onEach(step, func(m *clusterv1.Machine) error { return p.agentOf(m).Rehearse(ctx, agent.RehearseRequest{}) })
	if i := slices.IndexFunc(step.Machines, func(name string) bool { return errs[plan.Attempt{Action: step.Action, Machine: name}] != nil }); i >= 0 {
		name := step.Machines[i]
		p.memory.transfer.fail(errors.WithMessage(errs[plan.Attempt{Action: step.Action, Machine: name}], name))
		return nil
	}
	return p.writeRecord(ctx, step.Record)
}
