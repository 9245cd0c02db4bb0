package controllers

import (
	"context"
	"crypto/tls"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// Network is the reconciler's way to hosts.
type Network interface {
	Member(clientURL string, config *tls.Config) Member
	Agent(credentials agent.Credentials, target agent.Target) Agent
	Deliver(ctx context.Context, address string) error
}

// Member is etcd at one client URL.
type Member interface {
	Probe(ctx context.Context) etcd.Probe
	Traffic(ctx context.Context) (etcd.Traffic, error)
	Touch(ctx context.Context) error
	AddLearner(ctx context.Context, peerURL string) error
	Promote(ctx context.Context, id plan.ID) error
	MoveLeader(ctx context.Context, id plan.ID) error
	Remove(ctx context.Context, id plan.ID) error
	Close()
}

// Agent is the agent on one host.
type Agent interface {
	Status(ctx context.Context) (agent.Status, error)
	Install(ctx context.Context, request agent.InstallRequest) error
	Reach(ctx context.Context, request agent.ReachRequest) error
	Start(ctx context.Context, request agent.StartRequest) error
	Close()
}

// DirectNetwork dials hosts from the manager's own network.
type DirectNetwork struct {
	// Binaries are the agents to deliver.
	Binaries []agent.Binary
}

// Member implements Network.
func (DirectNetwork) Member(clientURL string, config *tls.Config) Member {
	return etcd.NewClient(clientURL, config)
}

// Agent implements Network.
func (DirectNetwork) Agent(credentials agent.Credentials, target agent.Target) Agent {
	return agent.NewClient(credentials, target)
}

// Deliver implements Network.
func (n DirectNetwork) Deliver(ctx context.Context, address string) error {
	return agent.Deliver(ctx, address, n.Binaries)
}
