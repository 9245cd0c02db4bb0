package action

import (
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

func TestHowLongAFailedStepIsHeldBack(t *testing.T) {
	for name, test := range map[string]struct {
		failures int
		took     time.Duration
		want     time.Duration
	}{
		"the first":        {1, time.Minute, firstDelay},
		"the third":        {3, 0, 4 * firstDelay},
		"many":             {30, 0, maxDelay},
		"one that is slow": {2, 20 * time.Second, 40 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, attempt := NewWithT(t), plan.Attempt{Action: plan.Promote}
				var b Backoffs
				for range test.failures {
					b.failed(attempt, "no", test.took)
				}
				g.Expect(b.Lapse(time.Now(), time.Millisecond, time.Millisecond)).To(Equal(time.Millisecond))
				g.Expect(b.Active()).To(HaveKey(attempt), "it outlasts a short pause")
				g.Expect(b.Lapse(time.Now(), time.Hour, time.Millisecond)).To(Equal(test.want))
				g.Expect(b.Active()).To(BeEmpty())
			})
		})
	}
}
