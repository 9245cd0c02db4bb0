package etcd

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

// counter is a gRPC server that answers every method alike, and counts the calls.
type counter struct {
	answer func(grpc.ServerStream) error
	calls  atomic.Int32
}

func (c *counter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.calls.Add(1)
	if c.answer == nil {
		panic(http.ErrAbortHandler)
	}
	grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error { return c.answer(stream) })).ServeHTTP(w, r)
}

func refusing(err error) func(grpc.ServerStream) error {
	return func(grpc.ServerStream) error { return err }
}

// agreeing sends an empty message, which is a reply to any method.
func agreeing(stream grpc.ServerStream) error { return stream.SendMsg(&pb.DefragmentResponse{}) }

func hanging(stream grpc.ServerStream) error {
	<-stream.Context().Done()
	return status.FromContextError(stream.Context().Err()).Err()
}

var memberChanges = map[string]func(context.Context, *Client) error{
	"add":     func(ctx context.Context, c *Client) error { return c.AddLearner(ctx, "https://a.invalid:2380") },
	"promote": func(ctx context.Context, c *Client) error { return c.Promote(ctx, 2) },
	"remove":  func(ctx context.Context, c *Client) error { return c.Remove(ctx, 2) },
	"move":    func(ctx context.Context, c *Client) error { return c.MoveLeader(ctx, 2) },
}

func TestAChangeIsSentOnce(t *testing.T) {
	for name, failure := range map[string]struct {
		answer func(grpc.ServerStream) error
		want   any
	}{
		"no leader":         {refusing(rpctypes.ErrGRPCNoLeader), rpctypes.ErrNoLeader},
		"etcd's timeout":    {refusing(rpctypes.ErrGRPCTimeout), rpctypes.ErrTimeout},
		"a routine refusal": {refusing(rpctypes.ErrGRPCUnhealthy), ErrNotYet},
		// A client from clientv3.New repeats even a membership change after this one.
		"no connection": {refusing(status.Error(codes.Unavailable, "there is no connection available")), "the connection failed (Unavailable)"},
		"a lost reply":  {nil, "the connection failed (Internal)"},
		"a hang":        {hanging, "no answer within 2s"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			member := &counter{answer: failure.answer}
			served := serve(t, member)
			outcomes := make(chan error)
			for _, change := range memberChanges {
				client := NewClient(transport.Direct{}, served.url, served.tls)
				t.Cleanup(client.Close)
				go func() { outcomes <- change(t.Context(), client) }()
			}
			var errs []error
			for range memberChanges {
				errs = append(errs, <-outcomes)
			}
			g.Expect(errs).To(HaveEach(MatchError(failure.want)))
			g.Expect(member.calls.Load()).To(BeEquivalentTo(len(memberChanges)))
		})
	}
}

func TestAnUnknownAlarmClearsNoOther(t *testing.T) {
	g := NewWithT(t)
	member := &counter{answer: agreeing}
	g.Expect(serve(t, member).Disarm(t.Context(), plan.Alarm{Type: "FUTURE"})).To(MatchError(ContainSubstring("FUTURE is unknown")))
	g.Expect(member.calls.Load()).To(BeZero())
}

func TestASnapshotArrivesWholeOrFails(t *testing.T) {
	g := NewWithT(t)
	database := make([]byte, 1<<20)
	agenttest.Must(rand.Read(database))
	sending := func(end error) *counter {
		return &counter{answer: func(stream grpc.ServerStream) error {
			for chunk := range slices.Chunk(database, chunkBytes+1000) {
				if err := stream.SendMsg(&pb.SnapshotResponse{Blob: chunk}); err != nil {
					return err
				}
			}
			return end
		}}
	}

	var got bytes.Buffer
	g.Expect(serve(t, sending(nil)).Snapshot(t.Context(), &got)).To(Succeed())
	g.Expect(bytes.Equal(got.Bytes(), database)).To(BeTrue())

	stopping := sending(rpctypes.ErrGRPCStopped)
	g.Expect(serve(t, stopping).Snapshot(t.Context(), io.Discard)).To(MatchError(rpctypes.ErrStopped))
	g.Expect(stopping.calls.Load()).To(BeEquivalentTo(1))

	closed, _ := net.Pipe()
	g.Expect(closed.Close()).To(Succeed())
	g.Expect(serve(t, sending(nil)).Snapshot(t.Context(), closed)).To(MatchError(io.ErrClosedPipe))
}
