package controllers

import (
	"context"
	"crypto/tls"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/probe"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

// Network is the reconciler's way to hosts.
type Network = probe.Network

// Member is etcd at one client URL.
type Member = probe.Member

// Agent is the agent on one host.
type Agent = probe.Agent

// networkOf gives a DirectNetwork the cluster's own.
func (r *Reconciler) networkOf(cluster *etcdv1.EtcdadmCluster) Network {
	if direct, ok := r.Network.(DirectNetwork); ok {
		return direct.Via(r.Dialers.For(cluster.Namespace, cluster.Name))
	}
	return r.Network
}

// DirectNetwork dials hosts from the manager's own network, unless Via has given it another way.
type DirectNetwork struct {
	// Binaries are the agents to deliver.
	Binaries []agent.Binary

	via transport.Dialer
}

// Via returns the same network with every connection made by dialer.
func (n DirectNetwork) Via(dialer transport.Dialer) Network {
	n.via = dialer
	return n
}

func (n DirectNetwork) dialer() transport.Dialer {
	if n.via == nil {
		return transport.Direct{}
	}
	return n.via
}

// Member implements Network.
func (n DirectNetwork) Member(clientURL string, config *tls.Config) Member {
	return etcd.NewClient(n.dialer(), clientURL, config)
}

// Agent implements Network.
func (n DirectNetwork) Agent(credentials agent.Credentials, target agent.Target) Agent {
	return agent.NewClient(n.dialer(), credentials, target)
}

// Deliver implements Network.
func (n DirectNetwork) Deliver(ctx context.Context, address string) error {
	return agent.Deliver(ctx, n.dialer(), address, n.Binaries)
}

// Program implements Network.
func (n DirectNetwork) Program(arch string) (agent.Binary, bool) {
	for _, binary := range n.Binaries {
		if binary.Arch == arch {
			return binary, true
		}
	}
	return agent.Binary{}, false
}
