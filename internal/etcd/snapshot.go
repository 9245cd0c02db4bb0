package etcd

import (
	"context"
	"io"
	"net/url"
	"slices"

	"github.com/pkg/errors"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/mem"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// snapshotWindow is how far a member may send ahead of the receiver. gRPC's own choice grows to 16 MiB.
const snapshotWindow = 4 << 20

// Position is where a member stands once it has applied every acknowledged write.
type Position struct {
	ClusterID, MemberID plan.ID
	Revision            int64
	Version             string
}

// CatchUp makes a linearizable read. A snapshot is a local one, which a member without quorum also gives.
func (c *Client) CatchUp(ctx context.Context) (p Position, err error) {
	err = c.call(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		if _, err := pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{Linearizable: true}); err != nil {
			return err
		}
		reply, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
		header := reply.GetHeader()
		p = Position{ClusterID: plan.ID(header.GetClusterId()), MemberID: plan.ID(header.GetMemberId()), Revision: header.GetRevision(), Version: clip(reply.GetVersion())}
		return err
	})
	return p, err
}

// Snapshot writes the member's database and its SHA-256 trailer to w. It takes as long as the database is large,
// so the deadline is the caller's. It has a connection of its own, set up for bulk.
func (c *Client) Snapshot(ctx context.Context, w io.Writer) error {
	u, err := url.Parse(c.url)
	if err != nil {
		return errors.New("its client URL is not https://host:port")
	}
	conn, err := grpc.NewClient("passthrough:///"+u.Host,
		grpc.WithTransportCredentials(credentials.NewTLS(c.tls)),
		grpc.WithContextDialer(dial),
		grpc.WithDisableRetry(),
		grpc.WithMaxHeaderListSize(16<<10),
		grpc.WithInitialWindowSize(snapshotWindow), grpc.WithInitialConnWindowSize(snapshotWindow),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(snapshotWindow), grpc.ForceCodecV2(&chunkCodec{})))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	stream, err := pb.NewMaintenanceClient(conn).Snapshot(ctx, &pb.SnapshotRequest{})
	for chunk := new(pb.SnapshotResponse); err == nil; {
		if err = stream.RecvMsg(chunk); err == nil {
			if _, err := w.Write(chunk.Blob); err != nil {
				return err
			}
		}
	}
	var refusal rpctypes.EtcdError
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case errors.As(rpctypes.Error(err), &refusal):
		return refusal
	}
	return describe(err)
}

// chunkCodec decodes into buffers that it keeps. gRPC's own codec leaves as much garbage as the database is large.
type chunkCodec struct{ wire []byte }

func (*chunkCodec) Name() string { return "proto" }

func (*chunkCodec) Marshal(v any) (mem.BufferSlice, error) {
	wire, err := v.(*pb.SnapshotRequest).Marshal()
	return mem.BufferSlice{mem.SliceBuffer(wire)}, err
}

func (c *chunkCodec) Unmarshal(data mem.BufferSlice, v any) error {
	c.wire = slices.Grow(c.wire[:0], data.Len())[:data.Len()]
	data.CopyTo(c.wire)
	chunk := v.(*pb.SnapshotResponse)
	*chunk = pb.SnapshotResponse{Blob: chunk.Blob[:0]}
	return chunk.Unmarshal(c.wire)
}
