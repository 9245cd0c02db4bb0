package host

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"testing/iotest"

	. "github.com/onsi/gomega"
	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/offline"
)

func refusedWith(text string) OmegaMatcher {
	return And(MatchError(agent.ErrRefused), MatchError(ContainSubstring(text)))
}

func newSeed(t *testing.T, minor string) *machine {
	m := newMachine(t)
	m.install(minor, nil)
	m.Expect(m.start(m.startRequest())).To(Succeed())
	m.etcdctl("put", "key", "first")
	return m
}

// admit makes joiner a voter of the cluster with the token.
func (m *machine) admit(joiner *machine, token string) {
	added := m.etcdctl("member", "add", joiner.Name, "--learner", "--peer-urls", joiner.Peer().URL)
	request := joiner.startRequest(m.Peer())
	request.ClusterToken = token
	m.Expect(joiner.start(request)).To(Succeed())
	m.etcdctl("member", "promote", regexp.MustCompile(`Member +(\w+)`).FindStringSubmatch(added)[1])
}

func (m *machine) revision() int64 {
	var reply struct{ Header struct{ Revision int64 } }
	m.Expect(json.Unmarshal([]byte(m.etcdctl("get", "key", "-w", "json")), &reply)).To(Succeed())
	return reply.Header.Revision
}

func (m *machine) snapshot() []byte {
	path := filepath.Join(m.t.TempDir(), "snapshot")
	m.etcdctl("snapshot", "save", path)
	return agenttest.Must(os.ReadFile(path))
}

func (m *machine) fence(token string) error {
	return m.client.Fence(m.t.Context(), agent.FenceRequest{Token: token})
}

func (m *machine) reset(token string) error {
	return m.client.Reset(m.t.Context(), agent.ResetRequest{Token: token})
}

// restoreRequest is for the host's own data if snapshot is nil.
func (m *machine) restoreRequest(token string, snapshot []byte) agent.RestoreRequest {
	request := agent.RestoreRequest{Token: token, Name: m.Name, PeerURL: m.Peer().URL, Size: int64(len(snapshot))}
	if snapshot == nil {
		request.Source = agent.OwnData
	}
	return request
}

func (m *machine) restore(token string, snapshot []byte) error {
	return m.client.Restore(m.t.Context(), m.restoreRequest(token, snapshot), bytes.NewReader(snapshot))
}

func (m *machine) awaitRestore() agent.RestoreStatus {
	m.Eventually(m.status).ShouldNot(HaveField("Restore.State", agent.InstallRunning))
	return agenttest.Must(m.status()).Restore
}

func (m *machine) startRestored(token string) error {
	request := m.startRequest()
	request.Mode, request.ClusterToken = agent.StartRestored, token
	return m.start(request)
}

func TestASurvivorIsRestoredWithAllThatItKnew(t *testing.T) {
	for _, minor := range agenttest.Minors {
		t.Run(minor, func(t *testing.T) {
			t.Parallel()
			m, other := newSeed(t, minor), newMachine(t)
			other.install(minor, nil)
			old := m.startRequest()
			m.admit(other, old.ClusterToken)
			m.etcdctl("put", "key", "second")
			m.Expect(m.client.Rehearse(t.Context(), agent.RehearseRequest{})).To(refusedWith("serves with a quorum"))

			// The database of a member that loses power lags behind its log.
			m.powerOff()
			db := offline.DatabasePath(agent.DataDir)
			lagging := m.read(db)
			m.powerOn()
			m.etcdctl("put", "key", "last")
			last := m.revision()
			other.powerOff()
			m.reboot()
			m.Expect(m.client.Rehearse(t.Context(), agent.RehearseRequest{})).To(Succeed())
			m.Expect(m.restore("new", nil)).To(refusedWith("not fenced"))
			m.Expect(m.fence("given up")).To(Succeed())
			m.Eventually(m.status).Should(And(inState(agent.EtcdFenced), HaveField("Fence.Revision", last)))
			m.powerOff()
			m.Write(db, lagging)
			m.Expect(offline.Inspect(m.Path(db))).To(HaveField("Revision", BeNumerically("<", last)))
			m.Expect(exec.Command("/bin/sh", m.Path(launcherPath)).Run()).To(MatchError("exit status 78"))
			m.powerOn()
			m.Expect(m.status()).To(inState(agent.EtcdFenced))
			m.Expect(m.start(old)).To(refusedWith("fenced"))

			m.Expect(m.fence("new")).To(Succeed())
			m.Expect(m.startRestored("new")).To(refusedWith("no restored data"))
			m.Expect(m.restore("new", nil)).To(Succeed())
			m.Expect(m.awaitRestore()).To(Equal(agent.RestoreStatus{Token: "new", State: agent.InstallDone, Revision: last, Start: last + agent.RevisionBump}))
			m.Expect(m.status()).To(HaveField("Fence", And(HaveField("Revision", last), HaveField("Measuring", false), HaveField("Modified", Not(BeZero())))))

			// The power fails between the two moves of a start.
			m.powerOff()
			m.Expect(setAside(m.options(), "new")).To(Succeed())
			m.powerOn()
			m.Expect(m.startRestored("new")).To(Succeed())
			m.Expect(m.etcdctl("get", "key")).To(HaveSuffix("key\nlast\n"))
			m.Expect(m.revision()).To(Equal(last + agent.RevisionBump))
			m.Expect(offline.Inspect(m.Path(offline.DatabasePath(asideDir)))).To(HaveField("Revision", last))

			m.Expect(m.fence("new")).To(Succeed())
			m.Expect([]error{m.reset("new"), m.restore("new", nil), m.startRestored("new")}).To(HaveEach(Succeed()))
			m.Expect(m.fence("given up")).To(refusedWith("earlier cluster"))
			m.Expect(m.start(old)).To(refusedWith("another token"))
			m.Expect(m.status()).To(And(inState(agent.EtcdRunning), HaveField("Fence.Lifted", true), HaveField("Restore.State", agent.InstallDone)))

			other.powerOn()
			other.Expect(other.reset("new")).To(refusedWith("not fenced"))
			other.Expect([]error{other.fence("new"), other.reset("new")}).To(HaveEach(Succeed()))
			other.reboot()
			other.Expect(other.status()).To(And(HaveField("Etcd", BeZero()), HaveField("Fence.Lifted", true)))
			other.Expect(other.start(other.startRequest(m.Peer()))).To(refusedWith("another token"))
			m.admit(other, "new")
			m.reboot()
			other.Expect(other.etcdctl("get", "key")).To(HaveSuffix("key\nlast\n"))
		})
	}
}

func TestASnapshotIsRestoredBesideARunningMember(t *testing.T) {
	t.Parallel()
	m := newSeed(t, "3.6")
	m.etcdctl("put", "gone", "soon")
	m.etcdctl("del", "gone")
	m.etcdctl("compact", "--physical", "4")
	snapshot := m.snapshot()
	m.etcdctl("put", "key", "later")

	flipped := slices.Clone(snapshot)
	flipped[len(flipped)/2] ^= 1
	junk := bytes.Repeat([]byte("junk"), 4096)
	sum := sha256.Sum256(junk)
	m.Expect(m.restore("new", flipped)).To(refusedWith("does not match its SHA-256"))
	m.Expect(m.restore("new", snapshot[:len(snapshot)-100])).To(refusedWith("cut short"))
	broken := errors.New("the store failed")
	request := m.restoreRequest("new", snapshot)
	m.Expect(m.client.Restore(t.Context(), request, io.MultiReader(bytes.NewReader(snapshot[:1000]), iotest.ErrReader(broken)))).
		To(And(MatchError(broken), Not(MatchError(agent.ErrRefused))))
	huge := request
	huge.Size = 1<<50 + sha256.Size
	m.Expect(m.client.Restore(t.Context(), huge, bytes.NewReader(snapshot))).To(refusedWith("needs 2147483777 MiB"))
	m.Expect(m.status()).To(HaveField("Restore", BeZero()))
	m.Expect(m.restore("new", append(junk, sum[:]...))).To(Succeed())
	m.Expect(m.awaitRestore()).To(HaveField("Error", ContainSubstring("the source cannot be read")))
	m.Expect(m.Path(restoreDir)).NotTo(BeADirectory())

	request.After = 5000
	m.Expect(m.client.Restore(t.Context(), request, bytes.NewReader(snapshot))).To(Succeed())
	done := agent.RestoreStatus{Token: "new", State: agent.InstallDone, Revision: 4, Start: 5000 + agent.RevisionBump}
	m.Expect(m.awaitRestore()).To(Equal(done))
	m.reboot()
	m.Expect(m.client.Restore(t.Context(), request, bytes.NewReader(flipped))).To(Succeed(), "a repeated request is not read")
	m.Expect(m.awaitRestore()).To(Equal(done))
	m.Expect(m.etcdctl("get", "key")).To(HaveSuffix("key\nlater\n"))
	m.Expect(m.startRestored("new")).To(refusedWith("not fenced"))

	m.Expect([]error{m.fence("new"), m.startRestored("new")}).To(HaveEach(Succeed()))
	m.Expect(m.etcdctl("get", "key")).To(HaveSuffix("key\nfirst\n"))
	m.Expect(m.revision()).To(Equal(done.Start))
	output, _ := m.Etcdctl("get", "key", "--rev=2")
	m.Expect(output).To(ContainSubstring("compacted"))

	// A host that has lost its data is used again, and keeps what was set aside.
	m.powerOff()
	m.Expect(os.RemoveAll(m.Path(memberDir))).To(Succeed())
	m.powerOn()
	m.Expect(m.client.Rehearse(t.Context(), agent.RehearseRequest{})).To(refusedWith("no member's data"))
	m.Expect([]error{m.fence("newer"), m.reset("newer")}).To(HaveEach(Succeed()))
	m.Expect(m.status()).To(HaveField("Fence", agent.FenceStatus{Token: "newer", Lifted: true}))
	m.Expect(os.Remove(m.Path("/opt/bin"))).To(Succeed())
	m.install("3.7", nil)
	m.Expect(m.restore("newer", snapshot)).To(Succeed())
	m.Expect(m.awaitRestore()).To(HaveField("State", agent.InstallDone))
	m.Expect(m.startRestored("newer")).To(Succeed())
	m.Expect(m.etcdctl("get", "key")).To(HaveSuffix("key\nfirst\n"))
	m.Expect(offline.Inspect(m.Path(offline.DatabasePath(asideDir)))).To(HaveField("Revision", int64(5)))
}

func TestANewHostRestoresOnlyWhatItCan(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.install("3.5", nil)
	older, newer := newSeed(t, "3.5").snapshot(), newSeed(t, "3.7").snapshot()
	m.Expect(m.restore("new", newer)).To(Succeed())
	m.Expect(m.awaitRestore()).To(HaveField("Error", ContainSubstring("the source is from etcd 3.7")))

	m.Expect(os.Rename(m.Path("/opt/bin"), m.Path("/opt/away"))).To(Succeed())
	m.Expect(m.restore("new", older)).To(refusedWith("no etcdutl"))
	m.Expect(os.Rename(m.Path("/opt/away"), m.Path("/opt/bin"))).To(Succeed())

	m.Expect(m.restore("new", older)).To(Succeed())
	m.Expect(m.awaitRestore()).To(HaveField("State", agent.InstallDone))
	m.Expect(m.startRestored("new")).To(Succeed())
	m.Expect(m.etcdctl("get", "key")).To(HaveSuffix("key\nfirst\n"))
}
