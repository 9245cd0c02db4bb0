package action

import (
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/probe"
)

func TestAShortSilenceDoesNotCostAHostItsBestAddress(t *testing.T) {
	const never = time.Hour
	for _, tt := range []struct {
		silence map[string]time.Duration
		want    string
		after   time.Duration
	}{
		{nil, "first", 0},
		{map[string]time.Duration{"first": 3 * time.Second}, "first", 3 * time.Second},
		{map[string]time.Duration{"first": never, "second": 3 * time.Second}, "second", bestAddressTimeout},
		{map[string]time.Duration{"first": never, "second": never, "third": never}, "", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			g, start := NewWithT(t), time.Now()
			targets := []agent.Target{{Address: "first"}, {Address: "second"}, {Address: "third"}}
			best, _ := bestToAnswer(t.Context(), targets, func(target agent.Target) probe.HostAnswer {
				if time.Since(start) < tt.silence[target.Address] {
					return probe.HostAnswer{}
				}
				return probe.HostAnswer{Status: &agent.Status{}}
			})
			g.Expect(best.Address).To(Equal(tt.want), "%v", tt.silence)
			g.Expect(time.Since(start)).To(Equal(tt.after), "%v", tt.silence)
		})
	}
}
