package backup

import (
	"context"
	"time"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// users is asked before the copy, so that a change during it counts as one that the snapshot may lack.
func (c copying) users(ctx context.Context) uint64 {
	if c.etcd.Spec.Backup.Continuous == nil || preRestore(c.snapshot) {
		return 0
	}
	member := c.via.client(c.from.url)
	defer member.Close()
	users, _ := member.Users(ctx) // Without it, a later change of users goes unnoticed until the next snapshot.
	return users
}

// inspect asks the member what replaying changes and a drill need to know. A snapshot is whole without the answers.
func (c copying) inspect(ctx context.Context) (f snapshot.Findings) {
	spec := c.etcd.Spec.Backup
	if spec.Continuous == nil && spec.Drill == nil || preRestore(c.snapshot) {
		return f
	}
	member := c.via.client(c.from.url)
	defer member.Close()
	at, err := member.Locate(ctx)
	if err != nil || at.ClusterID != c.from.ClusterID {
		return f
	}
	f.LastRevision, f.CopiedAt = at.Revision, time.Now()
	// A drill of a continuous backup takes its own hash, of a later revision.
	if spec.Continuous != nil {
		return f
	}
	// For a revision that it has compacted to, etcd repeats the hash from then, of a history that the snapshot lacks.
	asked := c.from.Revision
	if at.Revision == asked {
		asked = 0
	}
	if hash, err := member.Hash(ctx, asked); err == nil && hash.Span.Revision == c.from.Revision {
		f.Hash, f.HashRevision, f.HashCompacted = hash.Value, hash.Span.Revision, hash.Span.Compacted
	}
	return f
}
