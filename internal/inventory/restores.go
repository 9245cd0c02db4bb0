package inventory

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const defaultFenceSeconds = 30

// ReadRestores returns the EtcdRestores that name a cluster, oldest first.
func ReadRestores(ctx context.Context, from client.Reader, cluster client.ObjectKey) ([]*etcdv1.EtcdRestore, error) {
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

// Ended is true if its status says so.
func Ended(restore *etcdv1.EtcdRestore) bool { return restore.Status.Phase.Ended() }

// RunningRequest is nil without a restore, and for one that runs on after its EtcdRestore was deleted.
func (o *Objects) RunningRequest() *etcdv1.EtcdRestore {
	for _, request := range o.Restores {
		if request.Name == o.Record.Restore.Name {
			return request
		}
	}
	return nil
}

// standingHosts does not take a Machine's absence for its host's: somebody may have taken its finalizer off.
func (r Reader) standingHosts(ctx context.Context, o *Objects) map[string][]string {
	if o.Record.Restore.Phase != plan.Fencing {
		return nil
	}
	standing := map[string][]string{}
	for _, old := range o.Record.Restore.Old {
		if old.Fenced || o.Machine(old.Name) != nil {
			continue
		}
		group, rest, _ := strings.Cut(old.Infrastructure, "/")
		kind, name, _ := strings.Cut(rest, "/")
		switch infra, err := r.GetForeign(ctx, schema.GroupVersionKind{Group: group, Kind: kind}, o.Etcd.Namespace, name); {
		case err == nil:
			standing[old.Name] = Candidates(infraAddresses(infra), o.Etcd.Spec.Network)
			if !hasHost(infra) {
				standing[old.Name] = []string{} // it has never had a host
			}
		case !apierrors.IsNotFound(err):
			standing[old.Name] = nil
		}
	}
	return standing
}

func (o *Objects) viewRecovery() plan.Recovery {
	recovery := plan.Recovery{
		Requests: o.Requests(), Initial: o.Etcd.Spec.InitialSnapshot != nil,
		OldData: o.viewSnapshot(o.OldDataName()), OldDataAgain: o.viewSnapshot(o.OldDataAgainName()),
		Standing: slices.Sorted(maps.Keys(o.Standing)),
	}
	for _, l := range o.leftovers {
		if template, known := ParseTemplate(o.Configs[l.Name].Annotations[etcdv1.TemplateAnnotation]); known {
			kind := template.GroupVersionKind().Group + "/" + strings.TrimSuffix(template.Kind, clusterv1.TemplateSuffix)
			recovery.Abandoned = append(recovery.Abandoned, plan.OldHost{Name: l.Name, Infrastructure: kind + "/" + l.Name})
		}
	}
	return recovery
}

// Requests are the EtcdRestores in the planner's terms.
func (o *Objects) Requests() (requests []plan.Request) {
	for _, restore := range o.Restores {
		spec := restore.Spec
		requests = append(requests, plan.Request{
			Name: restore.Name, Begun: restore.Status.Phase == etcdv1.RunningPhase, Settled: Ended(restore),
			Source:       plan.Source{Kind: sourceKind(spec.Source.Type), Name: spec.Source.Name, Moment: MomentOf(spec.Source.Time, spec.Source.Revision)},
			FenceTimeout: time.Duration(ptr.Deref(spec.Fencing.TimeoutSeconds, defaultFenceSeconds)) * time.Second, PoweredOff: spec.Fencing.PoweredOff,
		})
	}
	return requests
}

// MomentOf rounds a time down, so that no later write is restored. None becomes the zero Moment, which is the latest.
func MomentOf(at *metav1.Time, revision int64) plan.Moment {
	if at == nil {
		return plan.Moment{Revision: revision}
	}
	return plan.Moment{UnixMilli: max(at.UnixMilli(), 1)}
}

func sourceKind(source etcdv1.SourceType) plan.SourceKind {
	if source == etcdv1.SurvivorSource {
		return plan.FromSurvivor
	}
	return plan.FromSnapshot
}
