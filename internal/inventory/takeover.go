package inventory

import (
	"slices"
	"strings"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// TakenOver is true for a Machine that etcdadm-controller made, before and after it is taken over.
func TakenOver(m *clusterv1.Machine) bool {
	return PinOf(m) == "" && (Annotated(m, etcdv1.TakenOverAnnotation) || !Annotated(m, etcdv1.RevisionAnnotation))
}

// takenOverAddress is the one that the predecessor published, so that the list stays and no control plane rolls.
func (o *Objects) takenOverAddress(m *clusterv1.Machine) string {
	published := strings.Split(o.Etcd.Status.Endpoints, ",")
	if addresses := ascending(m.Status.Addresses, func(a clusterv1.MachineAddress) bool {
		return slices.Contains(published, ClientURL(canonical(a.Address)))
	}); len(addresses) > 0 {
		return addresses[0]
	}
	for _, kind := range []clusterv1.MachineAddressType{clusterv1.MachineExternalDNS, clusterv1.MachineExternalIP, clusterv1.MachineInternalDNS, clusterv1.MachineInternalIP} {
		if i := slices.IndexFunc(m.Status.Addresses, func(a clusterv1.MachineAddress) bool { return a.Type == kind && canonical(a.Address) != "" }); i >= 0 {
			return canonical(m.Status.Addresses[i].Address)
		}
	}
	return ""
}

func otherPeerURLs(m *clusterv1.Machine) []string {
	var urls []string
	for _, a := range m.Status.Addresses {
		if address := canonical(a.Address); address != "" && TakenOver(m) {
			urls = append(urls, PeerURL(address))
		}
	}
	return urls
}
