package backup

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/storage"
)

// moveLabel makes clusterctl move an object that has no owner.
const moveLabel = "clusterctl.cluster.x-k8s.io/move"

// ensureSigningKey gives the Secret no owner, and not the cluster's labels: like the snapshots, it outlives the cluster.
func (r *Reconciler) ensureSigningKey(ctx context.Context, etcd *etcdv1.EtcdadmCluster) error {
	if storage.IdentitiesSign(etcd.Spec.Backup.Encryption) {
		return nil
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: etcd.Namespace, Name: storage.SigningSecretName(etcd.Name)}}
	switch err := r.APIReader.Get(ctx, client.ObjectKeyFromObject(secret), secret); {
	case err == nil && len(secret.Data[storage.SigningKey]) == 0:
		return snapshot.Unusable("the Secret %s lacks the key %q: add it, with what openssl rand -hex 32 prints", secret.Name, storage.SigningKey)
	case !apierrors.IsNotFound(err):
		return errors.Wrapf(err, "reading the Secret %s", secret.Name)
	}
	key := make([]byte, storage.MinSigningKeyBytes)
	_, _ = rand.Read(key) // It never fails.
	secret.Labels, secret.Data = map[string]string{moveLabel: ""}, map[string][]byte{storage.SigningKey: fmt.Appendf(nil, "%x", key)}
	if err := r.Client.Create(ctx, secret); apierrors.IsAlreadyExists(err) {
		return nil // The stream and a snapshot have begun together.
	} else if err != nil {
		return errors.Wrapf(err, "creating the Secret %s", secret.Name)
	}
	r.Recorder.Eventf(etcd, nil, corev1.EventTypeNormal, reasonSigningKeyCreated, "Snapshot",
		"Snapshots are signed with the new Secret %s. Keep a copy of it outside the management cluster.", secret.Name)
	return nil
}
