package probe

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// listenForOldHosts has every agent that answers connect to the peer port of each old host that is silent.
// The agents are asked, and not the members, because those are stopped by now.
func (c *Connections) listenForOldHosts(ctx context.Context, o *inventory.Objects, r Results) map[string]string {
	if !(plan.Recovery{Requests: o.Requests()}).FenceOverdue(o.Record.Restore, time.Now()) {
		return nil
	}
	silent := maps.Clone(o.Standing)
	maps.DeleteFunc(silent, func(_ string, addresses []string) bool { return addresses == nil })
	var listeners []*clusterv1.Machine
	for _, m := range o.Machines {
		old := slices.ContainsFunc(o.Record.Restore.Old, func(old plan.OldHost) bool { return old.Name == m.Name && !old.Fenced })
		switch {
		case inventory.PinOf(m) != "" && r.AgentStatus(o, m) != nil:
			listeners = append(listeners, m)
		case old && m.DeletionTimestamp.IsZero():
			if addresses := o.AddressesToTry(o.RecordedAddress(m), m.Status.Addresses); len(addresses) > 0 || m.Spec.ProviderID == "" {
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
	ctx, cancel := context.WithTimeout(ctx, 3*AgentTimeout)
	defer cancel()
	answers := InParallel(questions, func(q question) error {
		return c.Agent(r.Target(o, q.listener)).Reach(ctx, agent.ReachRequest{Hosts: []string{q.address}})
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
