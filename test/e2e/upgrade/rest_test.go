package upgrade

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"time"

	"filippo.io/age"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/controllers"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

func (c cluster) caName() string { return c.Name + "-managed-etcd" }

func withBackupsAndOwnCA(c cluster, spec *etcdv1.EtcdadmClusterSpec) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	c.must(err)
	ca, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "a user's own"}, key)
	c.must(err)
	caText, err := cert.EncodeCertificates(ca)
	c.must(err)
	keyText, err := keyutil.MarshalPrivateKeyToPEM(key)
	c.must(err)
	identity, err := age.GenerateX25519Identity()
	c.must(err)
	c.must(c.Lab.Create(c.ctx,
		&corev1.Secret{ObjectMeta: c.meta(c.caName()), Data: map[string][]byte{corev1.TLSCertKey: caText, corev1.TLSPrivateKeyKey: keyText}},
		&corev1.Secret{ObjectMeta: c.meta("age"), StringData: map[string]string{"identity": identity.String()}}))

	storage, err := c.Lab.S3Storage(bounded(c.t), c.Namespace)
	c.must(err)
	spec.Backup = &etcdv1.Backup{Storage: storage, Encryption: &etcdv1.Encryption{IdentitySecretName: "age"}}
	spec.Rollout.Strategy = etcdv1.InPlaceStrategy
	spec.EtcdadmConfigSpec.ExtraArgs = map[string]string{"snapshot-count": "20000"}
}

// leaveAtRest takes a snapshot. Afterwards the release's hosts get all the kinds of care that today's would.
func leaveAtRest(c cluster) func(cluster, upgrade) {
	c.mark("kept")
	c.takeSnapshot("encrypted")
	c.mark("undone")
	names, processes, expectNoWriteLost := c.machineNames(), c.etcdProcesses(), c.startLoad()
	ca, endpoints := read[corev1.Secret](c, c.caName()).Data, read[etcdv1.EtcdadmCluster](c, c.EtcdName).Status.Endpoints
	machine, record := read[clusterv1.Machine](c, names[0]), read[corev1.ConfigMap](c, controllers.RecordName(c.EtcdName))

	return func(c cluster, u upgrade) {
		c.step("the agents update, and nothing else changes", func(c cluster) {
			c.awaitAgents(u.agent)
			c.awaitSeals()
			c.Expect(c.awaitWhole()).To(Equal(names))
			c.Expect(c.etcdProcesses()).To(Equal(processes))
			c.Expect(read[etcdv1.EtcdadmCluster](c, c.EtcdName).Status.Endpoints).To(Equal(endpoints))
			c.Expect(read[corev1.Secret](c, c.caName()).Data).To(Equal(ca))
		})
		c.step("certificates are renewed", func(c cluster) {
			c.renewCertificates(c.parseCertificate(ca[corev1.TLSCertKey]))
			c.Expect(c.etcdProcesses()).To(Equal(processes))
		})
		c.step("a flag changes in place", func(c cluster) {
			const quota int64 = 3 << 30
			c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) {
				spec.EtcdadmConfigSpec.ExtraArgs["quota-backend-bytes"] = fmt.Sprint(quota)
			})
			c.Expect(c.awaitWhole()).To(Equal(names))
			c.Expect(c.EtcdMembers(c.ctx)).To(HaveEach(HaveField("Status.DatabaseQuota.Value()", quota)))
			c.Expect(c.etcdProcesses()).NotTo(ContainElement(BeElementOf(processes)))
			c.expectNoMachineReplaced(u.at)
		})
		c.step("a member is replaced, by a Machine with every key of the release's", func(c cluster) {
			c.must(lab.Update(c.ctx, c.Cluster, machine.Name, func(m *clusterv1.Machine) {
				metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.RemediateMachineAnnotation, "")
			}))
			c.Eventually(c.machineNames).ShouldNot(ContainElement(machine.Name))
			made := without(c.awaitWhole(), names...)
			c.Expect(made).To(HaveLen(1))
			c.Expect(c.machinesWritten("delete", u.at)).To(ConsistOf(machine.Name))

			successor := read[clusterv1.Machine](c, made[0])
			c.Expect(keys(successor.Labels)).To(ContainElements(keys(machine.Labels)))
			c.Expect(keys(successor.Annotations)).To(ContainElements(keys(machine.Annotations)))
			c.Expect(keys(read[corev1.ConfigMap](c, record.Name).Data)).To(ContainElements(keys(record.Data)))
			expectNoWriteLost(c)
		})
		c.step("the release's snapshot restores with a warning, also beside one of today's", func(c cluster) {
			names, since := c.machineNames(), time.Now()
			c.Expect(c.marks()).To(ConsistOf("kept", "undone"))
			c.takeSnapshot("later")
			c.askForRestore("encrypted")
			c.awaitRestore("encrypted")
			c.Expect(read[etcdv1.EtcdRestore](c, "encrypted").Status.Conditions).To(ContainElement(
				And(HaveField("Type", etcdv1.AuthenticatedCondition), HaveField("Status", metav1.ConditionFalse))))
			c.Expect(c.awaitWhole()).To(Equal(names))
			c.Expect(c.marks()).To(ConsistOf("kept"))
			c.expectNoMachineReplaced(since)
		})
	}
}

// renewCertificates makes those of a year due. A renewal changes the agent's key as well, and so its pin.
func (c cluster) renewCertificates(ca *x509.Certificate) {
	pins := map[string]string{}
	for _, name := range c.machineNames() {
		pins[name] = read[clusterv1.Machine](c, name).Annotations[etcdv1.AgentPinAnnotation]
	}
	c.editSpec(func(spec *etcdv1.EtcdadmClusterSpec) {
		spec.Certificates = etcdv1.Certificates{ValidityDays: 800, RenewBeforeDays: 400}
	})
	c.Eventually(func(g Gomega) {
		for name, pin := range pins {
			server := c.parseCertificate(c.fileOn(name, "/etc/etcd/pki/server.crt"))
			g.Expect(server.NotAfter).To(BeTemporally(">", time.Now().AddDate(2, 0, 0)))
			g.Expect(server.CheckSignatureFrom(ca)).To(Succeed())
			g.Expect(read[clusterv1.Machine](c, name).Annotations).To(HaveKeyWithValue(etcdv1.AgentPinAnnotation, Not(Equal(pin))))
		}
		g.Expect(c.condition(etcdv1.CertificatesCurrentCondition)).To(HaveField("Status", metav1.ConditionTrue))
	}).Should(Succeed())
	c.awaitWhole()
}

func (c cluster) parseCertificate(text []byte) *x509.Certificate {
	c.t.Helper()
	certificates, err := cert.ParseCertsPEM(text)
	c.must(err)
	return certificates[0]
}

func keys(m map[string]string) []string { return slices.Sorted(maps.Keys(m)) }
