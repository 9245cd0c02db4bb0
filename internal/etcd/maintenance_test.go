package etcd

import (
	"math"
	"testing"

	. "github.com/onsi/gomega"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
)

func TestEtcdKeepsTheHashOfItsLastCompaction(t *testing.T) {
	onEachEtcd(t, func(g *WithT, t *testing.T, m *realMember) {
		ctx, conn := t.Context(), agenttest.Must(m.client.connect())
		var compactions []int64
		for range 2 {
			revision := agenttest.Must(conn.Put(ctx, "key", "value")).Header.Revision
			agenttest.Must(conn.Put(ctx, "key", "later"))
			agenttest.Must(conn.Compact(ctx, revision, clientv3.WithCompactPhysical()))
			compactions = append(compactions, revision)
		}
		g.Expect(m.client.Compacted(ctx, m.client.Probe(ctx).Revision)).To(Equal(compactions[1]))
		// A scan would begin at the last compaction, and not at the one before.
		g.Eventually(m.client.Hash).WithArguments(ctx, compactions[1]).Should(HaveField("Span", Span{Compacted: compactions[0], Revision: compactions[1]}))
	})
}

func TestAHashOfTheFutureTellsWhetherTheUserIsRoot(t *testing.T) {
	onEachEtcd(t, func(g *WithT, t *testing.T, m *realMember) {
		ctx, auth := t.Context(), pb.NewAuthClient(agenttest.Must(m.client.connect()).grpc)
		g.Expect(m.client.Hash(ctx, math.MaxInt64)).Error().To(MatchError(ErrNotYet))

		agenttest.Must(auth.UserAdd(ctx, &pb.AuthUserAddRequest{Name: "root", Password: "secret"}))
		agenttest.Must(auth.UserGrantRole(ctx, &pb.AuthUserGrantRoleRequest{User: "root", Role: "root"}))
		agenttest.Must(auth.AuthEnable(ctx, &pb.AuthEnableRequest{}))
		g.Expect(m.client.Hash(ctx, math.MaxInt64)).Error().To(MatchError(ErrDenied))
	})
}
