package host

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/agenttest"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/install"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

// servedKey returns the public key with which etcd answers a client of ca.
func (m *machine) servedKey(ca *pki.CA) ([]byte, error) {
	conn, err := tls.Dial("tcp", m.Endpoint(agent.ClientPort), &tls.Config{
		RootCAs: agenttest.EtcdCA().Pool(), Certificates: []tls.Certificate{agenttest.Must(agenttest.Must(ca.IssueControllerClient(agenttest.Day())).TLS())},
		MaxVersion: tls.VersionTLS12, // Here the handshake includes the verdict on the client.
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	return conn.ConnectionState().PeerCertificates[0].RawSubjectPublicKeyInfo, nil
}

func (m *machine) launches() int {
	return strings.Count(m.read(etcdLogPath), "starting an etcd server")
}

// rekey returns the next keys, and has the client accept them.
func (m *machine) rekey() (agent.RenewalStatus, agent.RenewRequest) {
	m.Expect(m.client.Rekey(m.t.Context(), agent.RekeyRequest{})).To(Succeed())
	status := agenttest.Must(m.status())
	m.client = agent.NewClient(transport.Direct{}, m.Credentials(), agent.Target{Address: m.Address, Pin: status.Pin, NextPin: status.Renewal.Pin})
	m.t.Cleanup(m.client.Close)
	return status.Renewal, agent.RenewRequest{Certificates: m.StartRequest(status.Renewal.Keys).Certificates}
}

func TestRenewal(t *testing.T) {
	t.Parallel()
	m := newSeed(t, "3.6")
	first, before := m.startRequest(), agenttest.Must(m.status())
	next, request := m.rekey()
	m.reboot()
	m.Expect(m.client.Rekey(t.Context(), agent.RekeyRequest{})).To(Succeed())
	m.Expect(m.status()).To(HaveField("Renewal", next))
	m.etcdctl("get", "key")

	mixed := request
	mixed.Certificates.Client = first.Certificates.Client
	m.Expect(m.client.Renew(t.Context(), mixed)).To(refusedWith("client certificate is not for this host's key"))
	m.Expect(m.servedKey(agenttest.EtcdCA())).To(Equal(before.Keys.Server))

	request.Certificates.Issuer = request.Certificates.CA
	request.Certificates.CA = "not looked at"
	for range 2 {
		m.Expect(m.client.Renew(t.Context(), request)).To(Succeed())
	}
	m.Expect(m.start(first)).To(Succeed())
	m.Expect(m.servedKey(agenttest.EtcdCA())).To(Equal(next.Keys.Server))
	m.Expect(m.Client(t, next.Pin).Status(t.Context())).To(And(
		HaveField("Pin", next.Pin), HaveField("Keys", next.Keys), HaveField("Renewal", BeZero()), HaveField("Etcd.Trust", before.Etcd.Trust),
		HaveField("Etcd.Issuer", agent.Digest(request.Certificates.Issuer)), HaveField("Etcd.CertificateStart", BeTemporally(">=", before.Etcd.CertificateStart))))
	m.Expect(m.Client(t, before.Pin).Status(t.Context())).Error().To(MatchError(agent.ErrStranger))
	m.etcdctl("put", "key", "renewed")
	m.Expect(m.launches()).To(Equal(2), "only the reboot restarted etcd")

	// The power fails just after etcd has got its keys.
	next, request = m.rekey()
	m.powerOff()
	m.Expect(publishCertificates(m.options(), request.Certificates, agenttest.Must(loadNextKeys(m.options())).etcd)).To(Succeed())
	m.powerOn()
	m.Expect(m.status()).To(And(HaveField("Pin", next.Pin), HaveField("Keys", next.Keys), HaveField("Renewal", BeZero())))
	m.etcdctl("get", "key")
	m.Expect(filepath.Glob(m.Path(pkiDir + "/" + setPrefix + "*"))).To(HaveLen(2))
}

func TestACallerThatExpiresLosesItsOpenConnection(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	pin := agenttest.Must(m.status()).Pin
	brief := agenttest.Must(agenttest.Must(m.CA.IssueControllerClient(pki.Validity{From: time.Now(), For: 5 * time.Second})).TLS())
	client := agent.NewClient(transport.Direct{}, agent.Credentials{Roots: x509.NewCertPool(), Certificate: brief}, agent.Target{Address: m.Address, Pin: pin})
	defer client.Close()
	m.Eventually(func() error {
		_, err := client.Status(t.Context())
		return err
	}).Should(deferredWith("has expired"))
}

func TestTrust(t *testing.T) {
	t.Parallel()
	m := newSeed(t, "3.7")
	other := agenttest.Must(pki.ParseCA(agenttest.Must(pki.NewEtcdCA("other", time.Now())), time.Now()))
	own := string(agenttest.EtcdCA().Certificate())
	both := own + string(other.Certificate())
	m.Expect(m.status()).To(HaveField("Etcd.Trust", agent.Digest(own)))
	m.Expect(m.servedKey(other)).Error().To(HaveOccurred())
	m.Expect(m.client.Trust(t.Context(), agent.TrustRequest{CA: own + m.read(serverKeyPath)})).To(refusedWith("not a bundle"))

	for range 2 {
		m.Expect(m.client.Trust(t.Context(), agent.TrustRequest{CA: both, Replaces: agent.Digest(own)})).To(Succeed())
		m.Expect(m.status()).To(HaveField("Etcd", And(HaveField("Trust", agent.Digest(both)), HaveField("State", agent.EtcdRunning), HaveField("Error", ""))))
		m.Eventually(m.servedKey).WithArguments(other).ShouldNot(BeEmpty())
	}
	overtaken := agent.TrustRequest{CA: string(other.Certificate()), Replaces: agent.Digest(own)}
	m.Expect(m.client.Trust(t.Context(), overtaken)).To(refusedWith("has changed since"))
	m.Expect(m.launches()).To(Equal(2))
	m.Expect(m.start(m.startRequest())).To(Succeed())
	m.reboot()
	m.Expect(m.status()).To(HaveField("Etcd.Trust", agent.Digest(both)))
	m.Eventually(m.servedKey).WithArguments(other).ShouldNot(BeEmpty())
}

// cache puts a release into the image's cache. Its programs only pass on to the real ones, which are slow to pack.
func (m *machine) cache(minor string) agent.InstallRequest {
	dir, version := agenttest.Etcd(m.t, minor)
	var entries []agenttest.Entry
	for _, name := range []string{"etcd", "etcdctl"} {
		entries = append(entries, agenttest.File("release/"+name, []byte("#!/bin/sh\nexec "+quote(filepath.Join(dir, name))+` "$@"`)))
	}
	m.Write("/var/cache/etcdadm/etcd/v"+version+"/etcd-v"+version+"-linux-"+runtime.GOARCH+".tar.gz", string(agenttest.Archive(entries...)))
	return agent.InstallRequest{Version: version, InstallDir: "/opt/bin", ReleaseURL: "http://" + m.Endpoint(1)}
}

func (m *machine) stage(request agent.InstallRequest) agent.InstallStatus {
	m.Expect(m.client.Stage(m.t.Context(), agent.StageRequest{Install: request})).To(Succeed())
	m.Eventually(m.status).ShouldNot(HaveField("Settings.Staging.State", agent.InstallRunning))
	return agenttest.Must(m.status()).Settings.Staging
}

func (m *machine) switchTo(request agent.InstallRequest) error {
	return m.client.Switch(m.t.Context(), agent.SwitchRequest{Settings: request.Digest()})
}

func (m *machine) expectVersion(version string) {
	m.t.Helper()
	m.Expect(m.etcdctl("endpoint", "status", "-w", "json")).To(ContainSubstring(`"version":"` + version))
	m.Expect(exec.Command(m.Path("/opt/bin/etcd"), "--version").Output()).To(ContainSubstring(version))
	m.Expect(m.status()).To(And(HaveField("Install.Version", version), inState(agent.EtcdRunning), HaveField("Etcd.Error", ""), HaveField("Etcd.Log", BeEmpty())))
}

func TestChangesInPlace(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.pin()
	v35, v36, v37 := m.cache("3.5"), m.cache("3.6"), m.cache("3.7")
	m.Expect(m.client.Install(t.Context(), v35)).To(Succeed())
	m.Eventually(m.status).Should(And(HaveField("Install.State", agent.InstallDone), HaveField("Settings.Current", v35.Digest())))
	m.Expect(m.start(m.startRequest())).To(Succeed())
	m.etcdctl("put", "key", "value")

	unknown := v36
	unknown.ExtraArgs = map[string]string{"enable-v2": "true"}
	m.Expect(m.stage(unknown)).To(HaveField("Error", ContainSubstring("not defined: -enable-v2")))
	m.Expect(m.switchTo(unknown)).To(refusedWith("not staged and ready"))

	// This passes the check, and then keeps etcd from starting.
	taken := agenttest.Must(net.Listen("tcp", m.Endpoint(2381)))
	defer func() { _ = taken.Close() }()
	clashing := v35
	clashing.ExtraArgs = map[string]string{"listen-metrics-urls": "http://" + m.Endpoint(2381)}
	m.Expect(os.Rename(m.Path("/var/cache"), m.Path("/var/away"))).To(Succeed())
	m.Expect(m.stage(clashing)).To(HaveField("State", agent.InstallDone), "flags need no archive")
	m.Expect(os.Rename(m.Path("/var/away"), m.Path("/var/cache"))).To(Succeed())
	m.Expect(m.launches()).To(Equal(1))
	m.Expect(m.switchTo(clashing)).To(Succeed())
	m.Eventually(m.status).Should(HaveField("Etcd.Error", ContainSubstring("address already in use")))
	failing := agenttest.Must(m.status()).Etcd
	m.Expect(failing.Log).To(ContainElement(ContainSubstring("address already in use")))
	m.Eventually(m.launches).Should(BeNumerically(">=", 4))
	m.Expect(m.status()).To(HaveField("Etcd.Log", failing.Log))
	for range 2 {
		m.Expect(m.client.Revert(t.Context(), agent.RevertRequest{Settings: clashing.Digest()})).To(Succeed())
		m.expectVersion(v35.Version)
	}
	m.Expect(m.status()).To(HaveField("Settings", agent.SettingsStatus{Current: v35.Digest(), Reverted: clashing.Digest(), Cause: failing.Error}))

	m.Expect(m.stage(v36)).To(Equal(agent.InstallStatus{State: agent.InstallDone, Version: v36.Version}))
	m.reboot()
	m.expectVersion(v35.Version)
	m.Expect([]error{m.switchTo(v36), m.switchTo(v36)}).To(HaveEach(Succeed()))
	m.expectVersion(v36.Version)
	m.Expect(m.status()).To(HaveField("Settings", agent.SettingsStatus{Current: v36.Digest()}))
	m.Eventually(func() string { return m.etcdctl("endpoint", "status", "-w", "json") }).Should(ContainSubstring(`"storageVersion":"3.6`))
	m.Expect(m.client.Revert(t.Context(), agent.RevertRequest{Settings: v36.Digest()})).To(refusedWith("can no longer open it"))
	m.expectVersion(v36.Version)

	// Programs are taken back too. This etcd fails before it can raise the cluster's version.
	broken := v37
	broken.ExtraArgs = map[string]string{"log-outputs": m.Path("/logs/etcd.log")}
	m.Write("/logs/etcd.log", "")
	m.Expect(m.stage(broken)).To(HaveField("State", agent.InstallDone))
	m.Expect(os.RemoveAll(m.Path("/logs"))).To(Succeed())
	m.Expect(m.switchTo(broken)).To(Succeed())
	m.Eventually(m.status).Should(And(HaveField("Install.Version", v37.Version), HaveField("Etcd.Error", Not(BeEmpty()))))
	m.Expect(m.client.Revert(t.Context(), agent.RevertRequest{Settings: broken.Digest()})).To(Succeed())
	m.expectVersion(v36.Version)

	// The power fails just after a switch is recorded.
	m.Expect(m.stage(v37)).To(HaveField("State", agent.InstallDone))
	m.powerOff()
	installer := agenttest.Must(install.Open(install.Options{Root: m.Root}))
	m.Expect([]error{installer.PrepareSwitch(v37.Digest()), (&member{options: m.options()}).markLaunchDue(), installer.Switch()}).To(HaveEach(Succeed()))
	m.powerOn()
	m.expectVersion(v37.Version)
	m.Expect(m.etcdctl("get", "key")).To(HaveSuffix("key\nvalue\n"))
	m.Expect(os.ReadDir(m.Path("/opt/bin/.etcd-programs"))).To(HaveLen(2))
}
