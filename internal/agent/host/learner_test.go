package host

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
)

// addLearner starts a learner beside a sole member.
func (m *machine) addLearner(minor string) (learner *machine, id string) {
	learner = newMachine(m.t)
	learner.install(minor, nil)
	added := m.etcdctl("member", "add", learner.Name, "--learner", "--peer-urls", learner.Peer().URL)
	learner.Expect(learner.start(learner.startRequest(m.Peer()))).To(Succeed())
	return learner, regexp.MustCompile(`Member +(\w+)`).FindStringSubmatch(added)[1]
}

func (m *machine) servesClients() bool {
	_, err := localGet(m.t.Context(), m.options(), clientPort, "https://"+m.Endpoint(agent.ClientPort)+"/version")
	return err == nil
}

// idles returns once the learner serves or idles.
func (m *machine) idles() (idle bool) {
	var serves atomic.Bool
	m.Eventually(func() bool {
		go func() { serves.CompareAndSwap(false, m.servesClients()) }()
		idle = agenttest.Must(m.status()).Etcd.Idle
		return idle || serves.Load()
	}).WithPolling(100 * time.Millisecond).Should(BeTrue())
	return idle
}

func TestAnIdleLearnerIsRestartedOnce(t *testing.T) {
	t.Parallel()
	seed := newSeed(t, "3.6")
	// After 100 entries etcd compacts its log, and so sends a joiner a snapshot.
	for i := range 110 {
		seed.etcdctl("put", "key", strconv.Itoa(i))
	}
	// Whether the snapshot has the learner's own request is a race, which it mostly loses.
	learner, id := seed.addLearner("3.6")
	for tries := 1; !learner.idles(); tries++ {
		seed.Expect(tries).To(BeNumerically("<", 20), "no learner has idled")
		seed.etcdctl("member", "remove", id)
		learner.powerOff()
		learner, id = seed.addLearner("3.6")
	}

	for range 2 {
		learner.Expect(learner.client.RestartLearner(t.Context(), agent.RestartLearnerRequest{})).To(Succeed())
	}
	learner.Expect(learner.etcdctl("get", "key", "--consistency=s")).To(Equal("key\n109\n"))
	learner.Expect(learner.launches()).To(Equal(2))
	learner.Expect(learner.read(etcdLogPath)).NotTo(ContainSubstring("failed to publish local member"), "no request has timed out")

	seed.etcdctl("member", "promote", id)
	for _, voter := range []*machine{seed, learner} {
		before := voter.launches()
		voter.Expect(voter.client.RestartLearner(t.Context(), agent.RestartLearnerRequest{})).To(Succeed())
		voter.etcdctl("put", "key", "later")
		voter.Expect(voter.launches()).To(Equal(before), "a request that comes late restarts no voter")
	}
}

// etcdPID finds the process by the data directory in its environment.
func (m *machine) etcdPID() int {
	for _, entry := range agenttest.Must(os.ReadDir("/proc")) {
		if environment, _ := os.ReadFile("/proc/" + entry.Name() + "/environ"); strings.Contains(string(environment), "ETCD_NAME="+m.Name+"\x00") {
			return agenttest.Must(strconv.Atoi(entry.Name()))
		}
	}
	return 0
}

func TestOnlyWritesToPeersGetATimeout(t *testing.T) {
	for _, minor := range agenttest.Minors {
		t.Run(minor, func(t *testing.T) {
			t.Parallel()
			seed := newSeed(t, minor)
			learner, _ := seed.addLearner(minor)
			learner.etcdctl("get", "key", "--consistency=s")
			seed.Eventually(agenttest.WriteTimeouts).WithArguments(seed.etcdPID(), agent.PeerPort).Should(And(
				HaveEach(peerWriteTimeout), ContainElements(peerWriteTimeout, peerWriteTimeout)))
			seed.Expect(agenttest.WriteTimeouts(seed.etcdPID(), agent.ClientPort)).To(HaveEach(BeZero()))
		})
	}
}

func TestAWatchTellsOfAPeerThatHangs(t *testing.T) {
	t.Parallel()
	seed := newSeed(t, "3.6")
	learner, _ := seed.addLearner("3.6")
	learner.etcdctl("get", "key", "--consistency=s")

	var reported, lines atomic.Uint64
	ended := make(chan error, 1)
	go func() {
		ended <- seed.client.Watch(t.Context(), 3*time.Second, func(changes uint64) {
			reported.Store(changes)
			lines.Add(1)
		})
	}()
	// It comes to rest: heartbeats repeat one count, and that is the one in status.
	var before uint64
	seed.Eventually(func(g Gomega) {
		before = agenttest.Must(seed.status()).Changes
		g.Eventually(lines.Load).Should(BeNumerically(">", lines.Load()+1))
		g.Expect(reported.Load()).To(Equal(before))
	}).Should(Succeed())

	pid := learner.etcdPID()
	seed.Expect(unix.Kill(pid, unix.SIGSTOP)).To(Succeed())
	defer func() { _ = unix.Kill(pid, unix.SIGCONT) }()
	seed.Eventually(reported.Load).Should(BeNumerically(">", before))

	seed.Expect(ended).NotTo(Receive())
	seed.powerOff()
	seed.Eventually(ended).Should(Receive(HaveOccurred()))
}
