package host

import (
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/golden"
)

// releasedDir holds what the first release wrote. docs/testing.md says how. These files never change.
const releasedDir = "testdata/v0.1.0/"

func keptBy[R any](name string) error {
	written := agenttest.Must(json.Marshal(agenttest.Must(durable.Load[R](releasedDir + name))))
	return golden.Kept(agenttest.Must(os.ReadFile(releasedDir+name)), written)
}

func TestEveryFieldOfTheReleasesRecordsIsReadAndWritten(t *testing.T) {
	NewWithT(t).Expect([]error{
		keptBy[acceptance]("member.json"), keptBy[fence]("fence.json"), keptBy[restoration]("restore.json"),
		keptBy[rejection]("rejected-program.json"), keptBy[execState]("legacy.json"),
	}).To(HaveEach(Succeed()))
}

// The host is fenced, and has restored its own data. It also has staged settings, the next keys, and post commands that failed.
func TestTheReleasesHostIsReportedAlikeAndEndsItsRestore(t *testing.T) {
	t.Parallel()
	released := agenttest.Must(os.ReadFile(releasedDir + "status.json"))
	var was agent.Status
	agenttest.Check(json.Unmarshal(released, &was))
	m := &machine{Host: agenttest.NewHost(t), WithT: NewWithT(t), t: t}
	m.Expect(exec.Command("tar", "--no-same-owner", "-xzf", releasedDir+"host.tar.gz", "-C", m.Root).CombinedOutput()).To(BeEmpty())
	programs, _ := agenttest.Etcd(t, "3.6")
	m.Expect([]error{os.MkdirAll(m.Path("/opt"), 0o755), os.Symlink(programs, m.Path("/opt/bin"))}).To(HaveEach(Succeed()))
	m.client = m.Client(t, was.Pin)

	m.powerOn()
	m.Expect(golden.Kept(released, agenttest.Must(json.Marshal(agenttest.Must(m.status()))))).To(Succeed())
	// A sole member never dials the peer URL that its data was restored for.
	self, start := agent.Peer{Name: "host-7f4d7a7b", URL: "https://127.77.122.123:2380"}, m.startRequest()
	start.Mode, start.ClusterToken, start.Name, start.PeerURL, start.Peers = agent.StartRestored, "new", self.Name, self.URL, []agent.Peer{self}
	m.Expect(m.start(start)).To(Succeed())
	m.Expect(m.etcdctl("get", "key")).To(HaveSuffix("key\nreleased\n"))
	m.Expect(m.revision()).To(Equal(was.Restore.Start))
}
