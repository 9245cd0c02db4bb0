package controllers

import (
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// A cluster is polled at fastestPoll just after it made progress, and ever more slowly while it makes none.
const (
	fastestPoll  = 25 * time.Millisecond
	troubledPoll = 2 * time.Second
	restingPoll  = 10 * time.Second
)

// briskly are the reasons for waiting that may end at any moment, with no event to tell.
var briskly = []plan.Reason{plan.ReasonWaitingForHost, plan.ReasonWaitingForControlPlane, plan.ReasonRestoring, plan.ReasonFencing, plan.ReasonComparingData}

// memory is what one pass leaves for the next. It only saves time: none of it is needed for safety.
// The work queue gives a cluster to one worker at a time, so it needs no lock.
type memory struct {
	uid   types.UID
	links *links
	// arrived is set once the cluster has had its turn for a first pass.
	arrived bool

	// distrustCache is set after a write, which a cache cannot have seen yet.
	distrustCache atomic.Bool
	// unfinished is set when a report lost a race, and is to be tried again soon.
	unfinished bool
	// recordVersion is the Record's last known resourceVersion. A cache that differs is behind.
	recordVersion string
	freshness     freshness
	spec          specCheck
	template      templateCheck

	// serviceSince is since when the Service has followed the members. Forgetting it only lengthens a drain.
	serviceSince time.Time
	// noDomainsSince is the View's. Forgetting it only lengthens a wait.
	noDomainsSince time.Time
	// providerReports are what the last View said of each Machine that is without a host.
	providerReports map[string]providerReport

	// hosting is what was found for the record's resourceVersion hostingAt.
	hosting   plan.Hosting
	hostingAt string
	comparer  comparer
	transfer  transfer
	// transferFailure is when the transfer of that key first failed.
	transferFailure struct {
		key string
		at  time.Time
	}
	// denied is what etcd said at permissionAt.
	denied       bool
	permissionAt time.Time
	// installFailures are the View's, by Machine. protectedHosts are the UIDs of the Machines whose InfraMachines we own too.
	installFailures map[string]time.Time
	protectedHosts  map[string]bool

	backoffs map[plan.Attempt]*backoff
	// progressed is when an action last worked or the reason for waiting last changed.
	progressed time.Time
	lastReason plan.Reason
	reported   time.Time
}

type backoff struct {
	plan.Backoff
	delay time.Duration
	until time.Time
	// lapsed backoffs no longer hold their action back, but still lengthen the delay if it fails again.
	lapsed bool
}

func (r *Reconciler) memoryOf(key client.ObjectKey) *memory {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memories == nil {
		r.memories = map[client.ObjectKey]*memory{}
	}
	if r.memories[key] == nil {
		r.memories[key] = &memory{backoffs: map[plan.Attempt]*backoff{}}
	}
	return r.memories[key]
}

func (r *Reconciler) forget(key client.ObjectKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.memories[key]; m != nil {
		m.links.close()
		m.transfer.stop()
		m.comparer.stop()
		delete(r.memories, key)
	}
}

// Close drops every connection, once no pass is running.
func (r *Reconciler) Close() {
	for key := range r.memories {
		r.forget(key)
	}
}

// bind starts afresh if the name now belongs to another object.
func (m *memory) bind(uid types.UID) {
	if m.uid != uid {
		m.links.close()
		m.transfer.stop()
		m.comparer.stop()
		*m = memory{uid: uid, arrived: m.arrived, backoffs: map[plan.Attempt]*backoff{}, comparer: newComparer()}
	}
}

// holdBack keeps an attempt from being repeated for delay.
func (m *memory) holdBack(attempt plan.Attempt, cause plan.Backoff, delay time.Duration) {
	m.backoffs[attempt] = &backoff{Backoff: cause, delay: delay, until: time.Now().Add(delay)}
}

// failed doubles the delay with each failure in a row. A step that fails slowly gets at most a third of the time,
// because nothing is probed meanwhile.
func (m *memory) failed(attempt plan.Attempt, detail string, took time.Duration) {
	delay := 100 * time.Millisecond
	if last := m.backoffs[attempt]; last != nil && !last.Routine {
		delay = max(min(2*last.delay, restingPoll), 2*took)
	}
	m.holdBack(attempt, plan.Backoff{Detail: detail}, delay)
}

// routinePause grows with the time since the last progress, because a refusal that lasts is not about to end.
func (m *memory) routinePause() time.Duration {
	return min(max(time.Since(m.progressed)/100, routineDelay), troubledPoll)
}

func (m *memory) activeBackoffs() map[plan.Attempt]plan.Backoff {
	active := map[plan.Attempt]plan.Backoff{}
	for attempt, s := range m.backoffs {
		if !s.lapsed {
			active[attempt] = s.Backoff
		}
	}
	return active
}

// pace returns the time until the next pass. Backoffs lapse only here, after a pass that found nothing else
// to do, so that actions which keep failing cannot starve the rules after them.
func (m *memory) pace(step plan.Step, report plan.Report) time.Duration {
	now := time.Now()
	if step.Acts() {
		return immediately
	}
	if step.Reason != m.lastReason {
		m.progressed, m.lastReason = now, step.Reason
	}
	pause := restingPoll
	if step.Action != plan.Done {
		slowest := restingPoll
		if report.Quorum && report.ReadyReplicas < report.Replicas || slices.Contains(briskly, step.Reason) {
			slowest = troubledPoll
		}
		pause = min(max(now.Sub(m.progressed)/50, fastestPoll), slowest)
	}
	if m.unfinished {
		pause, m.unfinished = min(pause, 4*fastestPoll), false
	}
	for attempt, s := range m.backoffs {
		switch {
		case now.Sub(s.until) > time.Minute:
			delete(m.backoffs, attempt)
		case !s.lapsed:
			pause = min(pause, max(s.until.Sub(now), fastestPoll))
		}
	}
	for _, s := range m.backoffs {
		s.lapsed = s.lapsed || !s.until.After(now.Add(pause))
	}
	return pause
}
