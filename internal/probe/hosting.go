package probe

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// checkHosting looks for the record in etcd itself, once for each version of the record. If it is there at the revision
// that is its resourceVersion, then the API server that gave it to us keeps its state in this cluster.
func (p *Prober) checkHosting(ctx context.Context, member Member, o *inventory.Objects, live client.Reader) {
	version := o.Record.Version()
	if version == p.hostingAt {
		return
	}
	key := "/registry/configmaps/" + o.Etcd.Namespace + "/" + inventory.RecordName(o.Etcd.Name)
	revision, err := member.Modified(ctx, key)
	if err != nil {
		return
	}
	if fmt.Sprint(revision) == version {
		p.hosting, p.hostingAt = plan.SelfHosted, version
		return
	}
	if revision != 0 {
		// It is a copy, as in a cluster that began as a snapshot of the management cluster, or else ours is out of date.
		if latest, err := inventory.ReadRecord(ctx, live, o.Etcd); err != nil || latest.Version() != version {
			return
		}
	}
	p.hosting, p.hostingAt = plan.HostedElsewhere, version
}
