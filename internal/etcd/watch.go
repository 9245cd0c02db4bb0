package etcd

import (
	"context"
	"time"

	"github.com/pkg/errors"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// watchWindow is how far a member may send ahead of the receiver.
const watchWindow = 256 << 10

// These end a watch that no other could go on with.
var (
	ErrCompacted        = errors.New("etcd has compacted the next changes away")
	ErrRevisionTooLarge = errors.Errorf("one revision has more than %d MiB of changes", changes.MaxRevisionBytes>>20)
	ErrRevisionMissing  = errors.New("etcd has left a revision out")
)

// Batch is whole revisions that follow each other.
type Batch struct {
	ClusterID plan.ID
	// Records are in the form of package changes.
	Records []byte
	// First is the first revision, and Ends has for each where its records end.
	First int64
	Ends  []int
	// Leases are those that the records name, some more than once.
	Leases []int64
	// Received is when the last of it had arrived.
	Received time.Time
}

// Watch delivers every change above a revision, until ctx ends or deliver fails. It reads nothing while deliver runs,
// and so holds little: clientv3's watcher would buffer without limit. It has a connection of its own.
func (c *Client) Watch(ctx context.Context, after int64, deliver func(Batch) error) error {
	conn, err := c.newConnection(
		grpc.WithInitialWindowSize(watchWindow), grpc.WithInitialConnWindowSize(watchWindow), grpc.WithReadBufferSize(0),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(changes.MaxRevisionBytes)))
	if err != nil {
		return err
	}
	defer conn.close()
	stream, err := pb.NewWatchClient(conn.grpc).Watch(clientv3.WithRequireLeader(ctx))
	if err != nil {
		return describe(err)
	}
	// A failure to send shows in Recv.
	_ = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{
		Key: []byte{0}, RangeEnd: []byte{0}, StartRevision: after + 1, Fragment: true,
	}}})

	for b := (batcher{last: after}); ; {
		reply, err := stream.Recv()
		switch {
		case statusOf(err).Code() == codes.ResourceExhausted:
			return ErrRevisionTooLarge
		case errors.Is(rpctypes.Error(err), rpctypes.ErrNoLeader):
			return errors.New("it has no leader")
		case err != nil:
			return describe(err)
		case reply.CompactRevision != 0:
			return ErrCompacted
		case reply.Canceled:
			return errors.Errorf("it has cancelled the watch: %s", clip(reply.CancelReason))
		}
		if err := b.take(reply, deliver); err != nil {
			return err
		}
	}
}

// batcher cuts replies between revisions. A reply may have a thousand, or be a fragment that ends inside one.
type batcher struct {
	open Batch
	last int64
	// lastAt is where the last revision begins in the open batch.
	lastAt int
}

func (b *batcher) take(reply *pb.WatchResponse, deliver func(Batch) error) error {
	flush := func() error {
		whole := b.open
		whole.ClusterID, whole.Received = plan.ID(reply.Header.GetClusterId()), time.Now()
		b.open, b.lastAt = Batch{}, 0
		return deliver(whole)
	}
	for _, event := range reply.Events {
		if event.Kv == nil {
			return ErrRevisionMissing
		}
		if revision := event.Kv.ModRevision; revision != b.last || b.open.First == 0 {
			if revision != b.last+1 {
				return ErrRevisionMissing
			}
			if len(b.open.Records) >= watchWindow {
				if err := flush(); err != nil {
					return err
				}
			}
			if b.last, b.lastAt = revision, len(b.open.Records); b.open.First == 0 {
				b.open.First = revision
			}
			b.open.Ends = append(b.open.Ends, 0)
		}
		if err := b.add(event); err != nil {
			return err
		}
	}
	if reply.Fragment || b.open.First == 0 {
		return nil
	}
	return flush()
}

func (b *batcher) add(event *mvccpb.Event) error {
	encoded, err := event.Kv.Marshal()
	if err != nil {
		return err
	}
	kind := changes.Put
	if event.Type == mvccpb.DELETE {
		kind = changes.Deletion
	}
	if b.open.Records = changes.Append(b.open.Records, kind, encoded); len(b.open.Records)-b.lastAt > changes.MaxRevisionBytes {
		return ErrRevisionTooLarge
	}
	b.open.Ends[len(b.open.Ends)-1] = len(b.open.Records)
	if event.Kv.Lease != 0 {
		b.open.Leases = append(b.open.Leases, event.Kv.Lease)
	}
	return nil
}

// Revision is that of a linearizable read, so it is at least that of every write which was acknowledged before the call.
func (c *Client) Revision(ctx context.Context) (cluster plan.ID, revision int64, err error) {
	err = c.call(ctx, func(ctx context.Context, conn *connection) error {
		reply, err := conn.Get(ctx, "\x00", clientv3.WithCountOnly())
		if err == nil {
			cluster, revision = plan.ID(reply.Header.GetClusterId()), reply.Header.GetRevision()
		}
		return err
	})
	return cluster, revision, err
}

// GrantedTTL is in seconds. It is zero for a lease that has ended.
func (c *Client) GrantedTTL(ctx context.Context, lease int64) (ttl int64, err error) {
	err = c.call(ctx, func(ctx context.Context, conn *connection) error {
		reply, err := pb.NewLeaseClient(conn.grpc).LeaseTimeToLive(ctx, &pb.LeaseTimeToLiveRequest{ID: lease})
		if err == nil {
			ttl = reply.GrantedTTL
		}
		return rpctypes.Error(err)
	})
	return ttl, err
}

// Users changes whenever a user or a role does, or authentication is turned on or off. No watch shows that.
func (c *Client) Users(ctx context.Context) (version uint64, err error) {
	err = c.call(ctx, func(ctx context.Context, conn *connection) error {
		reply, err := pb.NewAuthClient(conn.grpc).AuthStatus(ctx, &pb.AuthStatusRequest{})
		if err != nil {
			return rpctypes.Error(err)
		}
		if version = reply.AuthRevision << 1; reply.Enabled {
			version++
		}
		return nil
	})
	return version, err
}
