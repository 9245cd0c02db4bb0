package host

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
)

func inState(state agent.EtcdState) OmegaMatcher {
	return HaveField("Etcd.State", state)
}

// expectNeverStartsAgain tries every way of starting a member that has lost its data.
func (m *machine) expectNeverStartsAgain(request agent.StartRequest) {
	m.t.Helper()
	launcher := exec.CommandContext(m.t.Context(), "/bin/sh", m.Path(launcherPath))
	m.Expect(launcher.Run()).To(MatchError("exit status 78"), "with no agent")

	m.powerOn()
	m.Expect(m.start(request)).To(MatchError(dataLostMessage))
	m.Expect(m.status()).To(inState(agent.EtcdDataLost))
	m.Expect(m.Path(walDir)).NotTo(BeADirectory())
}

func TestLifeOfTwoMembers(t *testing.T) {
	for _, minor := range agenttest.Minors {
		t.Run(minor, func(t *testing.T) {
			t.Parallel()
			seed, joiner := newMachine(t), newMachine(t)
			seed.Write("/var/lib/etcd/lost+found/#12", "debris")
			seed.Write(agent.PostCommandsPath, "echo secret; exit 3")
			joiner.Write(agent.PostCommandsPath, "echo once >>ran")
			seed.install(minor, nil)
			joiner.install(minor, nil)

			first := seed.startRequest()
			seed.Expect(seed.start(first)).To(Succeed())
			seed.Expect(seed.status()).To(And(inState(agent.EtcdRunning),
				HaveField("Etcd.CertificateExpiry", BeTemporally("~", time.Now().Add(24*time.Hour), time.Hour))))
			seed.etcdctl("put", "key", "value")
			seed.Expect(seed.Path(neverStartedMarker)).NotTo(BeAnExistingFile(), "etcd deletes it")
			seed.Eventually(seed.status).Should(HaveField("PostCommandsError", "postEtcdadmCommands failed: exit status 3."+postRemedy))

			added := seed.etcdctl("member", "add", joiner.Name, "--learner", "--peer-urls", joiner.Peer().URL)
			id := regexp.MustCompile(`Member +(\w+)`).FindStringSubmatch(added)[1]
			ghost := agenttest.NewHost(t).Peer()
			joiner.Expect(joiner.start(joiner.startRequest(seed.Peer(), ghost))).To(Succeed())
			joiner.Eventually(joiner.status).Should(HaveField("Etcd.Error", ContainSubstring("member count is unequal")))

			joiner.reboot()
			join := joiner.startRequest(seed.Peer())
			joiner.Expect(joiner.start(join)).To(Succeed())
			joiner.Eventually(func() string { return joiner.etcdctl("get", "key", "--consistency=s") }).Should(Equal("key\nvalue\n"))
			joiner.Expect(servesAsVoter(t.Context(), joiner.options(), &acceptance{PeerURL: join.PeerURL, ClientURL: join.ClientURL})).To(BeFalse())
			joiner.Expect(joiner.read("/ran")).To(BeEmpty())

			seed.etcdctl("member", "promote", id)
			joiner.Eventually(func() string { return joiner.read("/ran") + joiner.read(postResultPath) }).Should(Equal("once\n"))
			before := joiner.read(initialEnvPath)
			joiner.Expect(joiner.start(joiner.startRequest(ghost))).To(Succeed())
			joiner.Expect(joiner.read(initialEnvPath)).To(Equal(before))

			joiner.reboot()
			joiner.etcdctl("put", "key", "later")
			joiner.Expect(joiner.read("/ran")).To(Equal("once\n"))

			joiner.powerOff()
			joiner.Expect(os.RemoveAll(joiner.Path(walDir))).To(Succeed())
			joiner.expectNeverStartsAgain(join)
			seed.powerOff()
			seed.Expect(os.RemoveAll(seed.Path(agent.DataDir))).To(Succeed())
			seed.expectNeverStartsAgain(first)
			seed.Expect(seed.status()).To(HaveField("PostCommandsError", ContainSubstring("exit status 3")))
		})
	}
}

func TestARemovedMemberStaysDown(t *testing.T) {
	t.Parallel()
	seed, joiner := newMachine(t), newMachine(t)
	seed.install("3.6", nil)
	joiner.install("3.6", nil)
	seed.Expect(seed.start(seed.startRequest())).To(Succeed())
	added := seed.etcdctl("member", "add", joiner.Name, "--learner", "--peer-urls", joiner.Peer().URL)
	join := joiner.startRequest(seed.Peer())
	joiner.Expect(joiner.start(join)).To(Succeed())
	joiner.etcdctl("get", "key", "--consistency=s")

	seed.etcdctl("member", "remove", regexp.MustCompile(`Member +(\w+)`).FindStringSubmatch(added)[1])
	joiner.Eventually(joiner.status).Should(And(inState(agent.EtcdStopped), HaveField("Etcd.Error", ContainSubstring("removed"))))
	joiner.Expect(joiner.start(join)).To(Succeed())
	joiner.Consistently(joiner.status, 3*restartDelay/2, "20ms").Should(inState(agent.EtcdStopped))
}

func TestPowerLossBeforeTheFirstWriteIsRecovered(t *testing.T) {
	for name, interrupt := range map[string]func(*machine){
		"before etcd ran": func(*machine) {},
		"while etcd moved its log into place": func(m *machine) {
			m.Write(partialWALMarker+"/0000000000000000-0000000000000000.wal", "partial")
			m.Expect(os.RemoveAll(m.Path(walDir))).To(Succeed())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			m.install("3.7", nil)
			bin := agenttest.Must(os.Readlink(m.Path("/opt/bin")))
			m.Expect(os.Remove(m.Path("/opt/bin"))).To(Succeed())
			m.Expect(m.start(m.startRequest())).To(Succeed())
			m.Eventually(m.status).Should(HaveField("Etcd.Error", ContainSubstring("/opt/bin/etcd")))
			m.Expect(m.start(m.startRequest(agenttest.NewHost(t).Peer()))).To(MatchError(ContainSubstring("mode Seed, which cannot change")))

			m.powerOff()
			interrupt(m)
			m.Expect(os.Symlink(bin, m.Path("/opt/bin"))).To(Succeed())
			m.powerOn()
			m.etcdctl("put", "key", "value")
			m.Expect(m.Path(partialWALMarker)).NotTo(BeADirectory())
		})
	}
}

func TestStartRefusals(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.Expect(m.Client(t, agenttest.Must(m.status()).Pin).Start(t.Context(), agent.StartRequest{})).To(MatchError("etcd is not installed yet"))
	const awkward = `it's "a" $HOME \ ; $(echo x).log`
	installed := m.install("3.6", map[string]string{"log-outputs": awkward})

	for want, spoil := range map[string]func(*agent.StartRequest){
		"server certificate is not for this host's key": func(r *agent.StartRequest) { r.Certificates.Server = r.Certificates.Peer },
		"not one that peers accept":                     func(r *agent.StartRequest) { r.PeerCommonNames = []string{"another"} },
		"the CA is not":                                 func(r *agent.StartRequest) { r.Certificates.CA = "" },
		"do not include this member":                    func(r *agent.StartRequest) { r.Name = "another" },
		"its own only peer":                             func(r *agent.StartRequest) { r.Peers = append(r.Peers, r.Peers[0]) },
		"https://host:port":                             func(r *agent.StartRequest) { r.ClientURL = "http://" + m.Endpoint(agent.ClientPort) },
	} {
		request := m.startRequest()
		spoil(&request)
		m.Expect(m.start(request)).To(MatchError(ContainSubstring(want)))
	}

	m.Write("/var/lib/etcd/member/snap/db", "someone's data")
	m.Expect(m.start(m.startRequest())).To(MatchError(ContainSubstring("already holds data (member/snap/db)")))
	m.Expect(m.read("/var/lib/etcd/member/snap/db")).To(Equal("someone's data"))
	m.Expect(m.Path(envPath)).NotTo(BeAnExistingFile())
	m.Expect(m.status()).To(inState(""))

	m.Expect(os.Remove(m.Path("/var/lib/etcd/member/snap/db"))).To(Succeed())
	m.Expect(m.start(m.startRequest())).To(Succeed())
	m.Eventually(m.Path(awkward)).Should(BeARegularFile(), "the value reaches etcd as it was written")

	renamed, retokened := m.startRequest(), m.startRequest()
	renamed.Name, renamed.Peers[0].Name, retokened.ClusterToken = "another", "another", "another"
	m.Expect(m.start(renamed)).To(MatchError(HaveSuffix("not another")))
	m.Expect(m.start(retokened)).To(MatchError(HaveSuffix("another token")))

	m.Expect(m.client.Install(t.Context(), installed)).To(Succeed())
	installed.ExtraArgs = nil
	m.Expect(m.client.Install(t.Context(), installed)).To(MatchError(ContainSubstring("replace the Machine")))
}

func TestThePeerPortRefusesEtcdsClients(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.install("3.6", nil)
	m.Expect(m.start(m.startRequest())).To(Succeed())
	m.etcdctl("get", "key")

	members := m.Peer().URL + "/members"
	m.Expect(localGet(t.Context(), m.options(), peerPort, members)).To(ContainSubstring(m.Name))
	_, err := localGet(t.Context(), m.options(), etcdPort{agent.PeerPort, clientCertPath, clientKeyPath}, members)
	m.Expect(err).To(HaveOccurred())
}

func TestPostCommandsHoldNothingUpAndAreNotRepeated(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.Write(agent.PostCommandsPath, "echo once >>ran; sleep 600")
	m.install("3.6", nil)
	m.Expect(m.start(m.startRequest())).To(Succeed())
	m.Eventually(func() string { return m.read("/ran") }).ShouldNot(BeEmpty())
	m.Expect(m.status()).To(HaveField("PostCommandsError", ""))

	m.reboot()
	m.Expect(m.status()).To(HaveField("PostCommandsError", postInterrupted))
	m.etcdctl("get", "key")
	m.Expect(strings.Fields(m.read("/ran"))).To(HaveLen(1))
}
