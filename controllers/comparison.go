package controllers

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
	// maxComparisonPause bounds the pause after tries that failed quickly.
	maxComparisonPause = 30 * time.Minute
)

// comparer runs one comparison at a time, and keeps the last result.
type comparer struct {
	plan.Comparison
	cancel context.CancelFunc
	// pending delivers the outcome of the try that is running.
	pending chan comparisonTry
}

type comparisonTry struct {
	result plan.Comparison
	err    error
}

func newComparer() comparer {
	return comparer{Comparison: plan.Comparison{NotBefore: time.Now().Add(rand.N(comparisonSpread))}}
}

func (c *comparer) begin(ctx context.Context, h hashing) {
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

// collect is called before the members are probed, so that one which is slow for being hashed is seen as that.
func (c *comparer) collect() {
	select {
	case try := <-c.pending:
		c.finish(try)
	default:
	}
}

// finish leaves the members alone for at least twice as long as a failed try took: etcd hashes on after a timeout.
func (c *comparer) finish(try comparisonTry) {
	c.Running, c.pending = false, nil
	if try.err == nil {
		c.Comparison = try.result
		return
	}
	pause := min(routineDelay<<min(c.Failures, 20), maxComparisonPause)
	c.Failures, c.Error, c.RetryAt = c.Failures+1, try.err.Error(), time.Now().Add(max(pause, 2*try.result.Took))
}

func (c *comparer) stop() {
	if c.cancel != nil {
		c.cancel()
	}
}

// hashing is one try at a comparison. Its connections are its own, because a probe that times out closes the shared one.
type hashing struct {
	voters  []plan.Member
	members map[plan.ID]Member
	// lastCompacted is set if hashes from a later compaction than that will do.
	lastCompacted *int64
}

func (p *pass) compareHashes(ctx context.Context, step plan.Step) {
	h := hashing{voters: step.Witnesses, members: map[plan.ID]Member{}}
	for _, voter := range h.voters {
		h.members[voter.ID] = p.Network.Member(voter.ClientURL, p.memory.links.etcdTLS)
	}
	if step.Periodic {
		h.lastCompacted = new(p.record.Compared.Compacted)
	}
	p.memory.comparer.begin(ctx, h)
}

func (h hashing) close() {
	for _, member := range h.members {
		member.Close()
	}
}

// compare believes a difference only if a second look finds the same members on the same sides.
func (h hashing) compare(ctx context.Context) (plan.Comparison, error) {
	if kept, ok := h.fromCompaction(ctx); ok {
		return kept, nil
	}
	hashes, err := h.hashLatest(ctx)
	if err == nil && differ(hashes) {
		first := hashes
		if hashes, err = h.hashLatest(ctx); err == nil && !plan.SameSides(first, hashes) {
			err = errors.New("the hashes changed sides")
		}
	}
	return plan.Comparison{Hashes: hashes}, err
}

func differ(hashes map[plan.ID]uint32) bool {
	return len(slices.Compact(slices.Sorted(maps.Values(hashes)))) > 1
}

// fromCompaction stalls nobody: a member keeps the hash that it computed while it compacted, until it restarts.
// Those hashes only ever vouch for the members. If they differ, a full comparison decides.
func (h hashing) fromCompaction(ctx context.Context) (plan.Comparison, bool) {
	if h.lastCompacted == nil {
		return plan.Comparison{}, false
	}
	latest, _, err := h.probeAll(ctx)
	if err != nil {
		return plan.Comparison{}, false
	}
	compacted, err := h.members[h.voters[0].ID].Compacted(ctx, latest)
	if err != nil || compacted <= max(*h.lastCompacted, 1) {
		return plan.Comparison{}, false
	}
	hashes, err := h.hashEach(ctx, compacted)
	return plan.Comparison{Hashes: hashes, Compacted: compacted}, err == nil && !differ(hashes)
}

func (h hashing) hashLatest(ctx context.Context) (map[plan.ID]uint32, error) {
	revision, _, err := h.probeAll(ctx)
	if err != nil {
		return nil, err
	}
	return h.hashEach(ctx, revision)
}

// probeAll fails unless every voter serves. It returns a revision that all have applied, and the largest size.
func (h hashing) probeAll(ctx context.Context) (revision, size int64, err error) {
	probes := inParallel(h.voters, func(v plan.Member) etcd.Probe { return h.members[v.ID].Probe(ctx) })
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
func (h hashing) hashEach(ctx context.Context, revision int64) (map[plan.ID]uint32, error) {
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
		case i > 0 && hash.Span != span:
			return nil, errors.New("the members have compacted to different revisions")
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
	if err == nil && wait.PollUntilContextTimeout(ctx, routineDelay, timeout, true, func(ctx context.Context) (bool, error) {
		return member.Probe(ctx).Answer == plan.Serving, nil
	}) != nil {
		err = errors.New("it does not serve after hashing its data")
	}
	return hash, err
}
