package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/controllers"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	stored "github.com/capi-etcd/cluster-api-provider-etcd/internal/record"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/loopback"
)

func TestSealsAndTheAgentsCA(t *testing.T) {
	t.Parallel()
	c := backedUpCluster(t, lab.ClusterOptions{})
	name, agentCA, record := c.machineNames()[0], bootstrap.AgentCASecretName(c.Name), controllers.RecordName(c.EtcdName)
	endpoints, machines := c.status().Endpoints, c.watchMachines()
	c.takeSnapshot("old")

	c.step("objects without seals are sealed as they are", func(c cluster) {
		c.annotate(clusterv1.PausedAnnotation, "")
		c.await(clusterv1.PausedCondition, isTrue())
		update(c, name, func(m *clusterv1.Machine) { delete(m.Annotations, etcdv1.SealAnnotation) })
		update(c, record, func(m *corev1.ConfigMap) { delete(m.Data, "seal") })
		update(c, agentCA, func(s *corev1.Secret) { delete(s.Annotations, etcdv1.LedgerAnnotation) })
		update(c, c.EtcdName, func(etcd *etcdv1.EtcdadmCluster) { delete(etcd.Annotations, clusterv1.PausedAnnotation) })
		c.Eventually(func() map[string]string { return read[corev1.Secret](c, agentCA).Annotations }).Should(HaveKey(etcdv1.LedgerAnnotation))
		c.awaitWhole()
	})
	c.step("a Machine that names another agent gets it no certificate", func(c cluster) {
		other, sealed := c.startOtherAgent(), read[clusterv1.Machine](c, name).Annotations
		update(c, name, func(m *clusterv1.Machine) {
			m.Annotations[etcdv1.AddressAnnotation], m.Annotations[etcdv1.AgentPinAnnotation] = other.address, other.pin
			delete(m.Annotations, etcdv1.SealAnnotation)
		})
		c.Eventually(func(g Gomega) {
			c.Expect(other.calls()).NotTo(ContainElement(agent.RenewPath))
			g.Expect(c.condition(etcdv1.BlockedCondition)()).To(hasReason(plan.ReasonSealBroken, name, "delete the Machine"))
		}).Should(Succeed())
		c.Expect(other.calls()).To(BeEmpty())
		c.Expect(c.status().Endpoints).To(Equal(endpoints))
		update(c, name, func(m *clusterv1.Machine) { m.Annotations = sealed })
		c.awaitWhole()
	})
	c.step("a restore that is written into the record fences nothing", func(c cluster) {
		sealed := read[corev1.ConfigMap](c, record).Data
		forged := c.parseRecord(sealed)
		forged.Restore = plan.Restore{Name: "forged", Phase: plan.Fencing, Token: "forged", Source: plan.Source{Kind: plan.FromSurvivor}, Old: []plan.OldHost{{Name: name}}}
		text, err := stored.Encode(forged, "")
		c.must(err)
		data := maps.Clone(sealed)
		data["record"] = text
		c.expectRecordRefused(data, "not as the controller wrote it")
		update(c, record, func(m *corev1.ConfigMap) { m.Data = sealed })
		c.awaitWhole()
	})
	c.Expect(machines().Made).To(BeZero())

	oldCA := c.keyPair(agentCA)
	var next string
	var fencing map[string]string
	c.step("while the agents' CA is replaced, an old host can be restored", func(c cluster) {
		c.setNextHosts(poweredOffHosts)
		c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) { spec.Certificates.RotateAgentCAAfter = new(metav1.Now()) })
		next = c.awaitNewMachines(1, name)[0]
		c.await(etcdv1.CertificatesCurrentCondition, hasReason(plan.ReasonRotatingAgentCA, name))
		c.Expect(c.askAgent(name, oldCA)).To(Succeed())
		c.Expect(c.askAgent(name, c.keyPair(agentCA))).NotTo(Succeed())

		fencing = c.restoreAndKeepRecord(plan.Fencing)
	})
	c.step("a record from the middle of that restore does not run it again", func(c cluster) {
		c.expectRecordRefused(fencing, "an earlier copy")
		c.delete(&corev1.ConfigMap{ObjectMeta: c.meta(record)})
	})
	c.step("then the old CA is dropped, and commands no host", func(c cluster) {
		c.powerOn(next)
		c.Expect(c.awaitReplaced(name)).To(ConsistOf(next))
		c.Expect(read[corev1.Secret](c, agentCA).Data).To(HaveLen(2))
		c.Expect(c.askAgent(next, c.keyPair(agentCA))).To(Succeed())
		c.Expect(c.askAgent(next, oldCA)).NotTo(Succeed())
		c.Expect(machines().Made).To(Equal(1))
	})
}

func (c cluster) parseRecord(data map[string]string) plan.Record {
	c.t.Helper()
	record, err := stored.Decode(data["record"])
	c.must(err)
	return record
}

func (c cluster) expectRecordRefused(data map[string]string, words string) {
	c.t.Helper()
	record := controllers.RecordName(c.EtcdName)
	update(c, record, func(m *corev1.ConfigMap) { m.Data = data })
	c.Eventually(func() (metav1.Condition, error) {
		blocked, err := c.condition(etcdv1.BlockedCondition)()
		c.Expect(read[corev1.ConfigMap](c, record).Data).To(Equal(data), "it is not acted on")
		return blocked, err
	}).Should(hasReason(plan.ReasonSealBroken, record, words, "delete the ConfigMap"))
	c.Expect(c.visit(c.clientURLs()[0], c.credentials(), quorumRead)).To(Succeed())
}

// restoreAndKeepRecord runs a restore, and returns the record as it was in one of its phases.
func (c cluster) restoreAndKeepRecord(phase plan.Phase) (kept map[string]string) {
	c.t.Helper()
	changes, err := shared.Client.Watch(c.bounded(), &corev1.ConfigMapList{}, client.InNamespace(c.Namespace), client.HasLabels{etcdv1.EtcdClusterLabel})
	c.must(err)
	defer changes.Stop()
	c.create(c.RestoreRequest("undo", fromLatest))
	for change := range changes.ResultChan() {
		if record, is := change.Object.(*corev1.ConfigMap); is && c.parseRecord(record.Data).Restore.Phase == phase {
			kept = record.Data
			break
		}
	}
	c.awaitRestore("undo")
	return kept
}

func (c cluster) askAgent(machine string, issuer pki.KeyPair) error {
	c.t.Helper()
	ca, err := pki.ParseCA(issuer, time.Now())
	c.must(err)
	pair, err := ca.IssueControllerClient(pki.Validity{From: time.Now(), For: time.Hour})
	c.must(err)
	certificate, err := pair.TLS()
	c.must(err)
	pin := read[clusterv1.Machine](c, machine).Annotations[etcdv1.AgentPinAnnotation]
	caller := agent.NewClient(transport.Direct{}, agent.Credentials{Certificate: certificate}, agent.Target{Address: c.host(machine).Address().String(), Name: machine, Pin: pin})
	defer caller.Close()
	_, err = caller.Status(c.ctx)
	return err
}

// otherAgent belongs to no Machine, and reports certificates that are due.
type otherAgent struct {
	address, pin string
	mu           sync.Mutex
	paths        []string
}

func (a *otherAgent) calls() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.paths
}

func (c cluster) startOtherAgent() *otherAgent {
	c.t.Helper()
	block, err := loopback.Claim()
	c.must(err)
	c.t.Cleanup(func() { c.must(block.Release()) })
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	c.must(err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	c.must(err)

	address := block.Addr()
	a := &otherAgent{address: address.String()}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.paths = append(a.paths, r.URL.Path)
		_ = json.NewEncoder(w).Encode(agent.Status{
			Pin: a.pin, Renewal: agent.RenewalStatus{Pin: a.pin, Keys: agent.PublicKeys{Server: public, Peer: public, Client: public}},
			Etcd: agent.EtcdStatus{State: agent.EtcdRunning, Issuer: agent.Digest("another CA"), CertificateExpiry: time.Now()},
		})
	}))
	c.must(server.Listener.Close())
	server.Listener, err = net.Listen("tcp", netip.AddrPortFrom(address, agent.Port).String())
	c.must(err)
	server.TLS = &tls.Config{MinVersion: tls.VersionTLS13}
	server.StartTLS()
	c.t.Cleanup(server.Close)
	a.pin = agent.Pin(server.Certificate().RawSubjectPublicKeyInfo)
	return a
}
