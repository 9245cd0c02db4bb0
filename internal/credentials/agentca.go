package credentials

import (
	"context"
	"fmt"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/inventory"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// previousKeyKey is kept beside previousCertKey while the agents' CA is replaced, to command the old hosts with.
const previousKeyKey = "previous.key"

// agentCASet is the CA that new hosts get and, while that replaces another, the one that the old hosts have.
type agentCASet struct {
	*pki.CA
	credentials, previous agent.Credentials
	keys                  sealKeys
}

func loadAgentCASet(secret *corev1.Secret, name, trusted string, now time.Time) (agentCASet, plan.Notice) {
	loaded, fault := loadCASet(secret, name, trusted, now)
	if fault.IsSet() {
		return agentCASet{}, fault
	}
	a := agentCASet{CA: loaded.CA, credentials: agent.Credentials{Roots: loaded.Pool(), Certificate: loaded.client}}
	var err error
	if a.keys.current, err = loaded.MACKey(); err == nil && loaded.previous != nil {
		err = errors.WithMessage(a.loadPrevious(secret, now), "with previous.crt and previous.key read as tls.crt and tls.key")
	}
	if err != nil {
		return agentCASet{}, plan.NewNotice(inventory.ReasonInvalidCA, fmt.Sprintf("The Secret %s cannot be used: %s", name, err))
	}
	return a, plan.Notice{}
}

func (a *agentCASet) loadPrevious(secret *corev1.Secret, now time.Time) error {
	old, err := parseCASet(&corev1.Secret{Data: map[string][]byte{
		corev1.TLSCertKey: secret.Data[previousCertKey], corev1.TLSPrivateKeyKey: secret.Data[previousKeyKey],
	}}, now)
	if err != nil {
		return err
	}
	a.previous = agent.Credentials{Roots: old.Pool(), Certificate: old.client}
	a.keys.previous, err = old.MACKey()
	return err
}

func (k *Keyring) agentCAInUseSince() time.Time {
	if since, err := time.Parse(time.RFC3339, k.objects.Secrets.AgentCA.Annotations[inUseAnnotation]); err == nil {
		return since
	}
	return k.cas.agent.Made()
}

// AdvanceAgentCA takes the agents' CA from a stage to the next.
func (k *Keyring) AdvanceAgentCA(ctx context.Context, from plan.Rotation) error {
	o := k.objects
	secret := o.Secrets.AgentCA
	if from == plan.RotationDue {
		pair, err := pki.NewAgentCA(o.ClusterName, time.Now())
		if err != nil {
			return err
		}
		return k.editor.Edit(ctx, secret, func() {
			secret.Data[previousCertKey], secret.Data[previousKeyKey] = secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey]
			secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey] = pair.Certificate, pair.Key
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, inUseAnnotation, inventory.Timestamp())
		})
	}
	// The record must have the new CA's fingerprint and seal before the old one stops vouching for it.
	if err := k.WriteRecord(ctx, o.Record.Record); err != nil {
		return err
	}
	return k.editor.Edit(ctx, secret, func() {
		delete(secret.Data, previousCertKey)
		delete(secret.Data, previousKeyKey)
	})
}
