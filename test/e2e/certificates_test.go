package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/cert"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func TestLongCertificatesAreRenewedUnderLoad(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := draft(t, "renewal", lab.ClusterOptions{Replicas: 3})
	// Under the manager's limit, each is renewed when it is 30 s old.
	c.manifest.Etcd.Spec.Certificates = etcdv1.Certificates{ValidityDays: 4, RenewBeforeDays: 3}
	c.startManager("--max-certificate-validity=2m")
	c.create(c.manifest.Objects()...)
	names := c.awaitWhole()
	machines, processes, first := c.watchMachines(), c.processes("etcd"), c.credentials()
	expectNoWriteLost, expectNoneFailed := c.startLoad(), c.startVisitors()

	firstEnd := slices.MaxFunc([]time.Time{c.membersEnd(names), first.Certificates[0].Leaf.NotAfter}, time.Time.Compare)
	seen := map[string]sets.Set[string]{}
	c.Eventually(func(g Gomega) {
		for what, key := range c.keysInUse(names) {
			seen[what] = seen[what].Union(sets.New(key))
		}
		g.Expect(time.Now()).To(BeTemporally(">", firstEnd))
		for what, keys := range seen {
			g.Expect(keys.Len()).To(BeNumerically(">", 3), what)
		}
	}).WithPolling(2 * time.Second).Should(Succeed())

	expectNoneFailed()
	expectNoWriteLost()
	c.Expect(c.visit(c.clientURLs()[0], first, localRead)).NotTo(Succeed(), "the first client certificate has ended")
	c.Expect(c.processes("etcd")).To(Equal(processes))
	c.Expect(c.awaitWhole()).To(Equal(names))
	c.Expect(machines().Made).To(BeZero())
}

func TestLongExpiredCertificatesHealUnaided(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := draft(t, "expiry", lab.ClusterOptions{Replicas: 3})
	manager := c.startManager("--max-certificate-validity=1m")
	c.create(c.manifest.Objects()...)
	names := c.awaitWhole()
	c.Eventually(c.put).WithArguments(c.etcdClient(), "before").Should(Succeed())
	manager.Kill()
	machines, held := c.watchMachines(), c.credentials().Certificates[0].Leaf.NotAfter

	c.step("without a manager, quorum is gone after a restart", func(c cluster) {
		c.Eventually(time.Now).Should(And(BeTemporally(">", c.membersEnd(names)), BeTemporally(">", held)))
		c.Eventually(c.visit).WithArguments(c.clientURLs()[0], c.ignoringDates(), quorumRead).Should(Succeed(), "the peers' connections are still open")
		for _, name := range names {
			c.must(c.host(name).Reboot())
		}
		for _, name := range names {
			c.Eventually(os.ReadFile).WithArguments(filepath.Join(c.host(name).LogDir(), "etcd.log")).Should(ContainSubstring("certificate has expired"))
		}
		c.Expect(c.processes("etcd")).To(HaveLen(3))
		c.Consistently(c.visit).WithArguments(c.clientURLs()[0], c.ignoringDates(), quorumRead).ShouldNot(Succeed())
	})
	c.step("the members come back, and a client that may hold an expired certificate is Blocked", func(c cluster) {
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.ControlPlane.Handover = etcdv1.ManualHandover })
		c.startManager()
		c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonClientCertificateExpired, "docs/certificates.md", etcdv1.CredentialsLoadedAnnotation))
		c.await(clusterv1.AvailableCondition, isTrue("3 of 3"))
		c.Expect(c.etcdClient().Get(c.bounded(), "before")).To(HaveField("Kvs", HaveLen(1)))
	})
	c.step("the annotation ends that", func(c cluster) {
		c.confirmLoaded()
		c.Expect(c.awaitWhole()).To(Equal(names))
		c.await(etcdv1.CertificatesCurrentCondition, isTrue())
		c.Expect(machines().Made).To(BeZero())
	})
}

func TestLongRenewalAndRotationAreCutOffAfterEveryWrite(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := newCrashing(t, startBackdrop(t))
	c.manifest.Etcd.Spec.ControlPlane.Handover = etcdv1.ManualHandover
	c.create(c.manifest.Objects()...)
	names := c.awaitWhole()
	machines := c.watchMachines()

	c.Expect(strings.Join(c.run("renew", manualRenewal, everyWrite), "\n")).To(saying("make new keys", "renew the certificates", "secrets"))
	c.Expect(strings.Join(c.run("rotate", manualRotation, everyWrite), "\n")).To(saying("switch the trust", "renew the certificates", c.caName()))
	c.step("a deleted client Secret does not hide what the clients hold", func(c cluster) {
		end := c.status().CertificateExpiry.Time
		c.delete(&corev1.Secret{ObjectMeta: c.meta(c.Name + "-apiserver-etcd-client")})
		c.awaitToLoad(end)
	})
	c.Expect(c.awaitWhole()).To(Equal(names))
	c.Expect(machines().Made).To(BeZero())
}

func manualRenewal(c cluster) {
	names, processes, held := c.machineNames(), c.processes("etcd"), c.credentials().Certificates[0].Leaf.NotAfter
	before, expectNoWriteLost, expectNoneFailed := c.keysInUse(names), c.startLoad(), c.startVisitors()
	update(c, c.EtcdName, func(etcd *etcdv1.EtcdadmCluster) {
		etcd.Spec.Certificates = etcdv1.Certificates{ValidityDays: 800, RenewBeforeDays: 400}
		metav1.SetMetaDataAnnotation(&etcd.ObjectMeta, etcdv1.CredentialsLoadedAnnotation, "too early to count")
	})
	c.awaitToLoad(held)
	c.Eventually(func(g Gomega) {
		for what, key := range c.keysInUse(names) {
			g.Expect(key).NotTo(Equal(before[what]), what)
		}
		g.Expect(c.Machines(c.ctx)).To(HaveEach(HaveField("Annotations", Not(HaveKey(etcdv1.NextAgentPinAnnotation)))))
	}).Should(Succeed())
	c.Eventually(c.status).Should(HaveField("CertificateExpiry.Time", BeTemporally("==", held)))

	c.confirmLoaded()
	c.await(etcdv1.CertificatesCurrentCondition, isTrue())
	c.Expect(c.status().CertificateExpiry.Time).To(BeTemporally(">", held.AddDate(1, 0, 0)))
	expectNoneFailed()
	expectNoWriteLost()
	c.Expect(c.processes("etcd")).To(Equal(processes))
}

func manualRotation(c cluster) {
	old, expectNoWriteLost := c.credentials(), c.startLoad()
	c.askForRotation()
	c.awaitToLoad(old.Certificates[0].Leaf.NotAfter)
	both := c.credentials()
	c.Expect(c.trustedByClients()).To(HaveLen(2))
	c.Consistently(func(g Gomega) {
		for _, url := range c.clientURLs() {
			g.Expect(c.visit(url, old, localRead)).To(Succeed(), "a client that has loaded nothing yet")
			g.Expect(c.visit(url, both, localRead)).To(Succeed())
		}
	}).Should(Succeed())
	expectNoWriteLost()

	expectNoWriteLost = c.startLoad()
	c.confirmLoaded()
	c.Eventually(c.trustedByClients).Should(HaveLen(1))
	c.awaitToLoad(both.Certificates[0].Leaf.NotAfter)
	c.confirmLoaded()
	c.awaitWhole()
	c.await(etcdv1.CertificatesCurrentCondition, isTrue())
	expectNoWriteLost()
	c.expectRefused(old)
}

// askForRotation names a second that is later than any CA so far.
func (c cluster) askForRotation() {
	c.t.Helper()
	c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) {
		spec.Certificates.RotateCAAfter = new(metav1.NewTime(time.Now().Add(time.Second)))
	})
}

// awaitToLoad waits to be told what the clients are to load, and by when.
func (c cluster) awaitToLoad(by time.Time) {
	c.t.Helper()
	c.await(etcdv1.CertificatesCurrentCondition, And(isFalse(),
		hasReason(plan.ReasonWaitingForClients, by.UTC().Format(time.RFC3339), "-apiserver-etcd-client", etcdv1.CredentialsLoadedAnnotation)))
}

func (c cluster) confirmLoaded() {
	c.t.Helper()
	c.annotate(etcdv1.CredentialsLoadedAnnotation, "true")
	c.Eventually(c.annotations).ShouldNot(HaveKey(etcdv1.CredentialsLoadedAnnotation))
}

// expectRefused shows that it is the members that refuse the certificate: they serve the same client with today's.
func (c cluster) expectRefused(old *tls.Config) {
	c.t.Helper()
	current, outdated := c.credentials(), c.credentials()
	outdated.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &old.Certificates[0], nil }
	for _, url := range c.clientURLs() {
		c.Expect(c.visit(url, current, localRead)).To(Succeed())
		c.Expect(c.visit(url, outdated, localRead)).NotTo(Succeed(), url)
	}
}

// ignoringDates has a valid certificate, and takes any from the members.
func (c cluster) ignoringDates() *tls.Config {
	c.t.Helper()
	ca, err := pki.ParseCA(c.keyPair(c.caName()), time.Now())
	c.must(err)
	pair, err := ca.IssueControllerClient(pki.Validity{From: time.Now(), For: time.Hour})
	c.must(err)
	certificate, err := pair.TLS()
	c.must(err)
	return &tls.Config{Certificates: []tls.Certificate{certificate}, InsecureSkipVerify: true, MinVersion: tls.VersionTLS12}
}

func (c cluster) parseCertificates(text []byte) []*x509.Certificate {
	c.t.Helper()
	certificates, err := cert.ParseCertsPEM(text)
	c.must(err)
	return certificates
}

func (c cluster) trustedByClients() []*x509.Certificate {
	c.t.Helper()
	return c.parseCertificates(c.keyPair(c.Name + "-etcd").Certificate)
}

func (c cluster) certificateOn(machine, role string) *x509.Certificate {
	c.t.Helper()
	return c.parseCertificates(c.fileOn(c.host(machine), "/etc/etcd/pki/"+role+".crt"))[0]
}

// membersEnd is when the last of the members' certificates ends.
func (c cluster) membersEnd(machines []string) (end time.Time) {
	c.t.Helper()
	for _, name := range machines {
		if own := c.certificateOn(name, "peer").NotAfter; own.After(end) {
			end = own
		}
	}
	return end
}

// keysInUse has the pin of every key that a renewal is to replace.
func (c cluster) keysInUse(machines []string) map[string]string {
	c.t.Helper()
	keys := map[string]string{"the API server's key": agent.Pin(c.credentials().Certificates[0].Leaf.RawSubjectPublicKeyInfo)}
	for _, name := range machines {
		keys["the agent's key on "+name] = read[clusterv1.Machine](c, name).Annotations[etcdv1.AgentPinAnnotation]
		for _, role := range []string{"server", "peer", "etcdctl-etcd-client"} {
			keys["the "+role+" key on "+name] = agent.Pin(c.certificateOn(name, role).RawSubjectPublicKeyInfo)
		}
	}
	return keys
}
