package controlplane

import (
	"crypto/tls"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/kubeadm"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

func TestLongRotationUnderAControlPlane(t *testing.T) {
	prerequisite.Long(t)
	t.Parallel()
	c := runningCluster(t, lab.ClusterOptions{Name: "rotation", Replicas: 3})
	old, machines, endpoints, writer := c.credentials(), c.etcdMachines(), c.endpoints(), c.startWriter()
	c.askForRotation()
	c.awaitRotated(old)
	c.expectNoOutage(writer)
	c.expectRefused(old)
	c.Expect(c.etcdMachines()).To(Equal(machines))
	c.expectMachinesWith(endpoints, endpoints, endpoints)
	c.Expect(c.site.controlPlanes.APIServers(c.Key(c.Name))).To(HaveExactElements(
		HaveField("TrustedCAs", 1), HaveField("TrustedCAs", 2), HaveField("TrustedCAs", 1)))
}

// testRenewal makes every certificate due at once, by asking for more than a year's notice.
func testRenewal(c cluster) {
	held, machines, earlier, writer := c.credentialsEnd(), c.etcdMachines(), c.configs.all(), c.startWriter()
	c.must(c.Update(c.ctx, func(etcd *etcdv1.EtcdadmCluster) {
		etcd.Spec.Certificates = etcdv1.Certificates{ValidityDays: 800, RenewBeforeDays: 400}
	}))
	c.Eventually(c.credentialsEnd).Should(BeTemporally(">", held.Add(year)))
	c.awaitCredentialsLoaded()
	c.expectNoOutage(writer)
	c.expectMachinesWith(append(earlier, c.endpoints())...)
	c.Expect(c.etcdMachines()).To(Equal(machines))
	c.Expect(read[etcdv1.EtcdadmCluster](c, c.EtcdName).Status.CertificateExpiry).To(HaveField("Time", BeTemporally(">", held.Add(year))))
}

// credentials are those in the API servers' Secrets now.
func (c cluster) credentials() *tls.Config {
	c.t.Helper()
	config, err := c.TLSConfig(c.ctx)
	c.must(err)
	return config
}

func (c cluster) credentialsEnd() time.Time {
	c.t.Helper()
	return c.credentials().Certificates[0].Leaf.NotAfter
}

func (c cluster) caSecret() *corev1.Secret {
	c.t.Helper()
	return read[corev1.Secret](c, c.Name+"-managed-etcd")
}

func (c cluster) askForRotation() {
	c.t.Helper()
	c.must(c.Update(c.ctx, func(etcd *etcdv1.EtcdadmCluster) { etcd.Spec.Certificates.RotateCAAfter = new(metav1.Now()) }))
}

// awaitCredentialsLoaded waits until nothing is left to do, and the one API server runs on what the Secrets hold.
func (c cluster) awaitCredentialsLoaded() {
	c.t.Helper()
	c.Eventually(func(g Gomega) {
		g.Expect(c.apiServers()).To(ConsistOf(HaveField("EtcdCredentials", kubeadm.EtcdCredentials{CertificateEnd: c.credentialsEnd(), TrustedCAs: 1})))
		g.Expect(c.condition(etcdv1.CertificatesCurrentCondition)()).To(is(metav1.ConditionTrue))
	}).Should(Succeed())
	c.awaitHandedOver()
}

// rotated is true once the clients are to trust one CA, which is not the old one.
func (c cluster) rotated(old *tls.Config) bool {
	c.t.Helper()
	secrets := c.etcdSecrets()
	return !c.credentials().RootCAs.Equal(old.RootCAs) && len(c.caSecret().Data) == 2 && secrets["-etcd"] == secrets["-managed-etcd"]
}

func (c cluster) awaitRotated(old *tls.Config) {
	c.t.Helper()
	c.Eventually(c.rotated).WithArguments(old).Should(BeTrue())
	c.awaitCredentialsLoaded()
}

// expectRefused shows that it is the members that refuse the certificate: they serve the same client with today's.
func (c cluster) expectRefused(old *tls.Config) {
	c.t.Helper()
	ask := func(url string, certificates []tls.Certificate) error {
		config := c.credentials()
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificates[0], nil }
		request, err := http.NewRequestWithContext(c.bounded(), http.MethodGet, url+"/version", nil)
		c.must(err)
		response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	for _, url := range c.endpoints() {
		c.Expect(ask(url, c.credentials().Certificates)).To(Succeed())
		c.Expect(ask(url, old.Certificates)).NotTo(Succeed(), url)
	}
	c.Expect(old.Certificates[0].Leaf.NotAfter).To(BeTemporally(">", time.Now()), "its age is not the cause")
}
