package controllers

import (
	"context"
	"crypto/rand"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/action"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/credentials"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/probe"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/status"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/view"
)

// observation is what one reading of a cluster has found.
type observation struct {
	objects *inventory.Objects
	keyring *credentials.Keyring
	probes  probe.Results
	view    plan.View
	// postponed are writes that have failed on the way. They are reported at the end of the pass.
	postponed []error
}

// observe reads the objects, puts in place what every step needs, probes the hosts and builds the view.
// It returns nil if there is nothing to reconcile.
func (r *Reconciler) observe(ctx context.Context, key client.ObjectKey, state *clusterState) (*observation, error) {
	objects, err := r.reader().Read(ctx, key, &state.freshness)
	if err != nil {
		return nil, err
	}
	if objects == nil {
		r.forget(key)
		return nil, status.RefuseOrphans(ctx, r.editor(state), key)
	}
	state.bind(objects.Etcd.UID)
	seen, err := r.prepare(ctx, objects, state)
	if err != nil {
		return nil, err
	}
	switch seen.probes = state.prober.Kept(); {
	case !objects.Active():
		state.comparer.Stop()
	case state.connections != nil && !objects.Fault().IsSet():
		seen.probes = state.probe(ctx, objects, r.APIReader)
		_, listing := seen.probes.Serving(objects)
		seen.postponed = append(seen.postponed, seen.keyring.TidyLedger(ctx, listing.Members))
	}
	seen.view = state.buildView(seen)
	return seen, nil
}

// observeAgain makes the view current before an action. The probes stay: actions on etcd repeat those that they rest on.
func (r *Reconciler) observeAgain(ctx context.Context, before *observation, state *clusterState) (*observation, error) {
	etcd := before.objects.Etcd
	objects, err := r.reader().ReadLive(ctx, client.ObjectKeyFromObject(etcd), &state.freshness)
	if err != nil {
		return nil, err
	}
	if objects == nil || objects.Etcd.UID != etcd.UID {
		return nil, state.freshness.StartOver(etcd.Name)
	}
	seen, err := r.prepare(ctx, objects, state)
	if err != nil {
		return nil, err
	}
	seen.probes, seen.postponed = before.probes, append(before.postponed, seen.postponed...)
	if seen.view = state.buildView(seen); before.view.Overtaken(&seen.view) {
		return nil, state.freshness.StartOver(etcd.Name)
	}
	return seen, nil
}

// prepare puts the finalizer, the owners and the CAs in place, and connects with those.
func (r *Reconciler) prepare(ctx context.Context, objects *inventory.Objects, state *clusterState) (*observation, error) {
	e := r.editor(state)
	seen := &observation{objects: objects, keyring: credentials.NewKeyring(e, objects, state.cas, r.MaxCertificateValidity)}
	if !objects.Active() || objects.ClusterFault().IsSet() {
		return seen, nil
	}
	postponed, err := action.EnsurePrerequisites(ctx, e, r.events(objects), objects, &state.prerequisites)
	if err != nil {
		return nil, err
	}
	err = seen.keyring.Ensure(ctx)
	state.connect(r.networkOf(objects.Etcd), seen.keyring.CAs(), objects.Seals)
	seen.postponed = []error{postponed, seen.keyring.Postponed()}
	return seen, err
}

// probe first takes in what has ended beside the passes, so that the hosts' answers are the later news.
func (s *clusterState) probe(ctx context.Context, objects *inventory.Objects, live client.Reader) probe.Results {
	s.transfer.Collect()
	s.comparer.Collect()
	wasDenied := s.prober.Kept().Denied
	results := s.prober.Probe(ctx, s.connections, objects, live, probe.Activity{Comparison: s.comparer.Comparison, Failing: s.backoffs.Any()})
	if wasDenied && !results.Denied {
		s.comparer.RetryAt = time.Time{}
	}
	return results
}

// buildView also brings what is kept between passes up to date with the objects.
func (s *clusterState) buildView(seen *observation) plan.View {
	now, objects := time.Now(), seen.objects
	s.transfer.Follow(objects)
	s.spec, s.providerReports = objects.CheckSpec(s.spec), objects.ProviderReports(s.providerReports)
	v := view.Build(&view.Inputs{
		Now: now, Token: rand.Text(),
		Objects:     objects.View(now, s.spec, s.prerequisites.Template),
		Credentials: seen.keyring.View(),
		Probes:      seen.probes.View(objects, s.providerReports),
		Memory: view.Memory{
			ServiceSince: s.serviceSince, Backoffs: s.backoffs.Active(), Comparison: s.comparer.Comparison,
			Transfer: s.transfer.State(), Timers: s.timers,
		},
	})
	s.timers = view.TimersOf(&v)
	return v
}
