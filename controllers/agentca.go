package controllers

import (
	"context"
	"fmt"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// previousKeyKey is kept beside previousCertKey while the agents' CA is replaced, to command the old hosts with.
const previousKeyKey = "previous.key"

// agentAuthority is the CA that new hosts get and, while that replaces another, the one that the old hosts have.
type agentAuthority struct {
	*pki.CA
	credentials, previous agent.Credentials
	keys                  sealKeys
}

func loadAgentAuthority(secret *corev1.Secret, name, trusted string, now time.Time) (agentAuthority, plan.Notice) {
	loaded, fault := loadAuthority(secret, name, trusted, now)
	if fault.IsSet() {
		return agentAuthority{}, fault
	}
	a := agentAuthority{CA: loaded.CA, credentials: agent.Credentials{Roots: loaded.Pool(), Certificate: loaded.client}}
	var err error
	if a.keys.current, err = loaded.MACKey(); err == nil && loaded.previous != nil {
		err = errors.WithMessage(a.loadPrevious(secret, now), "with previous.crt and previous.key read as tls.crt and tls.key")
	}
	if err != nil {
		return agentAuthority{}, notice(reasonInvalidCA, fmt.Sprintf("The Secret %s cannot be used: %s", name, err))
	}
	return a, plan.Notice{}
}

func (a *agentAuthority) loadPrevious(secret *corev1.Secret, now time.Time) error {
	old, err := parseAuthority(&corev1.Secret{Data: map[string][]byte{
		corev1.TLSCertKey: secret.Data[previousCertKey], corev1.TLSPrivateKeyKey: secret.Data[previousKeyKey],
	}}, now)
	if err != nil {
		return err
	}
	a.previous = agent.Credentials{Roots: old.Pool(), Certificate: old.client}
	a.keys.previous, err = old.MACKey()
	return err
}

func (p *pass) agentRotation(now time.Time) plan.Rotation {
	a := p.memory.links.agentAuthority
	since, err := time.Parse(time.RFC3339, p.secrets.agentCA.Annotations[inUseAnnotation])
	if err != nil {
		since = a.Made()
	}
	switch after := timeOf(p.etcd.Spec.Certificates.RotateAgentCAAfter); {
	case a.keys.previous != nil:
		return plan.Reissuing
	case !now.Before(after) && since.Before(after):
		return plan.RotationDue
	}
	return plan.NoRotation
}

func (p *pass) advanceAgentCA(ctx context.Context) error {
	secret := p.secrets.agentCA
	if p.view.Credentials.AgentCA == plan.RotationDue {
		pair, err := pki.NewAgentCA(p.clusterName, time.Now())
		if err != nil {
			return err
		}
		return p.edit(ctx, secret, func() {
			secret.Data[previousCertKey], secret.Data[previousKeyKey] = secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]
			secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey] = pair.Certificate, pair.Key
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, inUseAnnotation, timestamp())
		})
	}
	// The record must have the new CA's fingerprint and seal before the old one stops vouching for it.
	if err := p.writeRecord(ctx, p.record.Record); err != nil {
		return err
	}
	return p.edit(ctx, secret, func() {
		delete(secret.Data, previousCertKey)
		delete(secret.Data, previousKeyKey)
	})
}

// recallAgentCA tells a preview, which reads no Secret, whether the proposal asks for a new CA.
func (p *pass) recallAgentCA(v *plan.View, current *etcdv1.EtcdadmCluster) {
	after := timeOf(p.etcd.Spec.Certificates.RotateAgentCAAfter)
	if len(p.machines) > 0 && !after.After(v.Now) && after.After(createdAt(p.machines[0])) && after.After(timeOf(current.Spec.Certificates.RotateAgentCAAfter)) {
		v.Credentials.AgentCA = plan.RotationDue
	}
}
