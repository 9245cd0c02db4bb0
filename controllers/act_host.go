package controllers

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	// agentStartTimeout is how long a delivered agent has to take over the port.
	agentStartTimeout = 10 * time.Second
	// bestAddressTimeout is how long a host's best address may be silent before a worse one is taken.
	bestAddressTimeout = 10 * time.Second
)

func (p *pass) prepare(ctx context.Context, m *clusterv1.Machine) error {
	config := p.configOf(m)
	if config == nil {
		return errors.Errorf("its EtcdadmConfig %s is gone", m.Spec.Bootstrap.ConfigRef.Name)
	}
	if pinOf(m) == "" {
		if err := p.enrol(ctx, m); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 3*agentTimeout)
	defer cancel()
	return p.agentOf(m).Install(ctx, bootstrap.InstallRequest(config.Spec))
}

// enrol delivers the agent and pins its key. User data stays readable, so its identity is believed
// this once. From then on only the pinned key can name its successor.
func (p *pass) enrol(ctx context.Context, m *clusterv1.Machine) error {
	if err := p.deliver(ctx, m); err != nil {
		return err
	}
	target, answer := bestToAnswer(ctx, p.targets(m), func(t agent.Target) hostAnswer { return p.memory.links.agent(t).ask(ctx) })
	if answer.status == nil {
		return errors.Errorf("the agent no longer answers: %v", answer.err)
	}
	if len(answer.status.Pin) != 64 {
		return errors.New("the agent reports no key")
	}
	return p.editMachine(ctx, m, func(m *clusterv1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.AgentPinAnnotation, answer.status.Pin)
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.AddressAnnotation, target.Address)
	})
}

// deliver returns once the Machine's own agent has answered. It tries each address with a receiver, because one that
// is out of date may lead to another new host's.
func (p *pass) deliver(ctx context.Context, m *clusterv1.Machine) error {
	if p.agentStatus(m) != nil {
		return nil
	}
	var failure error
	for _, target := range p.targets(m) {
		if p.facts.hosts[target].promise() == 0 {
			continue
		}
		err := p.deliverTo(ctx, target)
		if err == nil {
			return nil
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

func (p *pass) deliverTo(ctx context.Context, target agent.Target) error {
	if err := p.Network.Deliver(ctx, target.Address); err != nil {
		return err
	}
	var answer hostAnswer
	link := p.memory.links.agent(target)
	_ = wait.PollUntilContextTimeout(ctx, 15*time.Millisecond, agentStartTimeout, false, func(ctx context.Context) (bool, error) {
		answer = link.ask(ctx)
		return answer.status != nil || errors.Is(answer.err, agent.ErrStranger), nil
	})
	if answer.status == nil {
		return errors.WithMessage(answer.err, "the agent was delivered, but does not answer")
	}
	return nil
}

// bestToAnswer asks again once the agent is known to run, and more than once. A member keeps its address for life,
// so neither the order of the probes after the boot nor one lost packet may decide.
func bestToAnswer(ctx context.Context, targets []agent.Target, ask func(agent.Target) hostAnswer) (best agent.Target, answer hostAnswer) {
	better := targets
	_ = wait.PollUntilContextTimeout(ctx, time.Second, bestAddressTimeout, true, func(context.Context) (bool, error) {
		for i, target := range better {
			if next := ask(target); next.status != nil {
				best, answer, better = target, next, better[:i]
				break
			} else if answer.status == nil {
				answer = next
			}
		}
		return len(better) == 0 || answer.status == nil, nil
	})
	return best, answer
}

func (p *pass) signMember(m *clusterv1.Machine, keys agent.PublicKeys) (agent.Certificates, error) {
	hosts := []string{p.recordedAddress(m)}
	for _, endpoint := range aliasesOf(m) {
		hosts = append(hosts, hostOf(endpoint))
	}
	return p.memory.links.ca.signMember(m.Name, hosts, keys, p.validity())
}

// trustRequest also turns on the check of the peers' name, which a member lacks that joined beside peers whose
// certificates we did not sign. Until their CA is dropped, whoever has its key could sign that name too.
func (p *pass) trustRequest() agent.TrustRequest {
	request := agent.TrustRequest{CA: p.memory.links.ca.bundle()}
	if _, listing := p.serving(p.facts.members); len(listing.Members) > 0 && !slices.ContainsFunc(listing.Members, p.foreignPeer) {
		request.PeerCommonNames = []string{pki.PeerCommonName}
	}
	return request
}

// foreignPeer is true for a member whose certificate we did not sign, and whose name we do not know.
func (p *pass) foreignPeer(peer plan.Member) bool {
	m := p.machineOf(peer.ID)
	return m == nil || inherited(m)
}

// start signs the host's keys and has the agent start etcd.
func (p *pass) start(ctx context.Context, m *clusterv1.Machine, step plan.Step) error {
	target, status := p.target(m), p.agentStatus(m)
	certificates, err := p.signMember(m, status.Keys)
	if err != nil {
		return err
	}
	request := agent.StartRequest{
		Mode: agent.StartJoin, Name: m.Name,
		// A joiner takes the cluster ID from its peers, so its token only has to stay the same, and to open any fence.
		ClusterToken: cmp.Or(status.Fence.Token, p.record.ClusterID.String()),
		PeerURL:      peerURL(target.Address), ClientURL: clientURL(target.Address),
		PeerCommonNames: []string{pki.PeerCommonName},
		Certificates:    certificates,
	}
	switch step.Action {
	case plan.StartSeed:
		request.Mode, request.ClusterToken = agent.StartSeed, p.record.Token
	case plan.StartRestored:
		request.Mode, request.ClusterToken = agent.StartRestored, step.Token
	}
	if request.Mode != agent.StartJoin {
		request.Peers = []agent.Peer{{Name: m.Name, URL: request.PeerURL}}
	}
	for _, peer := range step.Peers {
		name := cmp.Or(peer.Name, peer.ID.String())
		if peer.ID == step.Member {
			name = m.Name
		} else if p.foreignPeer(peer) {
			request.PeerCommonNames = nil
		}
		for url := range strings.SplitSeq(peer.PeerURL, ",") {
			request.Peers = append(request.Peers, agent.Peer{Name: name, URL: url})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, agentStartTimeout)
	defer cancel()
	return p.memory.links.agent(target).Start(ctx, request)
}
