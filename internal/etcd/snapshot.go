package etcd

import (
	"context"
	"io"
	"slices"

	"github.com/pkg/errors"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	// snapshotWindow is how far a member may send ahead of the receiver. gRPC's own choice grows to 16 MiB.
	snapshotWindow = 4 << 20
	// chunkBytes is how much etcd sends in one message.
	chunkBytes = 32 << 10
)

// Position is where a member stands.
type Position struct {
	ClusterID, MemberID plan.ID
	Revision            int64
	Version             string
	// Size is that of the database file.
	Size    int64
	Learner bool
	// Corrupt are the members that have a CORRUPT alarm. The ID zero stands for the whole cluster.
	Corrupt []plan.ID
}

// CatchUp makes a linearizable read, so the position has every acknowledged write.
// A snapshot is a local read, which a member without quorum also gives.
func (c *Client) CatchUp(ctx context.Context) (Position, error) {
	err := c.call(ctx, func(ctx context.Context, conn *connection) error {
		_, err := conn.MemberList(ctx)
		return err
	})
	if err != nil {
		return Position{}, err
	}
	return c.Locate(ctx)
}

// Locate takes the member's word, and needs no quorum.
func (c *Client) Locate(ctx context.Context) (p Position, err error) {
	err = c.call(ctx, func(ctx context.Context, conn *connection) error {
		reply, err := conn.Status(ctx, thisMember)
		if err != nil {
			return err
		}
		status := fromStatus(reply)
		p = Position{
			ClusterID: status.ClusterID, MemberID: status.MemberID, Revision: status.Revision, Version: status.Version,
			Size: status.Size, Learner: status.Learner,
		}
		for _, alarm := range status.Alarms {
			if alarm.Type == pb.AlarmType_CORRUPT.String() {
				p.Corrupt = append(p.Corrupt, alarm.Member)
			}
		}
		return nil
	})
	return p, err
}

// Snapshot writes the member's database and its SHA-256 trailer to w. It takes as long as the database is large,
// so the deadline is the caller's. It has a connection of its own, set up for bulk.
func (c *Client) Snapshot(ctx context.Context, w io.Writer) error {
	conn, err := c.newConnection(
		grpc.WithInitialWindowSize(snapshotWindow), grpc.WithInitialConnWindowSize(snapshotWindow),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(snapshotWindow), grpc.ForceCodecV2(&chunkCodec{})))
	if err != nil {
		return err
	}
	defer conn.close()
	stream, err := conn.Snapshot(ctx)
	if err == nil {
		defer func() { _ = stream.Close() }()
	}
	for chunk := make([]byte, chunkBytes); err == nil; {
		var n int
		if n, err = stream.Read(chunk); n > 0 {
			if _, err := w.Write(chunk[:n]); err != nil {
				return err
			}
		}
	}
	var refusal rpctypes.EtcdError
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case errors.As(err, &refusal):
		return refusal
	}
	return describe(err)
}

// chunkCodec decodes into buffers that it keeps. gRPC's own codec leaves as much garbage as the database is large.
// clientv3 receives the next chunk only once the last has been read.
type chunkCodec struct{ wire, blob []byte }

func (*chunkCodec) Name() string { return "proto" }

func (*chunkCodec) Marshal(v any) (mem.BufferSlice, error) {
	wire, err := v.(*pb.SnapshotRequest).Marshal()
	return mem.BufferSlice{mem.SliceBuffer(wire)}, err
}

func (c *chunkCodec) Unmarshal(data mem.BufferSlice, v any) error {
	c.wire = slices.Grow(c.wire[:0], data.Len())[:data.Len()]
	data.CopyTo(c.wire)
	chunk := v.(*pb.SnapshotResponse)
	*chunk = pb.SnapshotResponse{Blob: c.blob[:0]}
	err := chunk.Unmarshal(c.wire)
	c.blob = chunk.Blob
	return err
}
