package controllers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const defaultFenceSeconds = 30

// readRestores returns the EtcdRestores that name a cluster, oldest first.
func readRestores(ctx context.Context, from client.Reader, cluster client.ObjectKey) ([]*etcdv1.EtcdRestore, error) {
	var list etcdv1.EtcdRestoreList
	if err := from.List(ctx, &list, client.InNamespace(cluster.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	var restores []*etcdv1.EtcdRestore
	for i := range list.Items {
		if restore := &list.Items[i]; restore.Spec.EtcdClusterName == cluster.Name && restore.DeletionTimestamp.IsZero() {
			restores = append(restores, restore.DeepCopy())
		}
	}
	slices.SortFunc(restores, func(a, b *etcdv1.EtcdRestore) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return restores, nil
}

func ended(restore *etcdv1.EtcdRestore) bool { return restore.Status.Phase.Ended() }

func infrastructureOf(m *clusterv1.Machine) string {
	ref := m.Spec.InfrastructureRef
	return ref.APIGroup + "/" + ref.Kind + "/" + ref.Name
}

// standingHosts does not take a Machine's absence for its host's: somebody may have taken its finalizer off.
func (r *Reconciler) standingHosts(ctx context.Context, o *objects) map[string][]string {
	if o.record.Restore.Phase != plan.Fencing {
		return nil
	}
	standing := map[string][]string{}
	for _, old := range o.record.Restore.Old {
		if old.Fenced || o.machine(old.Name) != nil {
			continue
		}
		group, rest, _ := strings.Cut(old.Infrastructure, "/")
		kind, name, _ := strings.Cut(rest, "/")
		switch infra, err := r.getForeign(ctx, schema.GroupVersionKind{Group: group, Kind: kind}, o.etcd.Namespace, name); {
		case err == nil:
			standing[old.Name] = candidates(infraAddresses(infra), o.etcd.Spec.Network)
			if id, _, _ := unstructured.NestedString(infra.Object, "spec", "providerID"); id == "" && len(infraAddresses(infra)) == 0 {
				standing[old.Name] = []string{} // it has never had a host
			}
		case !apierrors.IsNotFound(err):
			standing[old.Name] = nil
		}
	}
	return standing
}

func (p *pass) viewRecovery() plan.Recovery {
	recovery := plan.Recovery{
		Requests: p.requests(), Initial: p.etcd.Spec.InitialSnapshot != nil, Transfer: p.viewTransfer(), OldData: p.viewSnapshot(p.oldDataName()),
		Standing: slices.Sorted(maps.Keys(p.standing)), Heard: p.facts.heard,
	}
	for _, l := range p.leftovers() {
		if template, known := parseTemplate(p.configs[l.Name].Annotations[etcdv1.TemplateAnnotation]); known {
			kind := template.GroupVersionKind().Group + "/" + strings.TrimSuffix(template.Kind, clusterv1.TemplateSuffix)
			recovery.Abandoned = append(recovery.Abandoned, plan.OldHost{Name: l.Name, Infrastructure: kind + "/" + l.Name})
		}
	}
	return recovery
}

func (p *pass) viewTransfer() plan.Transfer {
	key, first := p.transferKey(), &p.memory.transferFailure
	transfer := p.memory.transfer.state(key, p.etcd.Generation)
	if transfer.Error != "" {
		if first.key != key {
			first.key, first.at = key, time.Now()
		}
		transfer.FailingSince = first.at
	}
	return transfer
}

func (o *objects) requests() (requests []plan.Request) {
	for _, restore := range o.restores {
		spec := restore.Spec
		requests = append(requests, plan.Request{
			Name: restore.Name, Begun: restore.Status.Phase == etcdv1.RunningPhase, Settled: ended(restore),
			Source:       plan.Source{Kind: sourceKind(spec.Source.Type), Name: spec.Source.Name},
			FenceTimeout: time.Duration(ptr.Deref(spec.Fencing.TimeoutSeconds, defaultFenceSeconds)) * time.Second, PoweredOff: spec.Fencing.PoweredOff,
		})
	}
	return requests
}

// reportRestores only copies from the record, so an EtcdRestore that is applied again shows how its name ended.
func (p *pass) reportRestores(ctx context.Context, step plan.Step) error {
	var errs []error
	for _, restore := range p.restores {
		current := p.view.Record.Restore
		outcome, over := p.view.Record.Outcome(restore.Name)
		switch {
		case current.Name == restore.Name:
			errs = append(errs, p.wrote(restore, p.describeRestore(ctx, restore, etcdv1.RunningPhase, current.Source, step.Notice)))
		case ended(restore):
		case !over && !step.Acts():
			errs = append(errs, p.wrote(restore, p.describeRestore(ctx, restore, etcdv1.PendingPhase, plan.Source{}, step.Notice)))
		case over:
			phase, verdict := etcdv1.CompletedPhase, notice(plan.ReasonRestored, strings.TrimSpace(outcome.Source.Describe()+" "+outcome.Saved))
			if outcome.Failure != "" {
				phase, verdict = etcdv1.FailedPhase, notice(plan.ReasonRestoreFailed, outcome.Failure)
			}
			if outcome.At.Before(restore.CreationTimestamp.Time) {
				verdict.Message += fmt.Sprintf(" That was at %s. A name runs once: to restore again, use another.", outcome.At.UTC().Format(time.RFC3339))
			}
			errs = append(errs, p.wrote(restore, p.describeRestore(ctx, restore, phase, outcome.Source, verdict)))
		}
	}
	return kerrors.NewAggregate(errs)
}

func (r *Reconciler) describeRestore(ctx context.Context, restore *etcdv1.EtcdRestore, phase etcdv1.Phase, source plan.Source, n plan.Notice) error {
	next := restore.DeepCopy()
	status := &next.Status
	status.Phase, status.Source, status.Revision, status.RestoredTo = phase, source.Name, source.Revision, optionalTime(source.Time)
	setCondition(next, etcdv1.CompleteCondition, conditions.BoolToStatus(phase == etcdv1.CompletedPhase), n)
	if equality.Semantic.DeepEqual(status, &restore.Status) {
		return nil
	}
	restore.Status = *status
	return r.Client.Status().Update(ctx, restore)
}

// refuseOrphans ends the restores of a cluster that does not exist, so that none lies in wait for it.
func (r *Reconciler) refuseOrphans(ctx context.Context, cluster client.ObjectKey) error {
	restores, err := readRestores(ctx, r.Client, cluster)
	if restores = slices.DeleteFunc(restores, ended); len(restores) == 0 {
		return err
	}
	if etcd, err := get[etcdv1.EtcdadmCluster](ctx, r.APIReader, cluster.Namespace, cluster.Name); etcd != nil || err != nil {
		return err // it is another manager's
	}
	var errs []error
	for _, restore := range restores {
		errs = append(errs, r.describeRestore(ctx, restore, etcdv1.FailedPhase, plan.Source{}, notice(plan.ReasonClusterNotFound,
			fmt.Sprintf("spec.etcdClusterName: there is no EtcdadmCluster %s in this namespace. Delete this object, and create it with the right name.", cluster.Name))))
	}
	return kerrors.NewAggregate(errs)
}

// checkHosting looks for the record in etcd itself, once for each version of the record. If it is there at the revision
// that is its resourceVersion, then the API server that gave it to us keeps its state in this cluster.
func (p *pass) checkHosting(ctx context.Context, memberURL string) {
	version := p.record.version()
	if memberURL == "" || version == p.memory.hostingAt {
		return
	}
	key := "/registry/configmaps/" + p.etcd.Namespace + "/" + RecordName(p.etcd.Name)
	revision, err := p.memory.links.member(memberURL).Modified(ctx, key)
	if err != nil {
		return
	}
	if fmt.Sprint(revision) == version {
		p.memory.hosting, p.memory.hostingAt = plan.SelfHosted, version
		return
	}
	if revision != 0 {
		// It is a copy, as in a cluster that began as a snapshot of the management cluster, or else ours is out of date.
		if latest, err := readRecord(ctx, p.APIReader, p.etcd); err != nil || latest.version() != version {
			return
		}
	}
	p.memory.hosting, p.memory.hostingAt = plan.HostedElsewhere, version
}

func sourceKind(source etcdv1.SourceType) plan.SourceKind {
	if source == etcdv1.SurvivorSource {
		return plan.FromSurvivor
	}
	return plan.FromSnapshot
}
