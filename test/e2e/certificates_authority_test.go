package e2e

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

func TestAUsersOwnCAIsRenewedAndRotated(t *testing.T) {
	t.Parallel()
	c := draft(t, sharedManager, lab.ClusterOptions{})
	own := c.newCA("own", nil, time.Now().Add(24*time.Hour))
	c.create(&corev1.Secret{ObjectMeta: c.meta(c.caName()), Data: own.secretData})
	c.create(c.manifest.Objects()...)
	names, machines := c.awaitWhole(), c.watchMachines()
	c.Eventually(c.put).WithArguments(c.etcdClient(), "before").Should(Succeed())
	inTwoYears := time.Now().AddDate(2, 0, 0)

	c.step("its end is announced", func(c cluster) {
		end := own.certificate.NotAfter
		c.await(etcdv1.CertificatesCurrentCondition, And(isFalse(), hasReason(plan.ReasonCAExpiring, end.Format(time.RFC3339), "rotateCAAfter")))
		c.Expect(c.status().CAExpiry.Time).To(BeTemporally("==", end))
	})
	c.step("renewing it under another subject is refused", func(c cluster) {
		c.setInCASecret(corev1.TLSCertKey, c.renewedCA(own, "other", inTwoYears))
		c.await(etcdv1.SpecValidCondition, isFalse(c.caName(), "keep its key and its subject"))
		c.Expect(c.visit(c.clientURLs()[0], c.credentials(), quorumRead)).To(Succeed())
	})
	c.step("renewing it with its key and subject renews the rest", func(c cluster) {
		c.setInCASecret(corev1.TLSCertKey, c.renewedCA(own, "own", inTwoYears))
		c.await(etcdv1.CertificatesCurrentCondition, isTrue())
		c.awaitWhole()
		c.Expect(c.status().CertificateExpiry.Time).To(BeTemporally(">", time.Now().AddDate(0, 11, 0)))
		c.Expect(c.certificateOn(names[0], "ca").NotAfter).To(BeTemporally("~", inTwoYears, time.Second))
	})
	c.step("a rotation takes the next CA from the user, however soon that ends", func(c cluster) {
		old, next := c.credentials(), c.newCA("next", c.newCA("root", nil, time.Now().Add(24*time.Hour)), time.Now().Add(24*time.Hour))
		c.askForRotation()
		c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonNextCANeeded, "next.crt", "next.key", etcdv1.GenerateCAAnnotation))
		c.setInCASecret("next.crt", next.secretData[corev1.TLSCertKey])
		c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonNextCANeeded, "key is not PEM"))
		c.setInCASecret("next.key", next.secretData[corev1.TLSPrivateKeyKey])
		c.await(etcdv1.CertificatesCurrentCondition, hasReason(plan.ReasonCAExpiring))
		c.awaitWhole()
		c.Expect(read[corev1.Secret](c, c.caName()).Data).To(Equal(next.secretData))
		c.Expect(c.certificateOn(names[0], "server").CheckSignatureFrom(next.certificate)).To(Succeed())
		c.expectRefused(old)
	})
	c.step("or makes one, if it is allowed to", func(c cluster) {
		old := c.credentials()
		c.askForRotation()
		c.await(etcdv1.BlockedCondition, hasReason(plan.ReasonNextCANeeded))
		c.annotate(etcdv1.GenerateCAAnnotation, "true")
		c.await(etcdv1.CertificatesCurrentCondition, isTrue())
		c.awaitWhole()
		c.expectRefused(old)
	})
	c.Expect(c.etcdClient().Get(c.bounded(), "before")).To(HaveField("Kvs", HaveLen(1)))
	c.Expect(machines().Made).To(BeZero())
}

func (c cluster) setInCASecret(key string, value []byte) {
	c.t.Helper()
	update(c, c.caName(), func(s *corev1.Secret) { s.Data[key] = value })
}

// renewedCA is another certificate for a root's key.
func (c cluster) renewedCA(root *authority, name string, notAfter time.Time) []byte {
	c.t.Helper()
	template := *root.certificate
	template.SerialNumber, template.RawSubject, template.Subject.CommonName, template.NotAfter = nil, nil, name, notAfter
	der, err := x509.CreateCertificate(rand.Reader, &template, &template, root.key.Public(), root.key)
	c.must(err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
