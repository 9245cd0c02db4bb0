package action

import (
	"cmp"
	"context"
	"time"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/hostconfig"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/probe"
)

const (
	// agentStartTimeout is how long a delivered agent has to take over the port.
	agentStartTimeout = 10 * time.Second
	// bestAddressTimeout is how long a host's best address may be silent before a worse one is taken.
	bestAddressTimeout = 10 * time.Second
)

func (e *Executor) prepare(ctx context.Context, m *clusterv1.Machine, _ plan.Step) error {
	config := e.Objects.ConfigOf(m)
	if config == nil {
		return errors.Errorf("its EtcdadmConfig %s is gone", m.Spec.Bootstrap.ConfigRef.Name)
	}
	if inventory.PinOf(m) == "" {
		if err := e.enrol(ctx, m); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 3*probe.AgentTimeout)
	defer cancel()
	return e.agentOf(m).Install(ctx, hostconfig.InstallRequest(config.Spec))
}

// enrol delivers the agent and pins its key. User data stays readable, so its identity is believed
// this once. From then on only the pinned key can name its successor.
func (e *Executor) enrol(ctx context.Context, m *clusterv1.Machine) error {
	if err := e.deliver(ctx, m); err != nil {
		return err
	}
	target, answer := bestToAnswer(ctx, e.Objects.Targets(m), func(t agent.Target) probe.HostAnswer { return e.Connections.Agent(t).Ask(ctx) })
	if answer.Status == nil {
		return errors.Errorf("the agent no longer answers: %v", answer.Err)
	}
	if len(answer.Status.Pin) != 64 {
		return errors.New("the agent reports no key")
	}
	return e.Keyring.EditMachine(ctx, m, func(m *clusterv1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.AgentPinAnnotation, answer.Status.Pin)
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.AddressAnnotation, target.Address)
	})
}

// deliver returns once the Machine's own agent has answered. It tries each address with a receiver, because one that
// is out of date may lead to another new host's.
func (e *Executor) deliver(ctx context.Context, m *clusterv1.Machine) error {
	if e.agentStatus(m) != nil {
		return nil
	}
	var failure error
	for _, target := range e.Objects.Targets(m) {
		if e.Probes.Hosts[target].Rank() == 0 {
			continue
		}
		err := e.deliverTo(ctx, target)
		if err == nil {
			return nil
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

func (e *Executor) deliverTo(ctx context.Context, target agent.Target) error {
	if err := e.Connections.Network().Deliver(ctx, target.Address); err != nil {
		return err
	}
	var answer probe.HostAnswer
	connection := e.Connections.Agent(target)
	_ = wait.PollUntilContextTimeout(ctx, 15*time.Millisecond, agentStartTimeout, false, func(ctx context.Context) (bool, error) {
		answer = connection.Ask(ctx)
		return answer.Status != nil || errors.Is(answer.Err, agent.ErrStranger), nil
	})
	if answer.Status == nil {
		return errors.WithMessage(answer.Err, "the agent was delivered, but does not answer")
	}
	return nil
}

// bestToAnswer asks again once the agent is known to run, and more than once. A member keeps its address for life,
// so neither the order of the probes after the boot nor one lost packet may decide.
func bestToAnswer(ctx context.Context, targets []agent.Target, ask func(agent.Target) probe.HostAnswer) (best agent.Target, answer probe.HostAnswer) {
	better := targets
	_ = wait.PollUntilContextTimeout(ctx, time.Second, bestAddressTimeout, true, func(context.Context) (bool, error) {
		for i, target := range better {
			if next := ask(target); next.Status != nil {
				best, answer, better = target, next, better[:i]
				break
			} else if answer.Status == nil {
				answer = next
			}
		}
		return len(better) == 0 || answer.Status == nil, nil
	})
	return best, answer
}

func (e *Executor) updateAgent(ctx context.Context, m *clusterv1.Machine, _ plan.Step) error {
	binary, _ := e.Connections.Network().Program(e.agentStatus(m).Program.Arch)
	return e.agentOf(m).Update(ctx, binary)
}
