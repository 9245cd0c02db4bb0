package controllers

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// listenForOldHosts has every agent that answers connect to the peer port of each old host that is silent.
// The agents are asked, and not the members, because those are stopped by now.
func (p *pass) listenForOldHosts(ctx context.Context, hosts map[agent.Target]hostAnswer) map[string]string {
	if !(plan.Recovery{Requests: p.requests()}).FenceOverdue(p.record.Restore, time.Now()) {
		return nil
	}
	silent := maps.Clone(p.standing)
	maps.DeleteFunc(silent, func(_ string, addresses []string) bool { return addresses == nil })
	var listeners []*clusterv1.Machine
	for _, m := range p.machines {
		old := slices.ContainsFunc(p.record.Restore.Old, func(old plan.OldHost) bool { return old.Name == m.Name && !old.Fenced })
		switch {
		case pinOf(m) != "" && hosts[p.target(m)].status != nil:
			listeners = append(listeners, m)
		case old && m.DeletionTimestamp.IsZero():
			if addresses := p.addressesToTry(p.recordedAddress(m), m.Status.Addresses); len(addresses) > 0 || m.Spec.ProviderID == "" {
				silent[m.Name] = addresses
			}
		}
	}
	if len(listeners) == 0 {
		return nil
	}
	type question struct {
		listener      *clusterv1.Machine
		host, address string
	}
	var questions []question
	heard := map[string]string{}
	for host, addresses := range silent {
		heard[host] = ""
		for _, listener := range listeners {
			for _, address := range addresses {
				questions = append(questions, question{listener, host, address})
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 3*agentTimeout)
	defer cancel()
	answers := inParallel(questions, func(q question) error {
		return p.agentOf(q.listener).Reach(ctx, agent.ReachRequest{Hosts: []string{q.address}})
	})
	for _, q := range questions {
		switch err := answers[q]; {
		case heard[q.host] != "":
		case err == nil:
			heard[q.host] = q.listener.Name
		case !errors.Is(err, agent.ErrRefused):
			delete(heard, q.host) // an agent that gives no answer proves nothing
		}
	}
	return heard
}

// addressesToTry falls back on the provider's addresses for a host whose member's own is not known.
func (o *objects) addressesToTry(recorded string, reported clusterv1.MachineAddresses) []string {
	if recorded != "" {
		return []string{recorded}
	}
	return candidates(reported, o.etcd.Spec.Network)
}
