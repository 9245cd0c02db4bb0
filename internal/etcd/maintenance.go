package etcd

import (
	"cmp"
	"context"
	"time"

	"github.com/pkg/errors"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	// defragmentationWait is how long a caller waits for a defragmentation.
	defragmentationWait = 25 * time.Second
	// longestHash bounds a caller that sets no deadline for the size of the database.
	longestHash = 2 * time.Hour
)

// Defragment blocks the member until it is done. etcd carries on if the call gives up.
func (c *Client) Defragment(ctx context.Context) error {
	return c.callWithin(ctx, defragmentationWait, func(ctx context.Context, conn *connection) error {
		_, err := conn.Defragment(ctx, thisMember)
		return err
	})
}

// Disarm clears one alarm on every member.
func (c *Client) Disarm(ctx context.Context, alarm plan.Alarm) error {
	kind := pb.AlarmType(pb.AlarmType_value[alarm.Type])
	if kind == pb.AlarmType_NONE {
		// clientv3 can take that to mean every alarm.
		return errors.Errorf("the alarm %s is unknown: clear it with etcdctl", alarm.Type)
	}
	return c.call(ctx, func(ctx context.Context, conn *connection) error {
		_, err := conn.AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: uint64(alarm.Member), Alarm: kind})
		return err
	})
}

// Hash is that of a member's keys. Two are comparable only if their Span is equal.
type Hash struct {
	Value uint32
	Span  Span
}

// Span is the history that a Hash covers.
type Span struct{ Compacted, Revision int64 }

// Hash covers the keys up to a revision. If that is zero, or compacted as it is in a cluster that has been idle since,
// it covers the member's latest. The member applies no write meanwhile, and carries on if the call gives up.
func (c *Client) Hash(ctx context.Context, revision int64) (hash Hash, err error) {
	err = c.callWithin(ctx, longestHash, func(ctx context.Context, conn *connection) error {
		reply, err := conn.HashKV(ctx, thisMember, revision)
		if errors.Is(err, rpctypes.ErrCompacted) {
			revision = 0
			reply, err = conn.HashKV(ctx, thisMember, 0)
		}
		if err == nil {
			hash = Hash{Value: reply.Hash, Span: Span{Compacted: reply.CompactRevision, Revision: cmp.Or(revision, reply.Header.GetRevision())}}
		}
		return err
	})
	return hash, err
}

// Compacted finds the revision that the history is compacted to, between 1 and latest. No call tells it outright.
func (c *Client) Compacted(ctx context.Context, latest int64) (int64, error) {
	low, high := int64(1), latest
	for low < high {
		middle := low + (high-low)/2
		err := c.call(ctx, func(ctx context.Context, conn *connection) error {
			_, err := conn.Get(ctx, "\x00", clientv3.WithRev(middle), clientv3.WithSerializable(), clientv3.WithCountOnly())
			return err
		})
		switch {
		case errors.Is(err, rpctypes.ErrCompacted):
			low = middle + 1
		case err == nil:
			high = middle
		default:
			return 0, err
		}
	}
	return low, nil
}

// Modified is the revision at which a key was last written, or zero. The value is not read.
func (c *Client) Modified(ctx context.Context, key string) (revision int64, err error) {
	err = c.call(ctx, func(ctx context.Context, conn *connection) error {
		reply, err := conn.Get(ctx, key, clientv3.WithKeysOnly())
		if err == nil && len(reply.Kvs) > 0 {
			revision = reply.Kvs[0].ModRevision
		}
		return err
	})
	return revision, err
}
