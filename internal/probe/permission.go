package probe

import (
	"context"
	"math"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
)

// permissionLife is how long the manager's role in etcd is taken for granted at rest.
const permissionLife = time.Minute

// checkPermission asks for the hash of a revision that does not exist. That takes the role root, reads no data,
// and, unlike etcd's own calls about authentication, writes nothing to the raft log.
func (p *Prober) checkPermission(ctx context.Context, member Member, o *inventory.Objects, activity Activity) {
	life := time.Second
	if atRest := !p.denied && !activity.Failing && activity.Comparison.Failures == 0 && o.Record.Restore.Name == ""; atRest {
		life = permissionLife
	}
	if activity.Comparison.Running || time.Since(p.permissionAt) < life {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, AgentTimeout)
	defer cancel()
	_, err := member.Hash(ctx, math.MaxInt64)
	if denied := errors.Is(err, etcd.ErrDenied); denied || errors.Is(err, etcd.ErrNotYet) {
		p.denied = denied
	}
	p.permissionAt = time.Now()
}
