package controlplane

import (
	"context"
	"fmt"
	"net"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/balancer"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

// behindService lists the ready endpoints of the headless Service, with their port.
func (c cluster) behindService(ctx context.Context) (addresses []string) {
	list := &discoveryv1.EndpointSliceList{}
	if c.Lab.Client.List(ctx, list, client.InNamespace(c.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: c.EtcdName}) != nil {
		return nil // The client connects again.
	}
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if *endpoint.Conditions.Ready {
				addresses = append(addresses, net.JoinHostPort(endpoint.Addresses[0], fmt.Sprint(*slice.Ports[0].Port)))
			}
		}
	}
	return addresses
}

func (c cluster) expectMembersBehindService() {
	c.t.Helper()
	var members []string
	for _, h := range c.etcdHosts() {
		members = append(members, net.JoinHostPort(h.Address().String(), "2379"))
	}
	c.Expect(members).To(HaveLen(3))
	c.Eventually(c.behindService).WithArguments(c.ctx).Should(ConsistOf(members))
}

// The hosts are containers because an EndpointSlice takes no loopback address.
func TestLongStableEndpoints(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	prerequisite.Require(t, lab.ContainersAvailable())
	address := shared.FreeAddress()
	stable := []string{"https://" + address}
	c := shared.draft(t, lab.ClusterOptions{
		Name: "stable", Replicas: 3, Host: labv1.LabMachineSpec{HostKind: labv1.Container},
		Edit: func(etcd *etcdv1.EtcdadmCluster) {
			etcd.Spec.Network = etcdv1.Network{StableEndpoints: stable, DrainSeconds: new(int32(2))}
		},
	})
	c.must(balancer.Serve(c.ctx, address, c.behindService))
	c.create(c.drafted.all()...)
	c.awaitHandedOver()
	c.Expect(read[corev1.Service](c, c.EtcdName).Spec.ClusterIP).To(Equal(corev1.ClusterIPNone))
	c.expectMembersBehindService()

	old, generation, writer := c.etcdMachines(), c.controlPlane().Generation, c.startWriter()
	c.roll()
	c.awaitHandedOver()
	c.Expect(c.etcdMachines()).NotTo(ContainElement(BeElementOf(old)))
	c.expectMembersBehindService()
	c.expectNoneLost(writer)
	c.Expect(c.endpoints()).To(Equal(stable))
	c.Expect(c.controlPlane().Generation).To(Equal(generation))
	c.expectMachinesWith(stable)
}
