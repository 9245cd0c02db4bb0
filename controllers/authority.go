package controllers

import (
	"context"
	"crypto/tls"
	"crypto/x509"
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

// A rotation's whole state is in the CA's Secret, so that each stage begins with one write.
const (
	nextCertKey     = "next.crt"
	nextKeyKey      = "next.key"
	previousCertKey = "previous.crt"
	// inUseAnnotation is when a rotation made the CA the signing one.
	inUseAnnotation = "etcdcluster.cluster.x-k8s.io/in-use-since"
	// madeAnnotation is the fingerprint of the last CA that we made for a rotation.
	madeAnnotation = "etcdcluster.cluster.x-k8s.io/generated-ca"
)

// authority is a signing CA and, during a rotation, the one before or after it.
type authority struct {
	*pki.CA
	previous, next *pki.CA
	// nextFault says why the Secret's next CA cannot be used.
	nextFault string
	// client is the controller's own certificate.
	client tls.Certificate
}

// loadAuthority refuses any CA but the trusted one, or its successor in a rotation.
func loadAuthority(secret *corev1.Secret, name, trusted string, now time.Time) (authority, plan.Notice) {
	if secret == nil {
		return authority{}, notice(reasonInvalidCA, fmt.Sprintf("The Secret %s is missing, and the hosts would not trust a new CA. Restore it from a backup.", name))
	}
	a, err := parseAuthority(secret, now)
	if err == nil && trusted != "" && trusted != a.Fingerprint() && (a.previous == nil || trusted != a.previous.Fingerprint()) {
		err = errors.New("it no longer holds the CA that the hosts trust. Put that one back")
	}
	if err != nil {
		return authority{}, notice(reasonInvalidCA, fmt.Sprintf("The Secret %s cannot be used: %s", name, err))
	}
	return a, plan.Notice{}
}

func parseAuthority(secret *corev1.Secret, now time.Time) (a authority, err error) {
	if a.CA, err = pki.ParseCA(keyPair(secret), now); err != nil {
		return a, err
	}
	switch next := (pki.KeyPair{Certificate: secret.Data[nextCertKey], Key: secret.Data[nextKeyKey]}); {
	case len(secret.Data[previousCertKey]) > 0:
		if a.previous, err = pki.ParseRetiredCA(secret.Data[previousCertKey]); err != nil {
			return a, errors.WithMessage(err, previousCertKey)
		}
	case len(next.Certificate)+len(next.Key) > 0:
		if a.next, err = pki.ParseCA(next, now); err != nil {
			a.nextFault = "Read as tls.crt and tls.key, those that are there cannot be used: " + err.Error() + "."
		} else if a.next.Fingerprint() == a.Fingerprint() {
			a.next = nil // it has been through its rotation, and something put it back
		}
	}
	pair, err := a.IssueControllerClient(pki.Validity{From: now, For: ownCertificateLife})
	if err == nil {
		a.client, err = pair.TLS()
	}
	return a, err
}

// trusted is oldest first, so that it stays the same when the next CA becomes the signing one.
func (a authority) trusted() []*pki.CA {
	return slices.DeleteFunc([]*pki.CA{a.previous, a.CA, a.next}, func(ca *pki.CA) bool { return ca == nil })
}

// bundle is what members trust.
func (a authority) bundle() (text string) {
	for _, ca := range a.trusted() {
		text += string(ca.Certificate())
	}
	return text
}

// chains is what clients trust.
func (a authority) chains() (text []byte) {
	for _, ca := range a.trusted() {
		text = append(text, ca.Chain()...)
	}
	return text
}

// end is the soonest that a CA which signs may cut a certificate short.
func (a authority) end() time.Time {
	if a.next != nil && a.next.NotAfter().Before(a.NotAfter()) {
		return a.next.NotAfter()
	}
	return a.NotAfter()
}

func (a authority) tlsConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(a.bundle()))
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{a.client}, MinVersion: tls.VersionTLS12}
}

// signMember certifies a host's keys for a name and an address of our choosing.
func (a authority) signMember(name string, hosts []string, keys agent.PublicKeys, validity pki.Validity) (agent.Certificates, error) {
	signed, err := a.SignMember(name, hosts, pki.MemberKeys(keys), validity)
	return agent.Certificates{
		CA: a.bundle(), Issuer: string(a.Certificate()),
		Server: string(signed.Server), Peer: string(signed.Peer), PeerClient: string(signed.PeerClient), Client: string(signed.Client),
	}, err
}

// ClientTLS returns what it takes to call a cluster's members.
func (r *Reconciler) ClientTLS(ctx context.Context, etcd *etcdv1.EtcdadmCluster) (*tls.Config, error) {
	name := caName(etcd.ClusterName())
	secret, err := getLabelled[corev1.Secret](ctx, r, etcd.Namespace, name)
	if err != nil {
		return nil, err
	}
	a, fault := loadAuthority(secret, name, "", time.Now())
	if fault.IsSet() {
		return nil, errors.New(fault.Message)
	}
	return a.tlsConfig(), nil
}

// inUseSince takes the earlier of two times for a first CA: a move makes its Secret anew, and a user's is not backdated as ours are.
func (p *pass) inUseSince() time.Time {
	secret := p.secrets.ca
	if since, err := time.Parse(time.RFC3339, secret.Annotations[inUseAnnotation]); err == nil {
		return since
	}
	return slices.MinFunc([]time.Time{p.memory.links.ca.Made(), secret.CreationTimestamp.Time}, time.Time.Compare)
}

// ownCA is true if a person brought the signing CA, at the start or for a rotation.
func (p *pass) ownCA() bool {
	secret := p.secrets.ca
	if annotated(secret, inUseAnnotation) {
		return secret.Annotations[madeAnnotation] != p.memory.links.ca.Fingerprint()
	}
	return !annotated(secret, generatedAnnotation)
}

func (p *pass) rotation(now time.Time) plan.Rotation {
	a, since := p.memory.links.ca, p.inUseSince()
	switch after := timeOf(p.etcd.Spec.Certificates.RotateCAAfter); {
	case a.previous != nil:
		return plan.Reissuing
	case a.next != nil:
		return plan.Introducing
	case a.nextFault != "" || (!now.Before(after) && since.Before(after)):
		return plan.RotationDue
	}
	return plan.NoRotation
}

func (p *pass) advanceRotation(ctx context.Context) error {
	secret, a := p.secrets.ca, p.memory.links.ca
	switch p.view.Credentials.Rotation {
	case plan.RotationDue:
		return p.makeNextCA(ctx)
	case plan.Introducing:
		return p.edit(ctx, secret, func() {
			secret.Data[previousCertKey] = a.Chain()
			secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey] = secret.Data[nextCertKey], secret.Data[nextKeyKey]
			delete(secret.Data, nextCertKey)
			delete(secret.Data, nextKeyKey)
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, inUseAnnotation, timestamp())
		})
	}
	// The record must name the new CA before the Secret stops vouching for it with the old.
	if err := p.writeRecord(ctx, p.record.Record); err != nil {
		return err
	}
	return p.edit(ctx, secret, func() { delete(secret.Data, previousCertKey) })
}

func (p *pass) makeNextCA(ctx context.Context) error {
	pair, err := pki.NewEtcdCA(p.clusterName, time.Now())
	if err != nil {
		return err
	}
	next, err := pki.ParseCA(pair, time.Now())
	if err != nil {
		return err
	}
	secret := p.secrets.ca
	return p.edit(ctx, secret, func() {
		secret.Data[nextCertKey], secret.Data[nextKeyKey] = pair.Certificate, pair.Key
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, madeAnnotation, next.Fingerprint())
	})
}
