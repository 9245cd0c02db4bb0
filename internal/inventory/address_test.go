package inventory

import (
	"math/rand/v2"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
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
			NewWithT(t).Expect(strings.Join(Candidates(addresses, network), " ")).To(Equal(want))
		}
	}
}

// An address goes into URLs, certificates and etcd's flags, and must come out of each as it went in.
func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"192.0.2.1", "::ffff:192.0.2.1", "2001:db8::1%eth0", "A.example.", "a,b=https://c", "1.2.3", "192.0.2.1/24", "::ffff:192.0.2.1/120", "0.0.0.0", "a b", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, reported string) {
		address := canonical(reported)
		if back := HostOf(ClientURL(address)); back != address || len(SplitList(address)) > 1 {
			t.Fatalf("%q became %q, and then %q", reported, address, back)
		}
	})
}
