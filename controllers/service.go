package controllers

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const clientPortName = "etcd-client"

// serviceName is the EtcdadmCluster's name, where a Service may have that.
func serviceName(etcdClusterName string) string {
	name := strings.ReplaceAll(etcdClusterName, ".", "-")
	if name[0] < 'a' {
		name = "etcd-" + name
	}
	return strings.TrimRight(name[:min(len(name), validation.DNS1035LabelMaxLength)], "-")
}

// reportService keeps a headless Service of the members that clients should use, for DNS or a load balancer
// to follow. If no member is known to be healthy it stays as it is: the fault may be the manager's own.
func (p *pass) reportService(ctx context.Context, report plan.Report) error {
	members := p.membersToOffer(report)
	if len(members) == 0 || len(p.record.Endpoints) == 0 {
		return nil
	}
	name := serviceName(p.etcd.Name)
	service, err := getLabelled[corev1.Service](ctx, p.Reconciler, p.etcd.Namespace, name)
	switch {
	case err != nil:
		return err
	case service == nil:
		err = p.Client.Create(ctx, &corev1.Service{ObjectMeta: p.dependent(name), Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone,
			Ports:     []corev1.ServicePort{{Name: clientPortName, Port: agent.ClientPort, TargetPort: intstr.FromInt32(agent.ClientPort)}},
		}})
	case service.Labels[etcdv1.EtcdClusterLabel] != p.etcd.Name:
		return nil // somebody else's
	}
	for _, family := range []discoveryv1.AddressType{discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6} {
		if err == nil {
			err = p.reportSlice(ctx, name, family, members)
		}
	}
	return err
}

// membersToOffer are the healthy voters that stay or, while there is none, those that are leaving.
func (p *pass) membersToOffer(report plan.Report) []plan.Machine {
	var staying, leaving []plan.Machine
	for i, m := range p.view.Machines {
		switch state := report.Members[i]; {
		case state.Member == nil || state.Member.Learner || state.Health != plan.Healthy:
		case m.Deleting || m.Ownership == plan.Released:
			leaving = append(leaving, m)
		default:
			staying = append(staying, m)
		}
	}
	if len(staying) == 0 {
		return leaving
	}
	return staying
}

func (p *pass) reportSlice(ctx context.Context, service string, family discoveryv1.AddressType, members []plan.Machine) error {
	var endpoints []discoveryv1.Endpoint
	for _, m := range members {
		// The API server takes neither names nor loopback addresses.
		ip, err := netip.ParseAddr(p.recordedAddress(p.machine(m.Name)))
		if err == nil && !ip.IsLoopback() && ip.Is4() == (family == discoveryv1.AddressTypeIPv4) {
			endpoints = append(endpoints, discoveryv1.Endpoint{Addresses: []string{ip.String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}})
		}
	}
	slices.SortFunc(endpoints, func(a, b discoveryv1.Endpoint) int { return strings.Compare(a.Addresses[0], b.Addresses[0]) })

	name := service + "-" + strings.ToLower(string(family))
	slice, err := get[discoveryv1.EndpointSlice](ctx, p.Client, p.etcd.Namespace, name)
	switch {
	case slice != nil:
		return p.edit(ctx, slice, func() { slice.Endpoints = endpoints })
	case err != nil || len(endpoints) == 0:
		return err
	}
	slice = &discoveryv1.EndpointSlice{
		ObjectMeta: p.dependent(name), AddressType: family, Endpoints: endpoints,
		Ports: []discoveryv1.EndpointPort{{Name: new(clientPortName), Port: new(int32(agent.ClientPort))}},
	}
	slice.Labels[discoveryv1.LabelServiceName], slice.Labels[discoveryv1.LabelManagedBy] = service, etcdv1.GroupVersion.Group
	return p.relabel(ctx, slice, p.Client.Create(ctx, slice))
}

// dependent is the metadata of an object that the EtcdadmCluster controls.
func (o *objects) dependent(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: o.etcd.Namespace, Name: name, Labels: o.labels(), OwnerReferences: []metav1.OwnerReference{o.controllerRef()}}
}
