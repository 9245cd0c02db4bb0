package storage

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"filippo.io/age"
	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// SigningKey is the entry of the Secret that signs. Its other entries are earlier keys, which only verify.
const SigningKey = "key"

// MinSigningKeyBytes is the length of the shortest key that is accepted.
const MinSigningKeyBytes = 32

// SigningSecretName names the Secret with the keys, for a cluster whose age identities do not sign.
func SigningSecretName(etcdClusterName string) string { return etcdClusterName + "-snapshot-key" }

// IdentitiesSign is true if the manager reads the private keys anyway. Then they are all that a person must keep.
func IdentitiesSign(encryption *etcdv1.Encryption) bool {
	return encryption != nil && len(encryption.Recipients) == 0
}

// Keyring verifies with the keys of both places, whichever signs now, so that a change of encryption orphans no snapshot.
func (k keys) Keyring(ctx context.Context) (snapshot.Keyring, error) {
	name := SigningSecretName(k.of.Name)
	keyring := snapshot.Keyring{Cluster: k.of.String(), Places: "encryption.identitySecretName or the Secret " + name}
	if k.secrets.reader == nil {
		return keyring, nil
	}
	// With recipients, the identities may be kept offline.
	identities, err := k.Identities(ctx)
	if err != nil && (IdentitiesSign(k.Encryption) || !errors.Is(err, snapshot.ErrUnusable)) {
		return keyring, err
	}
	keyring.Verify = signingKeysOf(identities)
	if IdentitiesSign(k.Encryption) {
		keyring.Sign = slices.Clone(keyring.Verify)
	}

	var secret corev1.Secret
	if err := k.secrets.reader.Get(ctx, client.ObjectKey{Namespace: k.secrets.namespace, Name: name}, &secret); client.IgnoreNotFound(err) != nil {
		return keyring, errors.Wrapf(err, "reading the Secret %s", name)
	}
	for _, entry := range slices.Sorted(maps.Keys(secret.Data)) {
		key := bytes.TrimSpace(secret.Data[entry])
		if len(key) < MinSigningKeyBytes {
			return keyring, snapshot.Unusable("the key %s of the Secret %s has fewer than %d bytes: use what openssl rand -hex 32 prints", entry, name, MinSigningKeyBytes)
		}
		if keyring.Verify = append(keyring.Verify, key); entry == SigningKey && !IdentitiesSign(k.Encryption) {
			keyring.Sign = [][]byte{key}
		}
	}
	return keyring, nil
}

func signingKeysOf(identities []age.Identity) (keys [][]byte) {
	for _, identity := range identities {
		switch identity := identity.(type) {
		case *age.X25519Identity:
			keys = append(keys, []byte(identity.String()))
		case *age.HybridIdentity:
			keys = append(keys, []byte(identity.String()))
		}
	}
	return keys
}
