package controllers

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	day                = 24 * time.Hour
	defaultValidity    = 365 * day
	defaultRenewBefore = 120 * day
	// secretSpread is how long Cluster API's caches are given to see a new Secret, before Machines are made from it.
	secretSpread = 2 * time.Second
)

// The client Secret's annotations change in the same write as its certificate, and survive a move with it.
const (
	// trustAnnotation is the digest of the CAs that it was issued for. It is empty if the next CA could not sign yet.
	trustAnnotation = "etcdcluster.cluster.x-k8s.io/trust"
	// heldAnnotation is when the oldest earlier certificate ends that a client may hold.
	heldAnnotation = "etcdcluster.cluster.x-k8s.io/held-until"
	// renewedAnnotation is from when on a new Machine is sure to get the new one.
	renewedAnnotation = "etcdcluster.cluster.x-k8s.io/renewed-at"
	// holdersAnnotation names, comma-separated, the control-plane Machines from before then. It is added once that time has passed.
	holdersAnnotation = "etcdcluster.cluster.x-k8s.io/held-by"
)

// lifetimes shrinks both in proportion under MaxCertificateValidity.
func (p *pass) lifetimes() (validity, renewBefore time.Duration) {
	asked := p.etcd.Spec.Certificates
	validity = cmp.Or(time.Duration(asked.ValidityDays)*day, defaultValidity)
	renewBefore = cmp.Or(time.Duration(asked.RenewBeforeDays)*day, min(defaultRenewBefore, validity/3))
	if limit := p.MaxCertificateValidity; limit > 0 && limit < validity {
		return limit, time.Duration(float64(limit) * float64(renewBefore) / float64(validity))
	}
	return validity, renewBefore
}

func (p *pass) validity() pki.Validity {
	validity, _ := p.lifetimes()
	return pki.Validity{From: time.Now(), For: validity}
}

func (p *pass) viewCredentials(now time.Time) plan.Credentials {
	if p.memory.links == nil || p.secrets.ca == nil || p.secrets.agentCA == nil {
		return plan.Credentials{}
	}
	a, s := p.memory.links.ca, p.secrets
	k := plan.Credentials{
		Issuer: agent.Digest(string(a.Certificate())), Trust: agent.Digest(a.bundle()), CAExpiry: a.end(),
		Rotation: p.rotation(now), OwnCA: p.ownCA() && p.etcd.Annotations[etcdv1.GenerateCAAnnotation] != "true", NextFault: a.nextFault,
		ClientExpiry: s.clientExpiry(), HeldExpiry: s.clientTime(heldAnnotation), Renewed: s.clientTime(renewedAnnotation),
		Acknowledged: annotated(p.etcd, etcdv1.CredentialsLoadedAnnotation), AgentCA: p.agentRotation(now),
	}
	_, k.RenewBefore = p.lifetimes()
	if s.client != nil {
		// One that we did not issue stands until there is a second CA.
		trust, ours := s.client.Annotations[trustAnnotation]
		k.ClientStale = (ours && trust != k.Trust) || (!ours && k.Rotation > plan.RotationDue)
	}
	if !k.HeldExpiry.IsZero() && p.controlPlane != nil && p.controlPlaneErr == nil {
		k = k.Following(p.clientRollout(), now)
	}
	return k
}

// missingIssuer stops everything if the CA of the API servers' certificate is taken away in mid-rotation, or comes back
// with another subject. Members that were restarted without it would refuse them.
func (p *pass) missingIssuer() plan.Notice {
	s := p.secrets
	certificate := s.clientCertificate()
	if certificate == nil || !annotated(s.client, trustAnnotation) ||
		slices.ContainsFunc(p.memory.links.ca.trusted(), func(ca *pki.CA) bool { return ca.Signed(certificate) }) {
		return plan.Notice{}
	}
	return notice(reasonInvalidCA, fmt.Sprintf("The Secret %s no longer holds the CA that signed %s. Put that back, in a rotation as %s and %s. "+
		"A renewed CA must keep its key and its subject.", s.ca.Name, s.client.Name, nextCertKey, nextKeyKey))
}

// publishTrust overwrites a Secret that somebody else made only for a rotation, and only if it has the CA that is to go.
func (p *pass) publishTrust(ctx context.Context) (err error) {
	a := p.memory.links.ca
	switch trust := p.secrets.trust; {
	case trust == nil:
		p.secrets.trust, err = p.createSecret(ctx, trustName(p.clusterName), pki.KeyPair{Certificate: a.chains()}, nil)
	case !annotated(trust, generatedAnnotation) && (len(trust.Data[corev1.TLSPrivateKeyKey]) > 0 || !bytes.Contains(trust.Data[corev1.TLSCertKey], a.Certificate())):
		err = errors.Errorf("the Secret %s holds a key, or the CA of another etcd; if nothing needs it, delete it", trust.Name)
	case annotated(trust, generatedAnnotation) || a.next != nil:
		err = p.edit(ctx, trust, func() {
			trust.Data = map[string][]byte{corev1.TLSCertKey: a.chains()}
			metav1.SetMetaDataAnnotation(&trust.ObjectMeta, generatedAnnotation, "true")
		})
	}
	return err
}

// issueClientSecret makes the Secret or renews it. The CAs to trust come first, so whoever reads the certificate gets them too.
func (p *pass) issueClientSecret(ctx context.Context, by plan.Signer) error {
	if err := p.publishTrust(ctx); err != nil {
		return err
	}
	signer, trust := p.clientSigner(by)
	pair, err := signer.IssueAPIServerClient(p.validity())
	if err != nil {
		return err
	}
	annotations := map[string]string{trustAnnotation: trust}
	if held := p.heldUntil(); !held.IsZero() {
		annotations[heldAnnotation] = held.UTC().Format(time.RFC3339)
		annotations[renewedAnnotation] = time.Now().Add(secretSpread).UTC().Format(time.RFC3339)
	}
	secret := p.secrets.client
	if secret == nil {
		_, err = p.createSecret(ctx, clientName(p.clusterName), pair, annotations)
		return err
	}
	return p.edit(ctx, secret, func() {
		secret.Annotations = merged(secret.Annotations, annotations)
		delete(secret.Annotations, holdersAnnotation)
		secret.Data = map[string][]byte{corev1.TLSCertKey: pair.Certificate, corev1.TLSPrivateKeyKey: pair.Key}
	})
}

// clientSigner also returns what the Secret is to say of the CAs that the certificate was issued for.
func (p *pass) clientSigner(by plan.Signer) (signer *pki.CA, trust string) {
	switch a := p.memory.links.ca; by {
	case plan.NextCA:
		return a.next, p.view.Credentials.Trust
	case plan.OutgoingCA:
		return a.CA, ""
	default:
		return a.CA, p.view.Credentials.Trust
	}
}

// heldUntil is when the oldest certificate ends that a client may hold now. It is zero before the first.
func (p *pass) heldUntil() time.Time {
	if p.secrets.client == nil && !p.etcd.Status.CreationComplete {
		return time.Time{}
	}
	// Of a Secret that was deleted or garbled, status has a time that is no later.
	k := p.view.Credentials
	return cmp.Or(k.HeldExpiry, k.ClientExpiry, timeOf(p.etcd.Status.CertificateExpiry), time.Now())
}

// clientTime is zero if the client Secret has no such annotation.
func (s secrets) clientTime(annotation string) (t time.Time) {
	if s.client != nil {
		t, _ = time.Parse(time.RFC3339, s.client.Annotations[annotation])
	}
	return t
}

// clientCertificate is nil if there is none that can be read.
func (s secrets) clientCertificate() (certificate *x509.Certificate) {
	if s.client != nil {
		if block, _ := pem.Decode(s.client.Data[corev1.TLSCertKey]); block != nil {
			certificate, _ = x509.ParseCertificate(block.Bytes)
		}
	}
	return certificate
}

// clientExpiry is zero if there is no readable client certificate.
func (s secrets) clientExpiry() time.Time {
	if certificate := s.clientCertificate(); certificate != nil {
		return certificate.NotAfter
	}
	return time.Time{}
}
