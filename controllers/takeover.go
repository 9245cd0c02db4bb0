package controllers

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

// inherited is true for a Machine that etcdadm-controller made, before and after it is taken over.
func inherited(m *clusterv1.Machine) bool {
	return pinOf(m) == "" && (annotated(m, etcdv1.TakenOverAnnotation) || !annotated(m, etcdv1.RevisionAnnotation))
}

// inheritedAddress is the one that the predecessor published, so that the list stays and no control plane rolls.
func (o *objects) inheritedAddress(m *clusterv1.Machine) string {
	published := strings.Split(o.etcd.Status.Endpoints, ",")
	if addresses := ascending(m.Status.Addresses, func(a clusterv1.MachineAddress) bool {
		return slices.Contains(published, clientURL(canonical(a.Address)))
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
		if address := canonical(a.Address); address != "" && inherited(m) {
			urls = append(urls, peerURL(address))
		}
	}
	return urls
}

// takeOver counts a member that has joined as made from today's spec, so that it is not rolled until that changes.
func (p *pass) takeOver(m *clusterv1.Machine) {
	if !inherited(m) {
		return
	}
	if address := p.recordedAddress(m); address != "" {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, etcdv1.AddressAnnotation, address)
	}
	if annotated(m, etcdv1.TakenOverAnnotation) {
		return
	}
	spec := &p.etcd.Spec
	m.Annotations = merged(m.Annotations, map[string]string{
		etcdv1.TakenOverAnnotation: "true",
		etcdv1.TemplateAnnotation:  formatTemplate(spec.InfrastructureTemplate),
		etcdv1.CreatedAtAnnotation: m.CreationTimestamp.UTC().Format(time.RFC3339),
	})
	if isReady(m) {
		// Its certificate names no stable endpoint, so asking for those asks for a rollout.
		m.Annotations[etcdv1.RevisionAnnotation] = revision(blueprint{template: spec.InfrastructureTemplate, config: spec.EtcdadmConfigSpec})
	}
}
