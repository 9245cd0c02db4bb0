package inventory

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/view"
)

// viewOf builds the View of objects whose hosts are silent.
func viewOf(o *Objects, now time.Time, timers view.Timers) plan.View {
	return view.Build(&view.Inputs{
		Now: now, Objects: o.View(now, SpecCheck{}, TemplateCheck{}),
		Probes: view.Probes{Hosts: make([]view.Host, len(o.Machines))}, Memory: view.Memory{Timers: timers},
	})
}

func TestWhichFailureDomainsAreUsed(t *testing.T) {
	g := NewWithT(t)
	o := &Objects{Etcd: &etcdv1.EtcdadmCluster{}, Cluster: &clusterv1.Cluster{}}
	domains := func() string {
		spec := viewOf(o, time.Now(), view.Timers{}).Spec
		return fmt.Sprint(spec.FailureDomains, spec.MissingDomains)
	}
	o.Cluster.Status.FailureDomains = []clusterv1.FailureDomain{{Name: "b", ControlPlane: new(true)}, {Name: "a", ControlPlane: new(true)}, {Name: "w"}}
	unset := o.MachineSpec().Revision()
	for want, listed := range map[string]*[]string{"[a b] []": nil, "[] []": {}, "[a w] [x]": {"x", "w", "a", "a"}} {
		o.Etcd.Spec.MachineTemplate.FailureDomains = listed
		g.Expect(domains()).To(Equal(want))
		g.Expect(o.MachineSpec().Revision()).To(Equal(unset))
	}

	o.Etcd.Spec.MachineTemplate.FailureDomains, o.Cluster.Status.FailureDomains = nil, o.Cluster.Status.FailureDomains[2:]
	g.Expect(domains()).To(Equal("[] []"), "none is marked for the control plane")
}

// Only a former spare may join for the sake of the spread.
func TestOnlyAFormerSpareHasBeenTaken(t *testing.T) {
	g, now := NewWithT(t), time.Now()
	m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-time.Hour))}}
	o := &Objects{Etcd: &etcdv1.EtcdadmCluster{}, Cluster: &clusterv1.Cluster{}, Machines: []*clusterv1.Machine{m}}
	g.Expect(viewOf(o, now, view.Timers{}).Machines[0].TakenAt).To(BeZero())
	m.Annotations = map[string]string{etcdv1.SpareTakenAtAnnotation: now.Format(time.RFC3339Nano)}
	g.Expect(viewOf(o, now, view.Timers{}).Machines[0].TakenAt).To(BeTemporally("==", now))
}

// The first release used failure domains that were not marked for the control plane.
func TestNothingWaitsForFailureDomainsThatAreOnlyUnmarked(t *testing.T) {
	g, now := NewWithT(t), time.Now()
	o := &Objects{
		Etcd: &etcdv1.EtcdadmCluster{}, Cluster: &clusterv1.Cluster{}, Machines: []*clusterv1.Machine{{Spec: clusterv1.MachineSpec{FailureDomain: "a"}}},
	}
	var timers view.Timers
	since := func(now time.Time) time.Time {
		v := viewOf(o, now, timers)
		timers = view.TimersOf(&v)
		return v.NoDomainsSince
	}
	o.Cluster.Status.FailureDomains = []clusterv1.FailureDomain{{Name: "w"}, {Name: "a"}}
	g.Expect(since(now)).To(BeZero())

	o.Cluster.Status.FailureDomains = o.Cluster.Status.FailureDomains[:1]
	g.Expect(since(now)).To(Equal(now))
	g.Expect(since(now.Add(time.Minute))).To(Equal(now))
}
