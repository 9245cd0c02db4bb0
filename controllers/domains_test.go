package controllers

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

func TestWhichFailureDomainsAreUsed(t *testing.T) {
	g := NewWithT(t)
	o := &objects{etcd: &etcdv1.EtcdadmCluster{}, cluster: &clusterv1.Cluster{}}
	o.cluster.Status.FailureDomains = []clusterv1.FailureDomain{{Name: "b", ControlPlane: new(true)}, {Name: "a", ControlPlane: new(true)}, {Name: "w"}}
	unset := revision(o.blueprint())
	for want, listed := range map[string]*[]string{"[a b] []": nil, "[] []": {}, "[a w] [x]": {"x", "w", "a", "a"}} {
		o.etcd.Spec.MachineTemplate.FailureDomains = listed
		g.Expect(fmt.Sprint(o.failureDomains())).To(Equal(want))
		g.Expect(revision(o.blueprint())).To(Equal(unset))
	}

	o.etcd.Spec.MachineTemplate.FailureDomains, o.cluster.Status.FailureDomains = nil, o.cluster.Status.FailureDomains[2:]
	g.Expect(fmt.Sprint(o.failureDomains())).To(Equal("[] []"), "none is marked for the control plane")
}

// The first release used failure domains that were not marked for the control plane.
func TestNothingWaitsForFailureDomainsThatAreOnlyUnmarked(t *testing.T) {
	g, now := NewWithT(t), time.Now()
	p := &pass{memory: &memory{}, objects: &objects{
		cluster: &clusterv1.Cluster{}, machines: []*clusterv1.Machine{{Spec: clusterv1.MachineSpec{FailureDomain: "a"}}},
	}}
	p.cluster.Status.FailureDomains = []clusterv1.FailureDomain{{Name: "w"}, {Name: "a"}}
	g.Expect(p.noDomainsSince(now)).To(BeZero())

	p.cluster.Status.FailureDomains = p.cluster.Status.FailureDomains[:1]
	g.Expect(p.noDomainsSince(now)).To(Equal(now))
	g.Expect(p.noDomainsSince(now.Add(time.Minute))).To(Equal(now))
}
