package inventory

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

var addressTypes = []clusterv1.MachineAddressType{
	clusterv1.MachineInternalIP, clusterv1.MachineExternalIP, clusterv1.MachineInternalDNS, clusterv1.MachineExternalDNS, clusterv1.MachineHostName,
}

// maxCandidates bounds the addresses at which one new host is looked for.
const maxCandidates = 8

// Candidates returns the addresses that fit the network, best first, whatever their order was.
// A name is used only if no IP address fits.
func Candidates(addresses clusterv1.MachineAddresses, network etcdv1.Network) []string {
	var all []string
	for _, cidr := range network.AddressCIDRs {
		prefix, _ := netip.ParsePrefix(cidr) // admission has checked it; the zero prefix holds nothing
		all = append(all, ascending(addresses, func(a clusterv1.MachineAddress) bool {
			ip, _ := netip.ParseAddr(canonical(a.Address))
			return prefix.Contains(ip)
		})...)
	}
	for _, kind := range addressTypes {
		if len(network.AddressCIDRs) == 0 && (network.AddressType == "" || network.AddressType == string(kind)) {
			all = append(all, ascending(addresses, func(a clusterv1.MachineAddress) bool { return a.Type == kind })...)
		}
	}
	var best []string
	hasIP := slices.ContainsFunc(all, isIP)
	for _, address := range all {
		if isIP(address) == hasIP && !slices.Contains(best, address) && len(best) < maxCandidates {
			best = append(best, address)
		}
	}
	return best
}

func isIP(address string) bool {
	_, err := netip.ParseAddr(address)
	return err == nil
}

// ascending orders IPv4 before IPv6 before names.
func ascending(addresses clusterv1.MachineAddresses, fits func(clusterv1.MachineAddress) bool) []string {
	var ips []netip.Addr
	var names []string
	for _, a := range addresses {
		address := canonical(a.Address)
		if address == "" || !fits(a) {
			continue
		}
		if ip, err := netip.ParseAddr(address); err == nil {
			ips = append(ips, ip)
		} else {
			names = append(names, address)
		}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	slices.Sort(names)
	var sorted []string
	for _, ip := range ips {
		sorted = append(sorted, ip.String())
	}
	return append(sorted, names...)
}

// canonical returns the one spelling of an address, or "" if no peer could use it.
func canonical(address string) string {
	if prefix, err := netip.ParsePrefix(address); err == nil {
		address = prefix.Addr().String()
	}
	if ip, err := netip.ParseAddr(address); err == nil {
		if ip = ip.Unmap(); ip.Zone() != "" || (!ip.IsGlobalUnicast() && !ip.IsLoopback()) {
			return ""
		}
		return ip.String()
	}
	name := strings.ToLower(strings.TrimSuffix(address, "."))
	if len(validation.IsDNS1123Subdomain(name)) > 0 || strings.Trim(name, "0123456789.") == "" {
		return ""
	}
	return name
}

// unenrolled is true for a Machine whose agent has never been pinned.
func (o *Objects) unenrolled(m *clusterv1.Machine) bool {
	return PinOf(m) == "" && !TakenOver(m) && MemberIDOf(m) == 0 && !IsReady(m) && m.Name != o.Record.Seed
}

// RecordedAddress is the one in the member's URLs. Before enrolment the annotation is only a person's word.
func (o *Objects) RecordedAddress(m *clusterv1.Machine) string {
	switch {
	case o.unenrolled(m):
		return ""
	case TakenOver(m) && !Annotated(m, etcdv1.AddressAnnotation):
		return o.takenOverAddress(m)
	}
	return canonical(m.Annotations[etcdv1.AddressAnnotation])
}

// Targets are where a Machine's agent is expected, best first. A wrong address among them can do no harm:
// only the host with the one-time key from this Machine's user data is ever pinned.
func (o *Objects) Targets(m *clusterv1.Machine) []agent.Target {
	if TakenOver(m) || o.Unsealed(m) {
		return nil
	}
	if pin := PinOf(m); pin != "" {
		return []agent.Target{{Address: o.RecordedAddress(m), Name: m.Name, Pin: pin, NextPin: m.Annotations[etcdv1.NextAgentPinAnnotation]}}
	}
	addresses, network := o.AddressesOf(m), o.Etcd.Spec.Network
	if given, set := m.Annotations[etcdv1.AddressAnnotation]; set {
		addresses, network.AddressType = clusterv1.MachineAddresses{{Type: clusterv1.MachineInternalIP, Address: given}}, ""
	}
	var targets []agent.Target
	for _, address := range Candidates(addresses, network) {
		targets = append(targets, agent.Target{Address: address, Name: m.Name})
	}
	return targets
}

// MovedTarget is where the agent would be if the host has lost the address that its member uses.
func (o *Objects) MovedTarget(m *clusterv1.Machine) agent.Target {
	if PinOf(m) == "" || o.Unsealed(m) {
		return agent.Target{}
	}
	target, addresses := o.Targets(m)[0], o.AddressesOf(m)
	if slices.ContainsFunc(addresses, func(a clusterv1.MachineAddress) bool { return canonical(a.Address) == target.Address }) {
		return agent.Target{}
	}
	target.Address = cmp.Or(Candidates(addresses, o.Etcd.Spec.Network)...)
	return target
}

// AddressesToTry falls back on the provider's addresses for a host whose member's own is not known.
func (o *Objects) AddressesToTry(recorded string, reported clusterv1.MachineAddresses) []string {
	if recorded != "" {
		return []string{recorded}
	}
	return Candidates(reported, o.Etcd.Spec.Network)
}

func describeAddresses(addresses clusterv1.MachineAddresses) string {
	var texts []string
	for _, a := range addresses[:min(len(addresses), 16)] {
		texts = append(texts, fmt.Sprintf("%s %s", a.Type, errtext.Printable(a.Address)))
	}
	slices.Sort(texts)
	return strings.Join(texts, ", ")
}

// ClientURL is empty without an address.
func ClientURL(address string) string { return hostURL(address, agent.ClientPort) }

// PeerURL is empty without an address.
func PeerURL(address string) string { return hostURL(address, agent.PeerPort) }

func hostURL(address string, port int) string {
	if address == "" {
		return ""
	}
	return "https://" + net.JoinHostPort(address, strconv.Itoa(port))
}

// HostOf returns "" unless the URL has a usable host and port.
func HostOf(endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil {
		return ""
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); err != nil || port == 0 {
		return ""
	}
	return canonical(u.Hostname())
}

// SplitList reads a comma-separated list.
func SplitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}
