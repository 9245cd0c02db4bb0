package storage

import (
	"context"

	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// secrets reads the Secrets of one namespace.
type secrets struct {
	reader    client.Reader
	namespace string
}

func (s secrets) read(ctx context.Context, field, name string, required ...string) (map[string][]byte, error) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, snapshot.Unusable("%s is not the name of a Secret: correct it", field)
	}
	var secret corev1.Secret
	switch err := s.reader.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, &secret); {
	case apierrors.IsNotFound(err):
		return nil, snapshot.Unusable("%s: there is no Secret %s in the namespace %s: create it", field, name, s.namespace)
	case err != nil:
		return nil, errors.Wrapf(err, "reading the Secret %s", name)
	}
	for _, key := range required {
		if len(secret.Data[key]) == 0 {
			return nil, snapshot.Unusable("%s: the Secret %s lacks the key %s: add it", field, name, key)
		}
	}
	return secret.Data, nil
}
