package share

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
)

func TestTheFlagNamesOneShard(t *testing.T) {
	g := NewWithT(t)
	for text, want := range map[string]string{"0/4": "0/4", "3 / 4": "3/4", "0/1": ""} {
		var s Shard
		g.Expect(s.Set(text)).To(Succeed())
		g.Expect(s.String()).To(Equal(want))
	}
	for _, text := range []string{"", "2", "4/4", "0/0", "-1/4", "1/1001", "1/2/3", "one/two"} {
		g.Expect(new(Shard).Set(text)).To(MatchError(ContainSubstring("such as 0/4")), text)
	}
}

func TestEachClusterIsInOneShard(t *testing.T) {
	sizes := make([]int, 4)
	for i := range 1000 {
		for index := range sizes {
			if (&Shard{Index: uint64(index), Count: 4}).Has(client.ObjectKey{Namespace: "ns", Name: fmt.Sprint("etcd-", i)}) {
				sizes[index]++
			}
		}
	}
	// Another hash would move clusters between the managers of a fleet while those are upgraded.
	NewWithT(t).Expect(sizes).To(Equal([]int{258, 247, 247, 248}))
}

func TestACacheHoldsOnlyItsShard(t *testing.T) {
	g := NewWithT(t)
	s, names := &Shard{Count: 2}, map[bool]string{}
	for i := 0; len(names) < 2; i++ {
		name := fmt.Sprint("etcd-", i)
		names[s.Has(client.ObjectKey{Namespace: "ns", Name: name})] = name
	}
	machine := func(name string, ours bool) *clusterv1.Machine {
		return &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name), Labels: map[string]string{etcdv1.EtcdClusterLabel: names[ours]}}}
	}
	list := &clusterv1.MachineList{Items: []clusterv1.Machine{*machine("other", false), *machine("own", true)}}
	listed := filter{shard: s, source: &toolscache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) { return list, nil },
	}}
	g.Expect(listed.list(t.Context(), metav1.ListOptions{})).To(HaveField("Items", ConsistOf(HaveField("Name", "own"))))

	events := watch.NewFakeWithChanSize(10, false)
	informer := s.NewInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			return &clusterv1.MachineList{}, nil
		},
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return events, nil },
	}, &clusterv1.Machine{}, 0, toolscache.Indexers{})
	events.Add(machine("other", false))
	events.Add(machine("own", true))
	events.Action(watch.Bookmark, &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1", Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}})
	var deletions atomic.Int32
	g.Expect(informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(any) { deletions.Add(1) }})).Error().NotTo(HaveOccurred())
	go informer.RunWithContext(t.Context())
	g.Eventually(informer.GetStore().ListKeys, "1m").Should(ConsistOf("ns/own"))

	events.Modify(machine("other", false))
	events.Delete(machine("third", false))
	events.Modify(machine("own", false))
	events.Modify(machine("other", true))
	g.Eventually(informer.GetStore().ListKeys, "1m").Should(ConsistOf("ns/other"))
	g.Eventually(deletions.Load, "1m").Should(BeEquivalentTo(1))
	g.Consistently(deletions.Load).Should(BeEquivalentTo(1))
}
