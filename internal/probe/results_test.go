package probe

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// threeAddresses has one new Machine, whose agent answers at the addresses with no error.
func threeAddresses(answers map[string]error) (*inventory.Objects, Results, *clusterv1.Machine) {
	m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "m", Annotations: map[string]string{etcdv1.RevisionAnnotation: "r"}}}
	for _, address := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3"} {
		m.Status.Addresses = append(m.Status.Addresses, clusterv1.MachineAddress{Type: clusterv1.MachineInternalIP, Address: address})
	}
	o := &inventory.Objects{Etcd: &etcdv1.EtcdadmCluster{}, Machines: []*clusterv1.Machine{m}}
	r := Results{Hosts: map[agent.Target]HostAnswer{}}
	for address, err := range answers {
		answer := HostAnswer{Err: err}
		if err == nil {
			answer.Status = &agent.Status{}
		}
		r.Hosts[agent.Target{Address: address, Name: m.Name}] = answer
	}
	return o, r, m
}

func TestAnAddressThatAnswersIsPreferred(t *testing.T) {
	for want, answers := range map[string]map[string]error{
		"192.0.2.1": {"192.0.2.2": agent.ErrStranger},
		"192.0.2.2": {"192.0.2.1": agent.ErrStranger, "192.0.2.2": agent.ErrNotDelivered, "192.0.2.3": agent.ErrNotDelivered},
		"192.0.2.3": {"192.0.2.1": agent.ErrNotDelivered, "192.0.2.2": agent.ErrNotListening, "192.0.2.3": nil},
	} {
		o, r, m := threeAddresses(answers)
		NewWithT(t).Expect(r.Target(o, m).Address).To(Equal(want))
	}
}

func TestTheAddressAnnotation(t *testing.T) {
	g := NewWithT(t)
	o, r, m := threeAddresses(map[string]error{"192.0.2.1": nil})
	m.Annotations[etcdv1.AddressAnnotation] = "198.51.100.7"
	g.Expect(o.Targets(m)).To(ConsistOf(HaveField("Address", "198.51.100.7")))
	g.Expect(o.RecordedAddress(m)).To(BeEmpty(), "it is no member's address before the agent is pinned")

	o.Etcd.Spec.Network.AddressCIDRs = []string{"192.0.2.0/24"}
	g.Expect(o.Targets(m)).To(BeEmpty())
	g.Expect(r.viewHost(o, m, nil).Detail).To(And(ContainSubstring(etcdv1.AddressAnnotation), ContainSubstring("addressCIDRs")))

	m.Annotations[etcdv1.AgentPinAnnotation] = "pin"
	g.Expect(r.Target(o, m).Address).To(Equal("198.51.100.7"), "a member keeps its address")
	g.Expect(o.RecordedAddress(m)).To(Equal("198.51.100.7"))
}

func TestWhatAnAgentsPortSaysOfItsHost(t *testing.T) {
	const address, moved = "198.51.100.7", "192.0.2.1"
	running := HostAnswer{Status: &agent.Status{Etcd: agent.EtcdStatus{State: agent.EtcdRunning}}}
	for name, test := range map[string]struct {
		answers map[string]HostAnswer
		stage   plan.Stage
		detail  string
	}{
		"etcd runs":        {map[string]HostAnswer{address: running}, plan.HostRunning, ""},
		"its data is gone": {map[string]HostAnswer{address: {Status: &agent.Status{Etcd: agent.EtcdStatus{State: agent.EtcdDataLost}}}}, plan.HostLost, "data is gone"},
		"no answer":        {nil, plan.HostSilent, "does not answer"},
		"a refusal":        {map[string]HostAnswer{address: {Err: agent.ErrNotListening}}, plan.HostSilent, "Nothing listens"},
		"no agent":         {map[string]HostAnswer{address: {Err: agent.ErrNotDelivered}}, plan.HostStranger, "wiped"},
		"another key":      {map[string]HostAnswer{address: {Err: agent.ErrStranger}}, plan.HostStranger, agent.ErrStranger.Error()},
		"another address":  {map[string]HostAnswer{moved: running}, plan.HostLost, "has changed from " + address + " to " + moved},
	} {
		o, r, m := threeAddresses(nil)
		m.Annotations[etcdv1.AddressAnnotation], m.Annotations[etcdv1.AgentPinAnnotation] = address, "pin"
		for at, answer := range test.answers {
			r.Hosts[agent.Target{Address: at, Name: m.Name, Pin: "pin"}] = answer
		}
		NewWithT(t).Expect(r.View(o, nil).Hosts).To(ConsistOf(And(HaveField("Stage", test.stage), HaveField("Detail", ContainSubstring(test.detail)))), name)
	}
}
