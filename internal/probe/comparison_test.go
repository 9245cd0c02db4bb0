package probe

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// scanningCluster models what hashing does to etcd: the member serves nothing until the scan, which cannot be
// cancelled, has ended and it has caught up. The hash of a compaction costs nothing once that has ended.
type scanningCluster struct {
	size, compacted int64
	scan            time.Duration
	// compactEvery is the API server's interval, if any. failAfter is how many scans work, unless zero.
	compactEvery time.Duration
	failAfter    int
	began        time.Time

	mu                 sync.Mutex
	busyUntil          map[plan.ID]time.Time
	scans, mostStalled int
}

type scanningMember struct {
	Member
	*scanningCluster
	id     plan.ID
	damage uint32
}

func (c *scanningCluster) hashing(damage ...uint32) hashing {
	h := hashing{members: map[plan.ID]Member{}}
	c.busyUntil, c.began = map[plan.ID]time.Time{}, time.Now()
	for i, d := range damage {
		id := plan.ID(i + 1)
		h.voters, h.members[id] = append(h.voters, plan.Member{ID: id, Name: id.String()}), scanningMember{scanningCluster: c, id: id, damage: d}
	}
	return h
}

func (scanningMember) Close() {}

// compactedAt rises by one with each compaction.
func (c *scanningCluster) compactedAt(t time.Time) int64 {
	if c.compactEvery == 0 {
		return c.compacted
	}
	return c.compacted + int64(t.Sub(c.began)/c.compactEvery)
}

func (m scanningMember) Compacted(context.Context, int64) (int64, error) {
	return m.compactedAt(time.Now()), nil
}

func (m scanningMember) Probe(context.Context) etcd.Probe {
	m.mu.Lock()
	defer m.mu.Unlock()
	if time.Now().Before(m.busyUntil[m.id]) {
		return etcd.Probe{}
	}
	return etcd.Probe{Probe: plan.Probe{Answer: plan.Serving, MemberID: m.id, Revision: 100, Size: m.size}}
}

func (m scanningMember) Hash(ctx context.Context, revision int64) (etcd.Hash, error) {
	const compactionTime = 40 * time.Second
	if revision <= m.compactedAt(time.Now().Add(-compactionTime)) {
		return etcd.Hash{Value: m.damage, Span: etcd.Span{Compacted: revision - 1, Revision: revision}}, nil
	}
	hash := etcd.Hash{Value: m.damage, Span: etcd.Span{Compacted: m.compactedAt(time.Now()), Revision: revision}}
	m.mu.Lock()
	if m.scans++; m.failAfter > 0 && m.scans > m.failAfter {
		m.mu.Unlock()
		return etcd.Hash{}, errors.New("it has failed")
	}
	m.busyUntil[m.id] = time.Now().Add(m.scan + time.Second)
	stalled := 0
	for _, until := range m.busyUntil {
		if time.Now().Before(until) {
			stalled++
		}
	}
	m.mostStalled = max(m.mostStalled, stalled)
	m.mu.Unlock()
	select {
	case <-time.After(m.scan):
		return hash, nil
	case <-ctx.Done():
		return etcd.Hash{}, ctx.Err()
	}
}

func TestComparingStallsOneMemberAtMost(t *testing.T) {
	for name, test := range map[string]struct {
		cluster       *scanningCluster
		damage        []uint32
		lastCompacted *int64
		scans         int
		failure       string
	}{
		"8 GB on a slow disk":             {cluster: &scanningCluster{size: 8 << 30, scan: 4 * time.Minute}, damage: []uint32{0, 0, 0}, scans: 3},
		"a difference is looked at twice": {cluster: &scanningCluster{scan: time.Second}, damage: []uint32{0, 7, 0}, scans: 6},
		"six of 8 GB meet a compaction": {
			cluster: &scanningCluster{size: 8 << 30, scan: 80 * time.Second, compacted: 50, compactEvery: 5 * time.Minute}, damage: []uint32{0, 0, 0, 0, 0, 0}, scans: 5,
		},
		"and so does a difference among them": {
			cluster: &scanningCluster{size: 8 << 30, scan: 80 * time.Second, compacted: 50, compactEvery: 5 * time.Minute}, damage: []uint32{0, 7, 0, 0, 0, 0}, scans: 9,
		},
		"a difference is kept if the second look fails": {cluster: &scanningCluster{scan: time.Second, failAfter: 3}, damage: []uint32{0, 7, 0}, scans: 4, failure: "has failed"},
		"a timeout spares the others":                   {cluster: &scanningCluster{scan: time.Hour}, damage: []uint32{0, 0, 0}, scans: 1, failure: "did not hash its data within 25s"},
		"at rest the compaction's will do":              {cluster: &scanningCluster{compacted: 50, scan: time.Second}, damage: []uint32{0, 0, 0}, lastCompacted: new(int64(40))},
		"but only once":                                 {cluster: &scanningCluster{compacted: 50, scan: time.Second}, damage: []uint32{0, 0, 0}, lastCompacted: new(int64(50)), scans: 3},
		"and only if they agree":                        {cluster: &scanningCluster{compacted: 50, scan: time.Second}, damage: []uint32{0, 7, 0}, lastCompacted: new(int64(40)), scans: 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, c, began := NewWithT(t), Comparer{}, time.Now()
				h := test.cluster.hashing(test.damage...)
				h.lastCompacted = test.lastCompacted
				c.begin(t.Context(), h)
				g.Expect(time.Since(began)).To(BeNumerically("<=", quickComparison), "the passes go on")
				for ; c.Running; c.Collect() {
					time.Sleep(time.Second)
				}
				g.Expect(test.cluster.scans).To(Equal(test.scans))
				g.Expect(test.cluster.mostStalled).To(BeNumerically("<=", 1))
				if test.failure != "" {
					g.Expect(c.Error).To(ContainSubstring(test.failure))
					g.Expect(time.Until(c.RetryAt)).To(BeNumerically(">", time.Since(began)))
					g.Expect(c.At).To(BeZero())
					g.Expect(differ(c.Hashes)).To(Equal(slices.Max(test.damage) > 0))
					return
				}
				g.Expect(c.Hashes).To(HaveLen(len(test.damage)), c.Error)
				for i, damage := range test.damage {
					g.Expect(c.Hashes).To(HaveKeyWithValue(plan.ID(i+1), damage))
				}
			})
		})
	}
}

type panickingMember struct{ Member }

func (panickingMember) Hash(context.Context, int64) (etcd.Hash, error) { panic("a bug") }

func TestAComparisonThatPanicsHasOnlyFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := (&scanningCluster{}).hashing(0, 0, 0)
		h.members[1] = panickingMember{h.members[1]}
		var c Comparer
		c.begin(t.Context(), h)
		NewWithT(t).Expect(c.Comparison).To(And(HaveField("Running", false), HaveField("Error", ContainSubstring("a fault in the manager"))))
	})
}
