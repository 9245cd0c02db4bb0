package host

import (
	"bytes"
	"io"
	"os"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/offline"
)

func TestADrillLeavesTheMemberAndItsDiskAlone(t *testing.T) {
	t.Parallel()
	m := newSeed(t, "3.6")
	m.etcdctl("user", "add", "root:password")
	m.etcdctl("user", "grant-role", "root", "root")
	m.etcdctl("auth", "enable")
	m.etcdctl("--user=root:password", "snapshot", "save", m.Path("/guarded.db"))
	m.etcdctl("--user=root:password", "auth", "disable")
	saved := agenttest.Must(os.ReadFile(m.Path("/guarded.db")))
	request := agent.DrillRequest{Size: int64(len(saved))}
	m.etcdctl("put", "key", "second")

	m.Expect(m.client.Drill(t.Context(), request, bytes.NewReader(saved))).To(And(HaveField("Revision", int64(2)), HaveField("Keys", int64(1))))
	m.Expect(m.Path(drillDir)).NotTo(BeADirectory())

	damaged := bytes.Clone(saved)
	damaged[len(damaged)/2] ^= 1
	m.Expect(m.client.Drill(t.Context(), request, bytes.NewReader(damaged))).Error().To(refusedWith("SHA-256"))
	m.Expect(m.client.Drill(t.Context(), agent.DrillRequest{Size: 1<<50 + 32}, bytes.NewReader(nil))).Error().To(HaveOccurred())
	m.Expect(m.Path(drillDir)).NotTo(BeADirectory())
	m.Expect(m.etcdctl("get", "key")).To(ContainSubstring("second"))
}

// The member's database is a sparse file here, so that it seems to need more room than the disk has.
func TestADrillGivesWayWhenTheMemberNeedsTheRoom(t *testing.T) {
	t.Parallel()
	m := newSeed(t, "3.6")
	saved := m.snapshot()
	m.Expect(m.fence("stopped")).To(Succeed())
	request := agent.DrillRequest{Size: int64(len(saved))}

	body, feed := io.Pipe()
	defer func() { _ = feed.Close() }()
	outcome := make(chan error, 1)
	go func() {
		_, err := m.client.Drill(t.Context(), request, body)
		outcome <- err
	}()
	m.Eventually(m.Path(drillDir)).Should(BeADirectory())
	m.Expect(os.Truncate(offline.DatabasePath(m.Path(agent.DataDir)), agenttest.Must(m.status()).DiskFree)).To(Succeed())
	m.Eventually(m.Path(drillDir)).ShouldNot(BeADirectory())
	go func() { _, _ = feed.Write(saved); _ = feed.Close() }()
	m.Expect(<-outcome).To(HaveOccurred())

	m.Expect(m.client.Drill(t.Context(), request, bytes.NewReader(saved))).Error().To(refusedWith("The drill needs"))
}
