package storage

import (
	"bytes"
	"context"
	"io"
	"strings"

	"filippo.io/age"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

const identityKey = "identity"

// keys never passes on what age's parsers say, because they quote their input.
type keys struct {
	*etcdv1.Encryption
	secrets secrets
	// of is the EtcdadmCluster whose snapshots they are for.
	of    client.ObjectKey
	given []age.Identity
}

func (k keys) Identities(ctx context.Context) ([]age.Identity, error) {
	if k.Encryption == nil || k.IdentitySecretName == "" || len(k.given) > 0 {
		return k.given, nil
	}
	const field = "encryption.identitySecretName"
	data, err := k.secrets.read(ctx, field, k.IdentitySecretName, identityKey)
	if err != nil {
		return nil, err
	}
	identities, err := age.ParseIdentities(bytes.NewReader(data[identityKey]))
	if err != nil {
		return nil, snapshot.Unusable("%s: the key %s of the Secret %s is not what age-keygen writes: put its output there", field, identityKey, k.IdentitySecretName)
	}
	return identities, nil
}

func (k keys) Recipients(ctx context.Context) ([]age.Recipient, error) {
	if k.Encryption == nil {
		return nil, nil
	}
	var recipients []age.Recipient
	for i, text := range k.Encryption.Recipients {
		parsed, err := age.ParseRecipients(strings.NewReader(text))
		if err != nil {
			return nil, snapshot.Unusable("encryption.recipients[%d] is not a public key of age: use what age-keygen -y prints", i)
		}
		recipients = append(recipients, parsed...)
	}
	if len(recipients) == 0 {
		identities, err := k.Identities(ctx)
		if err != nil {
			return nil, err
		}
		for _, identity := range identities {
			switch identity := identity.(type) {
			case *age.X25519Identity:
				recipients = append(recipients, identity.Recipient())
			case *age.HybridIdentity:
				recipients = append(recipients, identity.Recipient())
			}
		}
	}
	if len(recipients) == 0 {
		return nil, snapshot.Unusable("encryption has no key: set recipients, identitySecretName or both")
	}
	if _, err := age.Encrypt(io.Discard, recipients...); err != nil {
		return nil, snapshot.Unusable("encryption: age cannot encrypt to these keys together: use only post-quantum keys, or none")
	}
	return recipients, nil
}
