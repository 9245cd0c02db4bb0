package controlplane

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/prerequisite"
)

// shortLived is a cluster whose certificates last two minutes, and are renewed after one.
type shortLived struct {
	cluster
	manager *lab.Manager
}

func newShortLived(t *testing.T, opts lab.ClusterOptions) *shortLived {
	t.Helper()
	c := &shortLived{cluster: startSite(t).draft(t, opts)}
	c.drafted.Etcd.Spec.Certificates = etcdv1.Certificates{ValidityDays: 2, RenewBeforeDays: 1}
	c.startManager()
	c.create(c.drafted.all()...)
	return c
}

func (c *shortLived) startManager() {
	c.t.Helper()
	var err error
	c.manager, err = c.Lab.StartManager(c.bounded(), "--max-certificate-validity=2m")
	c.must(err)
}

// It runs alone, because each control-plane rollout has only a minute.
func TestLongShortCertificates(t *testing.T) {
	prerequisite.Long(t)
	c := newShortLived(t, lab.ClusterOptions{Name: "short", Replicas: 3})
	c.awaitHandedOver()
	machines, writer := c.etcdMachines(), c.startWriter()
	expectInTime := func() {
		now := time.Now()
		c.Expect(c.apiServers()).To(HaveEach(HaveField("CertificateEnd", BeTemporally(">", now))), "the certificates of the API servers that serve")
	}

	first := c.apiServers()[0].CertificateEnd
	c.Eventually(func() time.Time { expectInTime(); return time.Now() }).Should(BeTemporally(">", first))
	c.awaitWrite(writer)

	old, oldCA := c.credentials(), c.caSecret().Data
	c.askForRotation()
	var stages []string
	c.Eventually(func() bool {
		expectInTime()
		if stage := c.stage(); len(stages) == 0 || stage != stages[len(stages)-1] {
			c.manager.Kill()
			stages = append(stages, stage)
			c.t.Log("killed the manager at", time.Now().Format(time.TimeOnly), stage)
			c.startManager()
		}
		current, err := c.condition(etcdv1.CertificatesCurrentCondition)()
		return c.rotated(old) && err == nil && current.Status == metav1.ConditionTrue
	}).WithPolling(200 * time.Millisecond).Should(BeTrue())
	c.Expect(stages).To(ContainElements(saying("next.crt"), saying("previous.crt")))
	c.Expect(c.apiServers()).To(HaveEach(HaveField("TrustedCAs", 1)))
	c.expectNoneLost(writer)
	c.Expect(c.etcdMachines()).To(Equal(machines))

	// The old CA's own certificates have ended by now, which would be reason enough to refuse them.
	ca, err := pki.ParseCA(pki.KeyPair{Certificate: oldCA[corev1.TLSCertKey], Key: oldCA[corev1.TLSPrivateKeyKey]}, time.Now())
	c.must(err)
	pair, err := ca.IssueAPIServerClient(pki.Validity{From: time.Now(), For: time.Hour})
	c.must(err)
	old.Certificates[0], err = pair.TLS()
	c.must(err)
	c.expectRefused(old)
}

// stage changes with the CA's Secret, with each member that restarts, and with each hand-over.
func (c cluster) stage() string {
	c.t.Helper()
	var processes []int
	for _, h := range c.etcdHosts() {
		for _, process := range h.Processes("etcd") {
			processes = append(processes, process.PID)
		}
	}
	return fmt.Sprint(slices.Sorted(maps.Keys(c.caSecret().Data)), " etcd ", processes, " client until ", c.credentialsEnd().Format(time.TimeOnly))
}
