package offline

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
)

// killedMember is what a real etcd left behind: a log with every write, and a database that lacks the last.
type killedMember struct {
	programs, version, dataDir string
	// index and revision are what it last reported.
	index    uint64
	revision int64
}

func newKilledMember(t *testing.T, minor string) killedMember {
	m, address := killedMember{dataDir: filepath.Join(t.TempDir(), "data")}, agenttest.Address()
	m.programs, m.version = agenttest.Etcd(t, minor)
	clientURL, peerURL := "http://"+address+":2379", "http://"+address+":2380"
	etcdctl := func(args ...string) ([]byte, error) {
		return exec.Command(filepath.Join(m.programs, "etcdctl"), append(args, "--endpoints="+clientURL)...).Output()
	}
	start := func(key string) *exec.Cmd {
		etcd := exec.CommandContext(t.Context(), filepath.Join(m.programs, "etcd"),
			"--name=a", "--data-dir="+m.dataDir, "--initial-cluster=a="+peerURL, "--heartbeat-interval=10", "--election-timeout=100",
			"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--listen-client-urls="+clientURL, "--advertise-client-urls="+clientURL)
		agenttest.Check(etcd.Start())
		NewWithT(t).Eventually(etcdctl, time.Minute).WithArguments("put", key, strings.Repeat("v", 4*sectorBytes)).Should(ContainSubstring("OK"))
		return etcd
	}
	etcd := start("first")
	agenttest.Check(etcd.Process.Signal(os.Interrupt))
	_ = etcd.Wait()
	lagging := agenttest.Must(os.ReadFile(DatabasePath(m.dataDir)))

	etcd = start("second")
	var status []struct {
		Status struct {
			RaftIndex uint64
			Header    struct{ Revision int64 }
		}
	}
	agenttest.Check(json.Unmarshal(agenttest.Must(etcdctl("endpoint", "status", "--write-out=json")), &status))
	m.index, m.revision = status[0].Status.RaftIndex, status[0].Status.Header.Revision
	// The commit index of a write reaches the disk with the next entry at the latest. This one changes no key.
	agenttest.Must(etcdctl("alarm", "list"))
	agenttest.Check(etcd.Process.Kill())
	_ = etcd.Wait()
	agenttest.Check(os.WriteFile(DatabasePath(m.dataDir), lagging, 0o600))
	return m
}

func TestAKilledMembersDataIsReplayedAndRestored(t *testing.T) {
	for _, minor := range agenttest.Minors {
		t.Run(minor, func(t *testing.T) {
			g, m := NewWithT(t), newKilledMember(t, minor)
			g.Expect(committed(m.dataDir)).To(BeElementOf(m.index, m.index+1))
			g.Expect(Modified(m.dataDir)).To(BeTemporally("~", time.Now(), time.Minute))
			g.Expect(Inspect(DatabasePath(m.dataDir))).To(HaveField("Revision", BeNumerically("<", m.revision)))

			g.Expect(Replay(t.Context(), filepath.Join(m.programs, "etcd"), m.dataDir, filepath.Join(t.TempDir(), "scratch"))).To(Succeed())
			g.Expect(Inspect(DatabasePath(m.dataDir))).To(HaveField("Revision", m.revision))

			work := Restoration{
				Request: agent.RestoreRequest{Name: "b", PeerURL: "https://127.0.0.1:2380", Token: "new", After: 50},
				Etcdutl: filepath.Join(m.programs, "etcdutl"), Version: "3.4.0",
				Source: DatabasePath(m.dataDir), DataDir: filepath.Join(t.TempDir(), "restored"),
			}
			g.Expect(BumpsRevision(t.Context(), work.Etcdutl)).To(BeTrue())
			g.Expect(work.Run(t.Context())).Error().To(MatchError(HavePrefix("the source is from etcd " + minor + ", and this host has 3.4.0")))
			work.Version = m.version
			revision, start, err := work.Run(t.Context())
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect([]int64{revision, start}).To(Equal([]int64{m.revision, 50 + agent.RevisionBump}))
		})
	}
}

// logFile is the used part of a segment, and where each of its records begins.
type logFile struct {
	content         []byte
	entries, states []int
}

func readLogFile(dataDir string) (l logFile) {
	content, at := agenttest.Must(os.ReadFile(agenttest.Must(segments(dataDir))[0])), 0
	for length := 0; ; at += 8 + (length+7)&^7 {
		if length = int(binary.LittleEndian.Uint32(content[at:])); length == 0 {
			break
		}
		// A record begins with its type.
		if content[at+9] == stateRecord {
			l.states = append(l.states, at)
		} else if length > 2*sectorBytes {
			l.entries = append(l.entries, at)
		}
	}
	l.content = content[:at]
	return l
}

// lastByte is that of the record at an offset. In a state it is the commit index.
func (l logFile) lastByte(at int) int {
	return at + 8 + int(binary.LittleEndian.Uint32(l.content[at:])) - 1
}

func TestADamagedLogIsNotTakenAtItsWord(t *testing.T) {
	m := newKilledMember(t, "3.6")
	l, whole := readLogFile(m.dataDir), agenttest.Must(committed(m.dataDir))
	lastState, lastEntry := l.states[len(l.states)-1], l.entries[len(l.entries)-1]
	before := l.states[slices.IndexFunc(l.states, func(at int) bool { return at > lastEntry })-1]
	earlier := uint64(l.content[l.lastByte(before)])
	const damaged = 0

	for name, c := range map[string]struct {
		change func(content []byte) []byte
		want   uint64
	}{
		"whole":                         {func(b []byte) []byte { return b }, whole},
		"the last commit index is low":  {func(b []byte) []byte { b[l.lastByte(lastState)] = 1; return b }, damaged},
		"the last commit index is high": {func(b []byte) []byte { b[l.lastByte(lastState)] = 127; return b }, damaged},
		"an earlier commit index":       {func(b []byte) []byte { b[l.lastByte(l.states[0])] = 127; return b }, whole},
		"an earlier entry":              {func(b []byte) []byte { b[l.entries[0]+100]++; return b }, whole},
		"a wrong length":                {func(b []byte) []byte { b[lastEntry+1] -= 2; return b }, damaged},
		"cut short":                     {func(b []byte) []byte { return b[:lastEntry+100] }, earlier},
		"a torn write": {func(b []byte) []byte {
			clear(b[(lastEntry/sectorBytes+2)*sectorBytes:])
			return b
		}, earlier},
	} {
		t.Run(name, func(t *testing.T) {
			g, dir := NewWithT(t), t.TempDir()
			agenttest.Check(os.MkdirAll(filepath.Join(dir, "member/wal"), 0o700))
			preallocated := slices.Concat(l.content, make([]byte, 1<<16))
			agenttest.Check(os.WriteFile(filepath.Join(dir, "member/wal/0.wal"), c.change(preallocated), 0o600))
			if c.want == damaged {
				g.Expect(committed(dir)).Error().To(MatchError(ContainSubstring("0.wal is damaged")))
			} else {
				g.Expect(committed(dir)).To(Equal(c.want))
			}
		})
	}
}

func TestWhatIsNoDataIsRefused(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(Modified(dir)).To(BeZero())
	g.Expect(Replay(t.Context(), "/no/etcd", dir, t.TempDir())).To(MatchError(os.ErrNotExist))
	for _, content := range [][]byte{[]byte("short"), bytes.Repeat([]byte(rand.Text()), 4096)} {
		agenttest.Check(os.WriteFile(filepath.Join(dir, "db"), content, 0o600))
		g.Expect(Inspect(filepath.Join(dir, "db"))).Error().To(HaveOccurred())
	}
}
