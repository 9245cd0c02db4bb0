package controllers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/panics"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	// generatedAnnotation tells the objects that we made, and delete, from those that a user brought.
	generatedAnnotation = "etcdcluster.cluster.x-k8s.io/generated"
	// moveLabel makes clusterctl move an object that has no owner.
	moveLabel = "clusterctl.cluster.x-k8s.io/move"
)

// secrets are a cluster's four Secrets. Each is nil if it does not exist.
type secrets struct {
	// ca signs for etcd, and agentCA for the agents.
	ca, agentCA *corev1.Secret
	// trust and client are for the API servers. Their bootstrap provider copies both to hosts, so trust has no key.
	trust, client *corev1.Secret

	// fault is set when a CA cannot be used.
	fault plan.Notice
}

func caName(cluster string) string     { return cluster + "-managed-etcd" }
func trustName(cluster string) string  { return cluster + "-etcd" }
func clientName(cluster string) string { return cluster + "-apiserver-etcd-client" }

func (s secrets) all() []*corev1.Secret {
	return slices.DeleteFunc([]*corev1.Secret{s.client, s.trust, s.ca, s.agentCA}, func(s *corev1.Secret) bool { return s == nil })
}

// readSecrets asks the API server itself whenever the other objects come from there.
func (r *Reconciler) readSecrets(ctx context.Context, o *objects) (s secrets, err error) {
	namespace, cluster := o.etcd.Namespace, o.clusterName
	var live panics.Group
	for name, secret := range map[string]**corev1.Secret{
		caName(cluster): &s.ca, bootstrap.AgentCASecretName(cluster): &s.agentCA, trustName(cluster): &s.trust, clientName(cluster): &s.client,
	} {
		if !o.readAt.IsZero() {
			live.Go(func() (err error) {
				*secret, err = get[corev1.Secret](ctx, r.APIReader, namespace, name)
				return err
			})
		} else if *secret, err = getLabelled[corev1.Secret](ctx, r, namespace, name); err != nil {
			return s, err
		}
	}
	err = live.Wait()
	return s, err
}

// rival is another EtcdadmCluster of the same Cluster. Whichever made the agent CA has the Cluster.
func (o *objects) rival() string {
	if s := o.secrets.agentCA; s != nil && s.Labels[etcdv1.EtcdClusterLabel] != o.etcd.Name {
		return s.Labels[etcdv1.EtcdClusterLabel]
	}
	return ""
}

// settleSecrets makes the CAs of a new cluster, and loads them.
func (p *pass) settleSecrets(ctx context.Context) (err error) {
	s := &p.secrets
	// A restore needs the CAs even where nothing else is left.
	restoring := len(p.restores) > 0 || p.record.Restore.Name != ""
	if !p.hasHistory() && len(p.machines) == 0 && !restoring && (s.client != nil || p.viewControlPlane().Fault.IsSet()) {
		return nil // the planner says why nothing is started
	}
	if s.fault = cmp.Or(p.sharedName(), p.foreignTrust()); s.fault.IsSet() {
		return nil
	}
	if s.agentCA == nil && !slices.ContainsFunc(p.machines, func(m *clusterv1.Machine) bool { return pinOf(m) != "" }) {
		begun := map[string]string{etcdv1.LedgerAnnotation: p.firstLedger().String()}
		if s.agentCA, err = p.createCA(ctx, bootstrap.AgentCASecretName(p.clusterName), pki.NewAgentCA, begun); err != nil {
			return err
		}
	}
	if s.ca == nil && s.client == nil && !p.hasHistory() {
		if s.ca, err = p.createCA(ctx, caName(p.clusterName), pki.NewEtcdCA, nil); err != nil {
			return err
		}
	}
	for _, secret := range s.all() {
		if annotated(secret, generatedAnnotation) {
			p.postpone(p.own(ctx, secret))
		} else if secret != s.trust || len(secret.Data[corev1.TLSPrivateKeyKey]) == 0 {
			// An owner would delete the user's Secret with the cluster.
			p.postpone(p.edit(ctx, secret, func() { addLabels(secret, merged(p.labels(), map[string]string{moveLabel: ""})) }))
		}
	}
	if s.fault = p.connect(); s.fault.IsSet() {
		return nil
	}
	if err := p.checkSeals(ctx); err != nil || s.fault.IsSet() {
		return err
	}
	if s.fault = p.missingIssuer(); !s.fault.IsSet() && s.client != nil && (s.trust == nil || annotated(s.trust, generatedAnnotation)) {
		p.postpone(p.publishTrust(ctx))
	}
	return nil
}

// foreignTrust refuses to start beside the CA of another etcd, such as a control plane's own.
func (p *pass) foreignTrust() plan.Notice {
	if s := p.secrets.trust; s != nil && !p.hasHistory() && !annotated(s, generatedAnnotation) &&
		(len(s.Data[corev1.TLSPrivateKeyKey]) > 0 || p.secrets.ca == nil) {
		return notice(reasonInvalidCA, fmt.Sprintf("The Secret %s holds the CA of another etcd. If that is gone, delete the Secret. "+
			"To bring your own CA, put it in %s.", s.Name, caName(p.clusterName)))
	}
	return plan.Notice{}
}

func (p *pass) createCA(ctx context.Context, name string, generate func(string, time.Time) (pki.KeyPair, error), annotations map[string]string) (*corev1.Secret, error) {
	pair, err := generate(p.clusterName, time.Now())
	if err != nil {
		return nil, err
	}
	return p.createSecret(ctx, name, pair, annotations)
}

// createSecret avoids Cluster API's own Secret type, because KubeadmControlPlane takes such Secrets over.
func (p *pass) createSecret(ctx context.Context, name string, pair pki.KeyPair, annotations map[string]string) (*corev1.Secret, error) {
	secret := &corev1.Secret{
		ObjectMeta: p.dependent(name),
		Type:       corev1.SecretTypeOpaque,
		Data:       map[string][]byte{corev1.TLSCertKey: pair.Certificate},
	}
	secret.Annotations = merged(annotations, map[string]string{generatedAnnotation: "true"})
	if pair.Key != nil {
		secret.Type, secret.Data[corev1.TLSPrivateKeyKey] = corev1.SecretTypeTLS, pair.Key
	}
	if err := p.Client.Create(ctx, secret); err != nil {
		return nil, errors.WithMessagef(err, "creating the Secret %s", name)
	}
	return secret, nil
}

func keyPair(secret *corev1.Secret) pki.KeyPair {
	return pki.KeyPair{Certificate: secret.Data[corev1.TLSCertKey], Key: secret.Data[corev1.TLSPrivateKeyKey]}
}
