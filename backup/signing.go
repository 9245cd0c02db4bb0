package backup

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"

	"filippo.io/age"
	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

const (
	// signingKey is the entry of the Secret that signs. Its other entries are earlier keys, which only verify.
	signingKey         = "key"
	minSigningKeyBytes = 32

	// moveLabel makes clusterctl move an object that has no owner.
	moveLabel = "clusterctl.cluster.x-k8s.io/move"
)

func signingSecretName(etcdClusterName string) string { return etcdClusterName + "-snapshot-key" }

// identitiesSign is true if the manager reads the private keys anyway. Then they are all that a person must keep.
func identitiesSign(encryption *etcdv1.Encryption) bool {
	return encryption != nil && len(encryption.Recipients) == 0
}

// Keyring verifies with the keys of both places, whichever signs now, so that a change of encryption orphans no snapshot.
func (k keys) Keyring(ctx context.Context) (snapshot.Keyring, error) {
	name := signingSecretName(k.of.Name)
	keyring := snapshot.Keyring{Cluster: k.of.String(), Places: "encryption.identitySecretName or the Secret " + name}
	if k.secrets.reader == nil {
		return keyring, nil
	}
	// With recipients, the identities may be kept offline.
	identities, err := k.Identities(ctx)
	if err != nil && (identitiesSign(k.Encryption) || !errors.Is(err, snapshot.ErrUnusable)) {
		return keyring, err
	}
	for _, identity := range identities {
		switch identity := identity.(type) {
		case *age.X25519Identity:
			keyring.Verify = append(keyring.Verify, []byte(identity.String()))
		case *age.HybridIdentity:
			keyring.Verify = append(keyring.Verify, []byte(identity.String()))
		}
	}
	if identitiesSign(k.Encryption) {
		keyring.Sign = slices.Clone(keyring.Verify)
	}

	var secret corev1.Secret
	if err := k.secrets.reader.Get(ctx, client.ObjectKey{Namespace: k.secrets.namespace, Name: name}, &secret); client.IgnoreNotFound(err) != nil {
		return keyring, errors.Wrapf(err, "reading the Secret %s", name)
	}
	for _, entry := range slices.Sorted(maps.Keys(secret.Data)) {
		key := bytes.TrimSpace(secret.Data[entry])
		if len(key) < minSigningKeyBytes {
			return keyring, snapshot.Unusable("the key %s of the Secret %s has fewer than %d bytes: use what openssl rand -hex 32 prints", entry, name, minSigningKeyBytes)
		}
		if keyring.Verify = append(keyring.Verify, key); entry == signingKey && !identitiesSign(k.Encryption) {
			keyring.Sign = [][]byte{key}
		}
	}
	return keyring, nil
}

// ensureSigningKey gives the Secret no owner, and not the cluster's labels: like the snapshots, it outlives the cluster.
func (r *Reconciler) ensureSigningKey(ctx context.Context, etcd *etcdv1.EtcdadmCluster) error {
	if identitiesSign(etcd.Spec.Backup.Encryption) {
		return nil
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: etcd.Namespace, Name: signingSecretName(etcd.Name)}}
	switch err := r.APIReader.Get(ctx, client.ObjectKeyFromObject(secret), secret); {
	case err == nil && len(secret.Data[signingKey]) == 0:
		return snapshot.Unusable("the Secret %s lacks the key %q: add it, with what openssl rand -hex 32 prints", secret.Name, signingKey)
	case !apierrors.IsNotFound(err):
		return errors.Wrapf(err, "reading the Secret %s", secret.Name)
	}
	key := make([]byte, minSigningKeyBytes)
	_, _ = rand.Read(key) // It never fails.
	secret.Labels, secret.Data = map[string]string{moveLabel: ""}, map[string][]byte{signingKey: fmt.Appendf(nil, "%x", key)}
	if err := r.Client.Create(ctx, secret); err != nil {
		return errors.Wrapf(err, "creating the Secret %s", secret.Name)
	}
	r.Recorder.Eventf(etcd, nil, corev1.EventTypeNormal, reasonSigningKeyCreated, "Snapshot",
		"Snapshots are signed with the new Secret %s. Keep a copy of it outside the management cluster.", secret.Name)
	return nil
}
