package probe

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// slowMember answers after its delay, or times out if that is too long. The tests run on a fake clock.
type slowMember struct {
	delay   time.Duration
	started time.Time
}

func (m *slowMember) probe(context.Context) (etcd.Probe, bool) {
	const timeout = 2 * time.Second
	delay := m.delay
	m.started = time.Now()
	if time.Sleep(min(delay, timeout)); delay > timeout {
		return etcd.Probe{}, false
	}
	return etcd.Probe{Probe: plan.Probe{Answer: plan.Serving}}, true
}

func TestADeadHostCostsOneTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l targetProber[etcd.Probe]
		member, start := &slowMember{delay: time.Hour}, time.Now()
		for range 11 {
			NewWithT(t).Expect(l.probe(t.Context(), member.probe).Answer).To(Equal(plan.Silent))
		}
		NewWithT(t).Expect(time.Since(start)).To(Equal(2*time.Second + 10*failingWait))
		<-l.pending
	})
}

func TestASuccessIsNeverOlderThanThePass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		var l targetProber[etcd.Probe]
		member := &slowMember{delay: time.Hour}
		l.probe(t.Context(), member.probe)

		member.delay = time.Second
		g.Expect(l.probe(t.Context(), member.probe).Answer).To(Equal(plan.Silent), "a known failure is hardly waited for")
		time.Sleep(time.Second)
		pass := time.Now()
		g.Expect(l.probe(t.Context(), member.probe).Answer).To(Equal(plan.Serving))
		g.Expect(member.started).To(Equal(pass))
	})
}

func TestAnOldFailureIsNotReused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l targetProber[etcd.Probe]
		member := &slowMember{delay: time.Hour}
		l.probe(t.Context(), member.probe)
		time.Sleep(2 * failureLife)
		member.delay = time.Second
		NewWithT(t).Expect(l.probe(t.Context(), member.probe).Answer).To(Equal(plan.Serving))
	})
}

func TestAPanicInAGoroutineEndsOnlyItsPass(t *testing.T) {
	var prober targetProber[HostAnswer]
	for name, work := range map[string]func(){
		"InParallel": func() { InParallel([]int{1, 2}, func(int) int { panic("a bug") }) },
		"a probe":    func() { prober.probe(t.Context(), func(context.Context) (HostAnswer, bool) { panic("a bug") }) },
	} {
		t.Run(name, func(t *testing.T) {
			NewWithT(t).Expect(work).To(PanicWith(MatchRegexp(`(?s)a bug.*target_test\.go`)))
		})
	}
	answer := prober.probe(t.Context(), func(context.Context) (HostAnswer, bool) { return HostAnswer{Err: context.Canceled}, true })
	NewWithT(t).Expect(answer.Err).To(MatchError(context.Canceled), "the next probe runs")
}
