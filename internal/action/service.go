package action

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/editor"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	clientPortName = "etcd-client"
	// dnsTargetAnnotation repeats the addresses for external-dns, which skips endpoints that are not Pods.
	dnsTargetAnnotation = "external-dns.alpha.kubernetes.io/target"
)

// serviceName is the EtcdadmCluster's name, where a Service may have that.
func serviceName(etcdClusterName string) string {
	name := strings.ReplaceAll(etcdClusterName, ".", "-")
	if name[0] < 'a' {
		name = "etcd-" + name
	}
	return strings.TrimRight(name[:min(len(name), validation.DNS1035LabelMaxLength)], "-")
}

// SyncService keeps a headless Service of the members that clients should use, for DNS or a load balancer
// to follow. If no member is known to be healthy it stays as it is: the fault may be the manager's own.
// It returns since when the Service has followed the members, given what the last call returned.
func SyncService(ctx context.Context, e editor.Editor, o *inventory.Objects, v *plan.View, report plan.Report, since time.Time) (time.Time, error) {
	members := v.ServiceMembers(&report)
	if len(members) == 0 || len(o.Record.Endpoints) == 0 {
		return since, nil
	}
	var addresses []netip.Addr
	for _, url := range members {
		// The API server takes no names, and no loopback addresses.
		if ip, err := netip.ParseAddr(inventory.HostOf(url)); err == nil && !ip.IsLoopback() {
			addresses = append(addresses, ip)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)

	name := serviceName(o.Etcd.Name)
	ours, err := keepService(ctx, e, o, name, addresses)
	for _, family := range []discoveryv1.AddressType{discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6} {
		if ours && err == nil {
			err = keepSlice(ctx, e, o, name, family, addresses)
		}
	}
	if !ours || err != nil {
		return time.Time{}, err
	}
	return cmp.Or(since, time.Now()), nil
}

// keepService also takes a Service that a user has declared for the purpose.
func keepService(ctx context.Context, e editor.Editor, o *inventory.Objects, name string, addresses []netip.Addr) (ours bool, err error) {
	var targets []string
	for _, ip := range addresses {
		targets = append(targets, ip.String())
	}
	service, err := inventory.GetLabelled[corev1.Service](ctx, e.Reader, o.Etcd.Namespace, name)
	switch {
	case err != nil:
		return false, err
	case service == nil:
		service = &corev1.Service{ObjectMeta: o.Dependent(name), Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone,
			Ports:     []corev1.ServicePort{{Name: clientPortName, Port: agent.ClientPort, TargetPort: intstr.FromInt32(agent.ClientPort)}},
		}}
		service.Annotations = map[string]string{inventory.GeneratedAnnotation: "true", dnsTargetAnnotation: strings.Join(targets, ",")}
		return true, e.Create(ctx, service)
	case len(service.Spec.Selector) > 0, !o.Marks(service) && !offeredToEtcd(service):
		return false, nil
	case inventory.Annotated(service, inventory.GeneratedAnnotation):
		if err := e.Own(ctx, o, service); err != nil {
			return false, err
		}
	}
	return true, e.Edit(ctx, service, func() {
		inventory.AddLabels(service, o.Labels())
		if service.Spec.ClusterIP == corev1.ClusterIPNone {
			metav1.SetMetaDataAnnotation(&service.ObjectMeta, dnsTargetAnnotation, strings.Join(targets, ","))
		}
	})
}

// offeredToEtcd goes by the name of a port, because a Service may share a cluster's name by chance.
func offeredToEtcd(service *corev1.Service) bool {
	return service.Labels[etcdv1.EtcdClusterLabel] == "" &&
		slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Name == clientPortName })
}

func keepSlice(ctx context.Context, e editor.Editor, o *inventory.Objects, service string, family discoveryv1.AddressType, addresses []netip.Addr) error {
	var endpoints []discoveryv1.Endpoint
	for _, ip := range addresses {
		if ip.Is4() == (family == discoveryv1.AddressTypeIPv4) {
			endpoints = append(endpoints, discoveryv1.Endpoint{Addresses: []string{ip.String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}})
		}
	}

	name := service + "-" + strings.ToLower(string(family))
	slice, err := inventory.Get[discoveryv1.EndpointSlice](ctx, e.Reader.Cache, o.Etcd.Namespace, name)
	if slice == nil && err == nil && len(endpoints) > 0 {
		slice, err = inventory.Get[discoveryv1.EndpointSlice](ctx, e.Reader.Live, o.Etcd.Namespace, name) // it may have lost our label
	}
	labels := map[string]string{discoveryv1.LabelServiceName: service, discoveryv1.LabelManagedBy: etcdv1.GroupVersion.Group}
	switch {
	case slice != nil && !o.Marks(slice):
		return errors.Errorf("the Service %s needs an EndpointSlice named %s, and somebody else's has that name: rename it", service, name)
	case slice != nil:
		if err := e.Own(ctx, o, slice); err != nil {
			return err
		}
		return e.Edit(ctx, slice, func() { slice.Labels, slice.Endpoints = inventory.Merged(slice.Labels, labels), endpoints })
	case err != nil || len(endpoints) == 0:
		return err
	}
	slice = &discoveryv1.EndpointSlice{
		ObjectMeta: o.Dependent(name), AddressType: family, Endpoints: endpoints,
		Ports: []discoveryv1.EndpointPort{{Name: new(clientPortName), Port: new(int32(agent.ClientPort))}},
	}
	inventory.AddLabels(slice, labels)
	return e.Create(ctx, slice)
}
