package probe

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestOnlyTwoSamplesOfOneLeaderConfirmASilence(t *testing.T) {
	g := NewWithT(t)
	var h peerTraffic
	start := time.Now()
	at := func(seconds time.Duration, leader plan.ID, traffic etcd.Traffic) map[plan.ID]bool {
		return h.update(sample{leader: leader, traffic: traffic, at: start.Add(seconds * time.Second)})
	}
	g.Expect(at(0, 1, etcd.Traffic{2: 10, 3: 10})).To(BeNil())
	g.Expect(at(1, 1, etcd.Traffic{2: 20, 3: 10})).To(BeNil())
	g.Expect(at(2, 1, etcd.Traffic{2: 30, 3: 10})).To(Equal(map[plan.ID]bool{1: true, 2: true, 3: false}))
	g.Expect(at(3, 1, etcd.Traffic{2: 40, 3: 11})).To(HaveKeyWithValue(plan.ID(3), true), "it is back")
	g.Expect(at(4, 2, etcd.Traffic{1: 10, 3: 10})).To(BeNil(), "another leader has other counts")
	g.Expect(at(60, 2, etcd.Traffic{1: 99, 3: 11})).To(BeNil(), "the last sample is too old")
}
