package controllers

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/backup"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/probe"
)

// drillHosts are the agents that a pass has found pinned under a valid seal, by Machine. Only they may be sent data.
type drillHosts struct {
	connections *probe.Connections
	targets     map[string]agent.Target
}

func (s *clusterState) offerDrillHosts(seen *observation) {
	o := seen.objects
	if !backup.HasDrills(o.Etcd) || !o.Active() || o.Fault().IsSet() || s.connections == nil {
		s.drillHosts.Store(nil)
		return
	}
	hosts := &drillHosts{connections: s.connections, targets: map[string]agent.Target{}}
	for _, m := range o.Machines {
		if target := seen.probes.Target(o, m); target.Pin != "" {
			hosts.targets[m.Name] = target
		}
	}
	s.drillHosts.Store(hosts)
}

// DialForDrill is for backup.Reconciler's DialAgent.
func (r *Reconciler) DialForDrill(cluster client.ObjectKey, machine string) backup.Driller {
	r.mu.Lock()
	state := r.states[cluster]
	r.mu.Unlock()
	if state == nil {
		return nil
	}
	hosts := state.drillHosts.Load()
	if hosts == nil || hosts.targets[machine].Pin == "" {
		return nil
	}
	driller, _ := hosts.connections.Dial(hosts.targets[machine]).(backup.Driller)
	return driller
}
