package host

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
)

func deferredWith(text string) OmegaMatcher {
	return And(Not(MatchError(agent.ErrRefused)), MatchError(ContainSubstring(text)))
}

// sendOnly breaks a transfer after n bytes, and waits until the host has written them.
func (m *machine) sendOnly(n int, token string, snapshot []byte) {
	m.t.Helper()
	source := io.MultiReader(bytes.NewReader(snapshot[:n]), iotest.ErrReader(errors.New("the store failed")))
	m.Expect(m.client.Restore(m.t.Context(), m.restoreRequest(token, snapshot), source)).To(deferredWith("the store failed"))
	m.Eventually(func() bool { return m.read(snapshotPath) == string(snapshot[:n]) }).Should(BeTrue(), "the host keeps %d bytes", n)
}

// holdReceived returns a check that the file which the host has now was completed, and not begun again.
func (m *machine) holdReceived(snapshot []byte) (expectCompleted func()) {
	file := agenttest.Must(os.Open(m.Path(snapshotPath)))
	return func() {
		m.t.Helper()
		defer func() { _ = file.Close() }()
		m.Expect(sha256.Sum256(agenttest.Must(io.ReadAll(file)))).To(Equal(sha256.Sum256(snapshot)))
	}
}

// wrapEtcdutl puts a script in place of the host's etcdutl. It finds the real one in $real.
func (m *machine) wrapEtcdutl(script string) {
	dir, _ := agenttest.Etcd(m.t, "3.6")
	m.Expect(os.RemoveAll(m.Path("/opt/bin"))).To(Succeed())
	m.Write("/opt/bin/etcdutl", "#!/bin/sh\nreal="+quote(filepath.Join(dir, "etcdutl"))+"\n"+script+"\n")
	m.Expect(os.Chmod(m.Path("/opt/bin/etcdutl"), 0o755)).To(Succeed())
	for _, name := range []string{"etcd", "etcdctl"} {
		m.Expect(os.Symlink(filepath.Join(dir, name), m.Path("/opt/bin/"+name))).To(Succeed())
	}
}

func TestATransferResumes(t *testing.T) {
	t.Parallel()
	source := newSeed(t, "3.6")
	snapshot := source.snapshot()
	half, other := len(snapshot)/2, slices.Clone(snapshot[:len(snapshot)-sha256.Size])
	other[half/2] ^= 1
	sum := sha256.Sum256(other)
	other = append(other, sum[:]...)

	expectRestored := func(m *machine) {
		m.t.Helper()
		m.Expect(m.restore("new", snapshot)).To(Succeed())
		m.Expect(m.awaitRestore()).To(HaveField("State", agent.InstallDone))
		m.Expect(m.startRestored("new")).To(Succeed())
		m.Expect(m.etcdctl("get", "key")).To(HaveSuffix("key\nfirst\n"))
		m.Eventually(m.Path(restoreDir)).ShouldNot(BeADirectory())
	}
	for name, test := range map[string]func(*machine){
		"after breaks and a restart of the agent": func(m *machine) {
			m.sendOnly(half/2, "new", snapshot)
			expectCompleted := m.holdReceived(snapshot)
			m.sendOnly(half, "new", snapshot)
			m.reboot()
			m.sendOnly(len(snapshot)-1, "new", snapshot)
			expectRestored(m)
			expectCompleted()
		},
		"beside one that has stalled": func(m *machine) {
			stalled, feed := io.Pipe()
			first := make(chan error, 1)
			go func() { first <- m.client.Restore(m.t.Context(), m.restoreRequest("new", snapshot), stalled) }()
			agenttest.Must(feed.Write(snapshot[:half]))
			m.Eventually(m.Path(snapshotPath)).Should(BeARegularFile())
			expectRestored(m)
			go func() { _, _ = feed.Write(snapshot[half:]) }()
			m.Expect(<-first).To(And(HaveOccurred(), Not(MatchError(agent.ErrRefused))))
		},
		"after a restart while etcdutl runs": func(m *machine) {
			m.wrapEtcdutl(`case "$*" in *--help) exec "$real" "$@" ;; esac; exec sleep 600`)
			m.Expect(m.restore("new", snapshot)).To(Succeed())
			expectCompleted, record := m.holdReceived(snapshot), m.read(restorationPath)
			m.reboot()
			m.Expect(m.status()).To(HaveField("Restore", BeZero()))
			// A power loss leaves the record as it was, and etcdutl's work half done.
			m.powerOff()
			m.Write(restorationPath, record)
			m.Write(restoredMemberDir+"/snap/db", "half")
			m.wrapEtcdutl(`exec "$real" "$@"`)
			m.powerOn()
			m.Expect(m.status()).To(HaveField("Restore", BeZero()))
			expectRestored(m)
			expectCompleted()
		},
		"but not with another snapshot of that size": func(m *machine) {
			m.sendOnly(half, "new", other)
			m.Expect(m.restore("new", snapshot)).To(deferredWith("all of it is sent again"))
			expectRestored(m)
		},
		"but not under another token": func(m *machine) {
			m.sendOnly(half, "given up", other)
			expectRestored(m)
		},
		"but not on bytes that a power loss took": func(m *machine) {
			m.sendOnly(half, "new", snapshot)
			m.powerOff()
			m.Write(snapshotPath, string(make([]byte, half)))
			m.powerOn()
			m.Expect(m.restore("new", snapshot)).To(deferredWith("all of it is sent again"))
			expectRestored(m)
		},
		"and is verified as a whole": func(m *machine) {
			damaged := slices.Concat(other[:half], snapshot[half:])
			m.sendOnly(half, "new", damaged)
			m.Expect(m.restore("new", damaged)).To(refusedWith("does not match its SHA-256"))
			m.Expect(m.Path(restoreDir)).NotTo(BeADirectory())
		},
		"until it has been given up": func(m *machine) {
			m.sendOnly(half, "new", snapshot)
			m.Expect(os.Chtimes(m.Path(snapshotPath), time.Time{}, time.Now().Add(-restoreLife))).To(Succeed())
			m.Eventually(m.Path(restoreDir)).ShouldNot(BeADirectory())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			m.install("3.6", nil)
			test(m)
		})
	}
}

func TestAHostThatIsNotReadyDoesNotRefuseARestore(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	snapshot := make([]byte, sectorBytes+sha256.Size)
	m.Expect(m.restore("new", snapshot)).To(deferredWith("until its key is pinned"))
	m.pin()
	m.Expect(m.restore("new", snapshot)).To(deferredWith("not installed yet"))
}

func TestOnlyTheAgentsWordRefusesAReach(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.pin()
	request := agent.ReachRequest{Hosts: []string{agenttest.Address()}}
	m.Expect(m.client.Reach(t.Context(), request)).To(refusedWith("cannot reach"))
	m.powerOff()
	m.Expect(m.client.Reach(t.Context(), request)).To(And(HaveOccurred(), Not(MatchError(agent.ErrRefused))))
}

func TestAnEtcdutlThatCannotBumpIsRefusedFirst(t *testing.T) {
	t.Parallel()
	m := newSeed(t, "3.6")
	snapshot := m.snapshot()
	// So it is before 3.5.10.
	m.wrapEtcdutl(`case "$*" in *--bump-revision*) echo "Error: unknown flag: --bump-revision" >&2; exit 1 ;; esac
"$real" "$@" | grep -v -e --bump-revision -e --mark-compacted`)
	refused := And(refusedWith("lacks --bump-revision"), refusedWith("3.5.10 or later"))

	m.Expect(m.client.Rehearse(t.Context(), agent.RehearseRequest{})).To(refused)
	m.Expect(m.restore("new", snapshot)).To(refused)
	m.Expect(m.Path(restoreDir)).NotTo(BeADirectory())
	m.Expect(m.status()).To(And(inState(agent.EtcdRunning), HaveField("Restore", BeZero())))
	m.Expect(m.fence("new")).To(Succeed())
	m.Expect(m.restore("new", nil)).To(refused)
}
