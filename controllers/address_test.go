package controllers

import (
	"math/rand/v2"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

func TestTheAddressDoesNotDependOnTheOrder(t *testing.T) {
	addresses := clusterv1.MachineAddresses{
		{Type: clusterv1.MachineHostName, Address: "Node-1.invalid."},
		{Type: clusterv1.MachineExternalIP, Address: "192.0.2.1"},
		{Type: clusterv1.MachineInternalIP, Address: "fe80::1"},
		{Type: clusterv1.MachineInternalIP, Address: "169.254.0.1"},
		{Type: clusterv1.MachineInternalIP, Address: "2001:DB8:0::1"},
		{Type: clusterv1.MachineInternalIP, Address: "198.51.100.10"},
		{Type: clusterv1.MachineInternalIP, Address: "198.51.100.9/26"},
	}
	for want, network := range map[string]etcdv1.Network{
		"198.51.100.9 198.51.100.10 2001:db8::1 192.0.2.1": {},
		"192.0.2.1":             {AddressType: "ExternalIP"},
		"node-1.invalid":        {AddressType: "Hostname"},
		"2001:db8::1 192.0.2.1": {AddressCIDRs: []string{"203.0.113.0/24", "2001:db8::/32", "192.0.2.0/24", "192.0.0.0/8"}},
		"":                      {AddressCIDRs: []string{"203.0.113.0/24"}},
	} {
		for range 20 {
			rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
			NewWithT(t).Expect(strings.Join(candidates(addresses, network), " ")).To(Equal(want))
		}
	}
}

// threeAddresses is a pass with one new Machine, whose agent answers at the addresses with no error.
func threeAddresses(answers map[string]error) (*pass, *clusterv1.Machine) {
	m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Name: "m", Annotations: map[string]string{etcdv1.RevisionAnnotation: "r"}}}
	for _, address := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3"} {
		m.Status.Addresses = append(m.Status.Addresses, clusterv1.MachineAddress{Type: clusterv1.MachineInternalIP, Address: address})
	}
	p := &pass{objects: &objects{etcd: &etcdv1.EtcdadmCluster{}}, memory: &memory{}, facts: facts{hosts: map[agent.Target]hostAnswer{}}}
	for address, err := range answers {
		answer := hostAnswer{err: err}
		if err == nil {
			answer.status = &agent.Status{}
		}
		p.facts.hosts[agent.Target{Address: address, Name: m.Name}] = answer
	}
	return p, m
}

func TestAnAddressThatAnswersIsPreferred(t *testing.T) {
	for want, answers := range map[string]map[string]error{
		"192.0.2.1": {"192.0.2.2": agent.ErrStranger},
		"192.0.2.2": {"192.0.2.1": agent.ErrStranger, "192.0.2.2": agent.ErrNotDelivered, "192.0.2.3": agent.ErrNotDelivered},
		"192.0.2.3": {"192.0.2.1": agent.ErrNotDelivered, "192.0.2.2": agent.ErrNotListening, "192.0.2.3": nil},
	} {
		p, m := threeAddresses(answers)
		NewWithT(t).Expect(p.target(m).Address).To(Equal(want))
	}
}

func TestTheAddressAnnotation(t *testing.T) {
	g := NewWithT(t)
	p, m := threeAddresses(map[string]error{"192.0.2.1": nil})
	m.Annotations[etcdv1.AddressAnnotation] = "198.51.100.7"
	g.Expect(p.targets(m)).To(ConsistOf(HaveField("Address", "198.51.100.7")))
	g.Expect(p.recordedAddress(m)).To(BeEmpty(), "it is no member's address before the agent is pinned")

	p.etcd.Spec.Network.AddressCIDRs = []string{"192.0.2.0/24"}
	g.Expect(p.targets(m)).To(BeEmpty())
	g.Expect(p.viewHost(m).Detail).To(And(ContainSubstring(etcdv1.AddressAnnotation), ContainSubstring("addressCIDRs")))

	m.Annotations[etcdv1.AgentPinAnnotation] = "pin"
	g.Expect(p.target(m).Address).To(Equal("198.51.100.7"), "a member keeps its address")
	g.Expect(p.recordedAddress(m)).To(Equal("198.51.100.7"))
}

// An address goes into URLs, certificates and etcd's flags, and must come out of each as it went in.
func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1%eth0", "A.example.", "a,b=https://c", "1.2.3", "192.0.2.1/24", "::ffff:192.0.2.1/120", "0.0.0.0", "a b", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, reported string) {
		address := canonical(reported)
		if back := hostOf(clientURL(address)); back != address || len(splitList(address)) > 1 {
			t.Fatalf("%q became %q, and then %q", reported, address, back)
		}
	})
}
