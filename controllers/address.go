package controllers

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
)

var addressTypes = []clusterv1.MachineAddressType{
	clusterv1.MachineInternalIP, clusterv1.MachineExternalIP, clusterv1.MachineInternalDNS, clusterv1.MachineExternalDNS, clusterv1.MachineHostName,
}

// addressesOf falls back on the InfraMachine: Cluster API copies addresses late, and for some providers
// never without a Node.
func (r *Reconciler) addressesOf(ctx context.Context, m *clusterv1.Machine) clusterv1.MachineAddresses {
	ref := m.Spec.InfrastructureRef
	if len(m.Status.Addresses) > 0 || !m.DeletionTimestamp.IsZero() || pinOf(m) != "" || inherited(m) {
		return m.Status.Addresses
	}
	infra, err := r.getForeign(ctx, schema.GroupVersionKind{Group: ref.APIGroup, Kind: ref.Kind}, m.Namespace, ref.Name)
	if err != nil {
		return nil // the Machine's own conditions say what is wrong with its InfraMachine
	}
	entries, _, _ := unstructured.NestedSlice(infra.Object, "status", "addresses")
	var addresses clusterv1.MachineAddresses
	for _, entry := range entries {
		fields, _ := entry.(map[string]any)
		kind, _ := fields["type"].(string)
		address, _ := fields["address"].(string)
		addresses = append(addresses, clusterv1.MachineAddress{Type: clusterv1.MachineAddressType(kind), Address: address})
	}
	return addresses
}

// chooseAddress does not depend on the order of the addresses. It returns "" if none fits.
func chooseAddress(addresses clusterv1.MachineAddresses, network etcdv1.Network) string {
	for _, cidr := range network.AddressCIDRs {
		prefix, _ := netip.ParsePrefix(cidr) // admission has checked it; the zero prefix holds nothing
		if address := lowest(addresses, func(a clusterv1.MachineAddress) bool {
			ip, _ := netip.ParseAddr(canonical(a.Address))
			return prefix.Contains(ip)
		}); address != "" {
			return address
		}
	}
	for _, kind := range addressTypes {
		if len(network.AddressCIDRs) > 0 || (network.AddressType != "" && network.AddressType != string(kind)) {
			continue
		}
		if address := lowest(addresses, func(a clusterv1.MachineAddress) bool { return a.Type == kind }); address != "" {
			return address
		}
	}
	return ""
}

// lowest orders IPv4 before IPv6 before names.
func lowest(addresses clusterv1.MachineAddresses, fits func(clusterv1.MachineAddress) bool) string {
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
	switch {
	case len(ips) > 0:
		return slices.MinFunc(ips, netip.Addr.Compare).String()
	case len(names) > 0:
		return slices.Min(names)
	}
	return ""
}

// canonical returns the one spelling of an address, or "" if no peer could use it.
func canonical(address string) string {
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

func (o *objects) recordedAddress(m *clusterv1.Machine) string {
	if inherited(m) && !annotated(m, etcdv1.AddressAnnotation) {
		return o.inheritedAddress(m)
	}
	return canonical(m.Annotations[etcdv1.AddressAnnotation])
}

// target is where a Machine's agent is expected. Its Address is empty if there is none to expect.
func (o *objects) target(m *clusterv1.Machine) agent.Target {
	if inherited(m) {
		return agent.Target{}
	}
	if pin := pinOf(m); pin != "" {
		return agent.Target{Address: o.recordedAddress(m), Name: m.Name, Pin: pin, NextPin: m.Annotations[etcdv1.NextAgentPinAnnotation]}
	}
	return agent.Target{Address: chooseAddress(o.addresses[m.Name], o.etcd.Spec.Network), Name: m.Name}
}

// movedTarget is where the agent would be if the host has lost the address that its member uses.
func (o *objects) movedTarget(m *clusterv1.Machine) agent.Target {
	target, addresses := o.target(m), o.addresses[m.Name]
	if target.Pin == "" || slices.ContainsFunc(addresses, func(a clusterv1.MachineAddress) bool { return canonical(a.Address) == target.Address }) {
		return agent.Target{}
	}
	target.Address = chooseAddress(addresses, o.etcd.Spec.Network)
	return target
}

func describeAddresses(addresses clusterv1.MachineAddresses) string {
	var texts []string
	for _, a := range addresses[:min(len(addresses), 16)] {
		texts = append(texts, fmt.Sprintf("%s %s", a.Type, agent.Printable(a.Address)))
	}
	slices.Sort(texts)
	return strings.Join(texts, ", ")
}

func clientURL(address string) string { return hostURL(address, agent.ClientPort) }
func peerURL(address string) string   { return hostURL(address, agent.PeerPort) }

func hostURL(address string, port int) string {
	if address == "" {
		return ""
	}
	return "https://" + net.JoinHostPort(address, strconv.Itoa(port))
}

// hostOf returns "" unless the URL has a usable host and port.
func hostOf(endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil {
		return ""
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); err != nil || port == 0 {
		return ""
	}
	return canonical(u.Hostname())
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}
