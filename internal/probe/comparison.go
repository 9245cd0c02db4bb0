package probe

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/panics"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	// scanTimeout bounds the hashing of a small database, and the member's catching up afterwards.
	scanTimeout = 25 * time.Second
	// quickComparison is how long a pass waits for the result. A slower one goes on beside the passes.
	quickComparison = 500 * time.Millisecond
	// comparisonSpread is the time over which a manager that has just started begins the comparisons that are due.
	comparisonSpread = 10 * time.Minute
	// firstComparisonPause follows a try that failed, and is how often a member that has hashed is asked whether it serves.
	firstComparisonPause = 50 * time.Millisecond
	// maxComparisonPause bounds the pause after tries that failed quickly.
	maxComparisonPause = 30 * time.Minute
)

// Comparer runs one comparison at a time, and keeps the last result.
type Comparer struct {
	plan.Comparison
	cancel context.CancelFunc
	// pending delivers the outcome of the try that is running.
	pending chan comparisonTry
}

type comparisonTry struct {
	result plan.Comparison
	err    error
}

// NewComparer begins no comparison that is merely due at once, so that a fleet's do not all come together.
func NewComparer() Comparer {
	return Comparer{Comparison: plan.Comparison{NotBefore: time.Now().Add(rand.N(comparisonSpread))}}
}

// Compare begins to compare the voters. If lastCompacted is set, hashes from a later compaction than that will do.
func (c *Comparer) Compare(ctx context.Context, connections *Connections, voters []plan.Member, lastCompacted *int64) {
	h := hashing{voters: voters, members: map[plan.ID]Member{}, lastCompacted: lastCompacted}
	for _, voter := range voters {
		h.members[voter.ID] = connections.network.Member(voter.ClientURL, connections.credentials.Etcd)
	}
	c.begin(ctx, h)
}

func (c *Comparer) begin(ctx context.Context, h hashing) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	pending := make(chan comparisonTry, 1)
	c.Running, c.cancel, c.pending = true, cancel, pending
	go func() {
		defer cancel()
		defer h.close()
		began := time.Now()
		var result plan.Comparison
		var err error
		if caught := panics.Catch(func() { result, err = h.compare(ctx) }); caught != nil {
			ctrl.LoggerFrom(ctx).Error(nil, "A comparison has panicked", "cause", caught)
			err = errors.New("the comparison met a fault in the manager: see its log")
		}
		result.At, result.Took = time.Now(), time.Since(began)
		pending <- comparisonTry{result, err}
	}()
	select {
	case try := <-pending:
		c.finish(try)
	case <-time.After(quickComparison):
	}
}

// Collect is called before the members are probed, so that one which is slow for being hashed is seen as that.
func (c *Comparer) Collect() {
	select {
	case try := <-c.pending:
		c.finish(try)
	default:
	}
}

// finish leaves the members alone for at least twice as long as a failed try took: etcd hashes on after a timeout.
func (c *Comparer) finish(try comparisonTry) {
	c.Running, c.pending = false, nil
	if try.err == nil {
		c.Comparison = try.result
		return
	}
	if differ(try.result.Hashes) {
		// Without a time it holds changes up like any dispute, but removes nobody by itself.
		c.At, c.Hashes = time.Time{}, try.result.Hashes
	}
	pause := min(firstComparisonPause<<min(c.Failures, 20), maxComparisonPause)
	c.Failures, c.Error, c.RetryAt = c.Failures+1, try.err.Error(), time.Now().Add(max(pause, 2*try.result.Took))
}

// Stop counts as no failure.
func (c *Comparer) Stop() {
	if c.Running {
		c.cancel()
		c.Running, c.pending, c.Error, c.RetryAt = false, nil, "it was interrupted", time.Now().Add(scanTimeout)
	}
}

// hashing is one try at a comparison. Its connections are its own, because a probe that times out closes the shared one.
type hashing struct {
	voters  []plan.Member
	members map[plan.ID]Member
	// lastCompacted is set if hashes from a later compaction than that will do.
	lastCompacted *int64
}

func (h hashing) close() {
	for _, member := range h.members {
		member.Close()
	}
}

// errCompacted ends a round of hashes that a compaction has come between.
var errCompacted = errors.New("the members have compacted to different revisions")

// compare believes a difference only if a second look finds the same members on the same sides.
// If that look fails, it returns the hashes of the first beside the error.
func (h hashing) compare(ctx context.Context) (plan.Comparison, error) {
	first, err := plan.Comparison{}, errCompacted
	if h.lastCompacted != nil {
		first, err = h.fromCompaction(ctx, *h.lastCompacted)
	}
	if err != nil {
		first, err = h.hashLatest(ctx)
	}
	if err != nil || !differ(first.Hashes) {
		return first, err
	}
	second, err := h.hashLatest(ctx)
	if err == nil && differ(second.Hashes) && !plan.SameSides(first.Hashes, second.Hashes) {
		err = errors.New("the hashes changed sides")
	}
	if err != nil {
		return first, err
	}
	return second, nil
}

func differ(hashes map[plan.ID]uint32) bool {
	return len(slices.Compact(slices.Sorted(maps.Values(hashes)))) > 1
}

// hashLatest hashes the latest revision. A round over a large database may outlast the five minutes between an API server's
// compactions, but then every voter has just hashed its data for that compaction.
func (h hashing) hashLatest(ctx context.Context) (plan.Comparison, error) {
	revision, _, err := h.probeAll(ctx)
	if err != nil {
		return plan.Comparison{}, err
	}
	hashes, err := h.hashEach(ctx, revision, func(etcd.Span) bool { return true })
	result := plan.Comparison{Hashes: hashes}
	// A member that is still compacting has no hash yet, and scans instead.
	for tries := 0; errors.Is(err, errCompacted) && tries < 3; tries++ {
		result, err = h.fromCompaction(ctx, 0)
	}
	return result, err
}

// fromCompaction asks for the hashes that the members computed at their last compaction, if that is past a revision.
// It stalls only a member that has restarted or joined since, and then gives up.
func (h hashing) fromCompaction(ctx context.Context, after int64) (plan.Comparison, error) {
	latest, _, err := h.probeAll(ctx)
	if err != nil {
		return plan.Comparison{}, err
	}
	compacted, err := h.members[h.voters[0].ID].Compacted(ctx, latest)
	if err != nil {
		return plan.Comparison{}, err
	}
	if compacted <= max(after, 1) {
		return plan.Comparison{}, errCompacted
	}
	hashes, err := h.hashEach(ctx, compacted, func(span etcd.Span) bool { return span.Revision == compacted && span.Compacted < compacted })
	return plan.Comparison{Hashes: hashes, Compacted: compacted}, err
}

// probeAll fails unless every voter serves. It returns a revision that all have applied, and the largest size.
func (h hashing) probeAll(ctx context.Context) (revision, size int64, err error) {
	probes := InParallel(h.voters, func(v plan.Member) etcd.Probe { return h.members[v.ID].Probe(ctx) })
	revision = probes[h.voters[0]].Revision
	for _, voter := range h.voters {
		probe := probes[voter]
		if probe.Answer != plan.Serving || probe.MemberID != voter.ID {
			return 0, 0, errors.Errorf("%s no longer answers", voter.Name)
		}
		revision, size = min(revision, probe.Revision), max(size, probe.Size)
	}
	return revision, size, nil
}

// hashEach takes a voter only while all the others serve, because it applies no write until its hash is done.
func (h hashing) hashEach(ctx context.Context, revision int64, fits func(etcd.Span) bool) (map[plan.ID]uint32, error) {
	hashes := map[plan.ID]uint32{}
	var span etcd.Span
	for i, voter := range h.voters {
		_, size, err := h.probeAll(ctx)
		if err != nil {
			return nil, err
		}
		hash, err := h.hashOne(ctx, voter, revision, scanTimeout+plan.ReadTime(size))
		switch {
		case err != nil:
			return nil, errors.WithMessage(err, voter.Name)
		case !fits(hash.Span) || (i > 0 && hash.Span != span):
			return nil, errCompacted
		}
		hashes[voter.ID], span = hash.Value, hash.Span
	}
	return hashes, nil
}

// hashOne returns once the member has caught up again.
func (h hashing) hashOne(ctx context.Context, voter plan.Member, revision int64, timeout time.Duration) (etcd.Hash, error) {
	log, member := ctrl.LoggerFrom(ctx).WithValues("action", plan.CompareHashes, "member", voter.Name), h.members[voter.ID]
	log.Info("Hashing a member")
	defer log.Info("Hashed a member")
	scan, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	hash, err := member.Hash(scan, revision)
	if err != nil && scan.Err() != nil {
		return hash, errors.Errorf("it did not hash its data within %s", timeout)
	}
	if err == nil && wait.PollUntilContextTimeout(ctx, firstComparisonPause, timeout, true, func(ctx context.Context) (bool, error) {
		return member.Probe(ctx).Answer == plan.Serving, nil
	}) != nil {
		err = errors.New("it does not serve after hashing its data")
	}
	return hash, err
}
