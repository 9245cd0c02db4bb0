package backup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/stream"
)

const (
	// lagGrace is how far beyond its interval a stream may be behind, as during an election, and still be healthy.
	lagGrace = 30 * time.Second

	// A new snapshot is taken once a restore would replay more than the snapshot's size and these.
	maxBacklogBytes    = 256 << 20
	maxBacklogSegments = 10_000
	maxBaseAge         = 24 * time.Hour
	// basePause is the least time between two snapshots for one stream, and newStreamPause that for two streams.
	basePause        = time.Minute
	newStreamPause   = 2 * time.Second
	longestBasePause = time.Hour
)

// changesOf is all that is known of one cluster's continuous backup. Its methods only judge.
type changesOf struct {
	etcd *etcdv1.EtcdadmCluster
	// snapshots are sorted oldest first.
	snapshots []etcdv1.EtcdSnapshot
	// follower is nil, and state zero, while nothing is recorded.
	follower *follower
	state    stream.State
	audit    *audit
}

// lastEnded is when a snapshot last completed.
func (c changesOf) lastEnded() (last time.Time) {
	for i := range c.snapshots {
		if o, _ := outcomeOf(&c.snapshots[i]); o.Status.Phase == etcdv1.CompletedPhase && !preRestore(&c.snapshots[i]) && o.EndedAt.Before(time.Now()) {
			last = later(last, o.EndedAt)
		}
	}
	return last
}

func (c changesOf) unusableAt() time.Time {
	if c.follower == nil {
		return time.Time{}
	}
	return *cmp.Or(c.follower.unusableAt.Load(), new(time.Time))
}

func (c changesOf) cause() auditCause {
	return auditCause{
		uid: c.etcd.UID, generation: c.etcd.Generation, stream: c.state.Tip.Stream, gap: c.state.Tip.Gap,
		snapshotEnded: c.lastEnded().UnixMilli(), drilled: c.unusableAt().UnixMilli(),
	}
}

// current is true if the audit is of the storage as it is now.
func (c changesOf) current() bool {
	return c.audit.listed && c.audit.failure == nil && c.audit.cause == c.cause()
}

// open is the window that grows, or nil.
func (c changesOf) open() *snapshot.Window {
	tip := c.audit.before.Tip
	i := slices.IndexFunc(c.audit.windows, func(w snapshot.Window) bool {
		return w.Stream == tip.Stream && w.Fault == nil && !w.To.Before(tip.Until)
	})
	if c.follower == nil || i < 0 || tip.Stream != c.state.Tip.Stream || c.state.Tip.Gap != "" {
		return nil
	}
	return &c.audit.windows[i]
}

// gap says why no window grows though one of the same etcd has, or is empty.
func (c changesOf) gap() string {
	if c.follower == nil || c.open() != nil {
		return ""
	}
	for _, w := range slices.Backward(c.audit.windows) {
		if w.Stream.ClusterID == c.state.Tip.Stream.ClusterID {
			return c.whyEnded(w, c.state.Tip.Stream)
		}
	}
	return ""
}

// whyEnded takes the stream that came next, which is zero if none did.
func (c changesOf) whyEnded(w snapshot.Window, next snapshot.Stream) string {
	switch {
	case w.Fault != nil:
		return capital(w.Fault.Error()) + "."
	case next.ClusterID == "":
		return "No later changes were recorded."
	case next == w.Stream && c.state.Tip.Gap == "":
		return "The segments that followed are missing."
	case next.ClusterID != w.Stream.ClusterID:
		return "etcd was restored, or made anew."
	case next == c.state.Tip.Stream && c.state.Gap != "":
		return "The next changes were not recorded, because " + c.state.Gap + "."
	}
	return unexplainedGap
}

const unexplainedGap = "The next changes were not recorded."

func capital(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// restorable keeps the cause of a gap from what was shown, because only the recorder that met it knows it.
func (c changesOf) restorable(shown []etcdv1.RestorableWindow) (all []etcdv1.RestorableWindow) {
	windows, open := c.audit.windows, c.open()
	for i := max(len(windows)-etcdv1.MaxRestorableWindows, 0); i < len(windows); i++ {
		w, next := &windows[i], c.state.Tip.Stream
		if i+1 < len(windows) {
			next = windows[i+1].Stream
		}
		from, to := w.Seconds()
		window := etcdv1.RestorableWindow{From: metav1.NewTime(from), FromRevision: w.FromRevision}
		if w != open {
			window.To, window.ToRevision, window.Message = new(metav1.NewTime(to)), w.ToRevision, errtext.Printable(c.whyEnded(*w, next))
		}
		for _, before := range shown {
			if window.Message == unexplainedGap && before.To.Equal(window.To) && strings.HasPrefix(before.Message, strings.TrimSuffix(unexplainedGap, ".")) {
				window.Message = before.Message
			}
		}
		all = append(all, window)
	}
	return all
}

// judge returns the zero verdict while there is nothing new to say.
func (c changesOf) judge() verdict {
	spec := c.etcd.Spec.Backup.Continuous
	if spec == nil || c.follower == nil {
		return verdict{}
	}
	fault, allowed := cmp.Or(c.state.StoreFault, c.state.ReadFault), spec.Interval()+lagGrace
	// A new manager gets the time to catch up.
	behind := c.follower.lag(c.state) > allowed && time.Since(c.follower.started) > lagGrace
	switch {
	case fault != nil && (behind || errors.Is(fault, snapshot.ErrUnusable)):
		return verdict{metav1.ConditionFalse, reasonBehind, fmt.Sprintf("Changes are not being stored: %s.", fault)}
	case behind:
		return verdict{metav1.ConditionFalse, reasonBehind, fmt.Sprintf("Changes are stored more than %s after they are made. Check the speed of the storage.", allowed)}
	case c.audit.failure != nil:
		return verdict{metav1.ConditionFalse, reasonBehind, fmt.Sprintf("The stored changes cannot be listed: %s.", c.audit.failure)}
	case !c.current():
		return verdict{}
	case c.open() != nil:
		return verdict{metav1.ConditionTrue, reasonRecording, ""}
	case c.gap() != "":
		return verdict{metav1.ConditionFalse, reasonGap, c.gap() + " Later moments can be restored once a new snapshot is stored. See the condition BackupHealthy."}
	}
	return verdict{metav1.ConditionUnknown, reasonStarting, "Changes are recorded, and can be restored once a snapshot is stored. See the condition BackupHealthy."}
}

func (c changesOf) needsBase(now time.Time) bool {
	w, tip, last := c.open(), c.state.Tip, c.etcd.Status.LastBackupTime
	switch {
	case c.follower == nil, tip.Stream.ClusterID == "", tip.Gap != "", now.Before(tip.Stream.Began):
		return false
	case c.audit.failure != nil:
		return last == nil || last.Time.Before(tip.Stream.Began.Truncate(time.Second)) || now.Sub(last.Time) > maxBaseAge
	case !c.current():
		return false
	case w == nil:
		return true
	}
	grown := c.state.Stored.Plus(snapshot.Backlog{Bytes: -c.audit.before.Stored.Bytes, Segments: -c.audit.before.Stored.Segments})
	backlog, oldest := w.Backlog.Plus(grown), maxBaseAge
	// Retention moves a window's beginning from one snapshot to the next.
	if maxAge := retentionOf(c.etcd.Spec.Backup).MaxAge; maxAge > 0 {
		oldest = min(oldest, maxAge/4)
	}
	long := backlog.Bytes > max(maxBacklogBytes, w.Last.Size) || backlog.Segments > maxBacklogSegments || now.Sub(w.Last.TakenAt) > oldest
	otherUsers := w.Last.Users != 0 && c.state.Users != 0 && w.Last.Users != c.state.Users
	return long || otherUsers || c.unusableAt().After(w.Last.TakenAt)
}

// mayAskForBase waits for any snapshot that is under way, since that may do.
func (c changesOf) mayAskForBase(now time.Time) bool {
	last := c.audit.askedAt
	for i := range c.snapshots {
		s := &c.snapshots[i]
		if o, ended := outcomeOf(s); !ended {
			return false
		} else if claimedPurpose(s) == snapshot.Continuous && o.Status.Phase == etcdv1.FailedPhase && o.EndedAt.Before(now) {
			last = later(last, o.EndedAt)
		}
	}
	// From the fourth in a row, each waits twice as long as the last.
	doublings := min(max(c.audit.asks-2, 0), 16)
	if last.Before(later(c.state.Tip.Stream.Began, c.unusableAt())) {
		return now.Sub(last) > min(newStreamPause<<doublings, longestBasePause)
	}
	return now.Sub(last) > min(basePause<<doublings, longestBasePause) && c.state.ReadFault == nil
}

const baseInfix = "-base-"

func baseSnapshot(etcd *etcdv1.EtcdadmCluster, now time.Time) *etcdv1.EtcdSnapshot {
	s := newSnapshot(etcd, etcd.Name+baseInfix+now.UTC().Format("20060102-150405"))
	s.Labels[etcdv1.SnapshotPurposeLabel] = etcdv1.ContinuousPurpose
	return s
}

// bases are the EtcdSnapshots that were made for the stream, newest first.
func (c changesOf) bases() (bases []etcdv1.EtcdSnapshot) {
	for _, s := range slices.Backward(c.snapshots) {
		if claimedPurpose(&s) == snapshot.Continuous && strings.HasPrefix(s.Name, c.etcd.Name+baseInfix) {
			bases = append(bases, s)
		}
	}
	return bases
}
