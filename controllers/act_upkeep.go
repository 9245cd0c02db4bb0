package controllers

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// superseded is the revision of a Machine that is being updated in place, or was for a spec which has changed since.
const superseded = "superseded"

func (p *pass) agentOf(m *clusterv1.Machine) *agentLink { return p.memory.links.agent(p.target(m)) }

func (p *pass) updateAgent(ctx context.Context, m *clusterv1.Machine) error {
	binary, _ := p.Network.Program(p.agentStatus(m).Program.Arch)
	return p.agentOf(m).Update(ctx, binary)
}

// interrupt takes a member out of service only if those that are to carry on still answer.
func (p *pass) interrupt(ctx context.Context, m *clusterv1.Machine, step plan.Step) error {
	if step.Action == plan.Defragment {
		if err := p.writeRecord(ctx, step.Record); err != nil {
			return err
		}
	}
	if step.Action == plan.SwitchSettings {
		// The change may be undone before it is recorded, and the Machine must not pass for up to date then.
		if err := p.editMachine(ctx, m, func(m *clusterv1.Machine) {
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.RevisionAnnotation, superseded)
		}); err != nil {
			return err
		}
	}
	if err := p.recallWitnesses(ctx, step.Witnesses); err != nil {
		return err
	}
	switch step.Action {
	case plan.SwitchSettings:
		return p.agentOf(m).Switch(ctx, agent.SwitchRequest{Settings: step.Settings})
	case plan.SwitchTrust:
		return p.agentOf(m).Trust(ctx, agent.TrustRequest{CA: p.memory.links.ca.bundle()})
	}
	return p.memory.links.member(clientURL(p.recordedAddress(m))).Defragment(ctx)
}

func (o *objects) settings() agent.InstallRequest {
	return bootstrap.InstallRequest(o.etcd.Spec.EtcdadmConfigSpec)
}

// recordUpdate brings the config along, because a repair may copy it.
func (p *pass) recordUpdate(ctx context.Context, m *clusterv1.Machine, step plan.Step) error {
	b, reached := p.blueprint(), superseded
	if step.Settings == p.view.Spec.Settings && m.Annotations[etcdv1.HostRevisionAnnotation] == hostRevision(b) {
		reached = revision(b)
		if config := p.configOf(m); config != nil {
			if err := p.edit(ctx, config, func() { config.Spec = b.config }); err != nil {
				return err
			}
		}
	}
	if err := p.editMachine(ctx, m, func(m *clusterv1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.RevisionAnnotation, reached)
	}); err != nil {
		return err
	}
	return p.writeRecord(ctx, step.Record)
}

// compareHashes believes a difference only if a second look finds the same members on the same sides.
func (p *pass) compareHashes(ctx context.Context, voters []plan.Member) error {
	hashes, err := p.hashAll(ctx, voters)
	if err == nil && len(slices.Compact(slices.Sorted(maps.Values(hashes)))) > 1 {
		first := hashes
		if hashes, err = p.hashAll(ctx, voters); err == nil && !sameSides(first, hashes) {
			err = errors.WithMessage(etcd.ErrNotYet, "the hashes changed sides")
		}
	}
	if err == nil {
		p.memory.comparison = plan.Comparison{At: time.Now(), Hashes: hashes}
	} else if p.memory.comparison.FailingSince.IsZero() {
		p.memory.comparison.FailingSince = time.Now()
	}
	return err
}

func sameSides(first, second map[plan.ID]uint32) bool {
	for a := range first {
		for b := range first {
			if (first[a] == first[b]) != (second[a] == second[b]) {
				return false
			}
		}
	}
	return true
}

// hashAll asks for the latest revision that every voter has applied.
func (p *pass) hashAll(ctx context.Context, voters []plan.Member) (map[plan.ID]uint32, error) {
	var revisions []int64
	for voter, probe := range inParallel(voters, func(v plan.Member) etcd.Probe { return p.memory.links.member(v.ClientURL).Probe(ctx) }) {
		if probe.Answer != plan.Serving || probe.MemberID != voter.ID {
			return nil, errors.WithMessagef(etcd.ErrNotYet, "%s no longer answers", voter.Name)
		}
		revisions = append(revisions, probe.Revision)
	}
	type reply struct {
		etcd.Hash
		err error
	}
	replies := inParallel(voters, func(v plan.Member) (r reply) {
		r.Hash, r.err = p.memory.links.member(v.ClientURL).Hash(ctx, slices.Min(revisions))
		return r
	})
	hashes := map[plan.ID]uint32{}
	for _, voter := range voters {
		switch r := replies[voter]; {
		case r.err != nil:
			return nil, errors.WithMessage(r.err, voter.Name)
		case r.Span != replies[voters[0]].Span:
			return nil, errors.WithMessage(etcd.ErrNotYet, "the members have compacted to different revisions")
		}
		hashes[voter.ID] = replies[voter].Value
	}
	return hashes, nil
}
