package controllers

import (
	"context"
	"math"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/etcd"
)

// permissionLife is how long the manager's role in etcd is taken for granted at rest.
const permissionLife = time.Minute

// checkPermission asks for the hash of a revision that does not exist. That takes the role root, reads no data,
// and, unlike etcd's own calls about authentication, writes nothing to the raft log.
func (p *pass) checkPermission(ctx context.Context, memberURL string) {
	m := p.memory
	atRest := !m.denied && len(m.backoffs) == 0 && m.comparer.Failures == 0 && p.record.Restore.Name == ""
	if memberURL == "" || m.comparer.Running || time.Since(m.permissionAt) < time.Second || (atRest && time.Since(m.permissionAt) < permissionLife) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, agentTimeout)
	defer cancel()
	_, err := m.links.member(memberURL).Hash(ctx, math.MaxInt64)
	if denied := errors.Is(err, etcd.ErrDenied); denied || errors.Is(err, etcd.ErrNotYet) {
		if m.denied && !denied {
			m.comparer.RetryAt = time.Time{}
		}
		m.denied = denied
	}
	m.permissionAt = time.Now()
}
