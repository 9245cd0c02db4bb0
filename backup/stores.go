// Package backup takes the snapshots that EtcdSnapshots ask for, makes EtcdSnapshots on a schedule,
// and judges whether a cluster's backups are healthy.
package backup

import (
	"cmp"
	"context"
	"crypto/x509"
	"io/fs"
	"net/url"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/pkg/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/egress"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// The keys of a credentials Secret.
const (
	accessKeyIDKey     = "AWS_ACCESS_KEY_ID"
	secretAccessKeyKey = "AWS_SECRET_ACCESS_KEY"
	sessionTokenKey    = "AWS_SESSION_TOKEN"
)

// Stores opens the storage that objects name, within what the manager's flags allow.
type Stores struct {
	// Reader is uncached, because the cache holds only the Secrets of etcd clusters.
	Reader client.Reader
	// SnapshotDir holds a folder for each namespace. If it is empty, folder storage is refused.
	SnapshotDir string
	// OwnIdentity lets S3 storage without a Secret use the manager's own credentials.
	OwnIdentity bool
	// FolderQuota, unless zero, bounds the bytes in each namespace's folder.
	FolderQuota int64
	// Endpoints are those that S3 storage may name. With nil, all but link-local ones may be.
	Endpoints *egress.AllowList
}

// Open returns the snapshots of the EtcdadmCluster of, as an object in namespace may see them.
func (s Stores) Open(ctx context.Context, namespace string, storage etcdv1.Storage, encryption *etcdv1.Encryption, of client.ObjectKey) (*snapshot.Archive, error) {
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(of.Namespace))+len(validation.IsDNS1123Subdomain(of.Name)) > 0 {
		return nil, snapshot.Unusable("%q is not the namespace and name of an EtcdadmCluster: correct them", of)
	}
	keys := keys{Encryption: encryption, secrets: secrets{s.Reader, namespace}, of: of}
	switch {
	case storage.S3 != nil:
		prefix, err := under("storage.s3.prefix", storage.S3.Prefix, of)
		if err != nil {
			return nil, err
		}
		bucket, err := s.bucket(ctx, keys.secrets, storage.S3, of)
		if err != nil {
			return nil, err
		}
		return snapshot.OpenS3(ctx, bucket, prefix, keys)
	case storage.Folder == nil:
		return nil, snapshot.Unusable("storage: set either s3 or folder")
	case s.SnapshotDir == "":
		return nil, snapshot.Unusable("storage.folder: the manager has no --snapshot-dir: give it one, or use storage.s3")
	}
	prefix, err := under("storage.folder.path", storage.Folder.Path, of)
	if err != nil {
		return nil, err
	}
	return snapshot.OpenFolder(s.SnapshotDir, namespace+"/"+prefix, s.FolderQuota, keys)
}

// under puts the namespace and the name last, so that no prefix leads to another cluster's snapshots.
func under(field, prefix string, of client.ObjectKey) (string, error) {
	if prefix != "" && !fs.ValidPath(strings.TrimSuffix(prefix, "/")) || strings.ContainsFunc(prefix, func(r rune) bool { return r < ' ' || r == '\\' }) {
		return "", snapshot.Unusable("%s %q is not a relative path: use names with single slashes between them, and no \"..\"", field, prefix)
	}
	return path.Join(prefix, of.Namespace, of.Name), nil
}

func (s Stores) bucket(ctx context.Context, from secrets, spec *etcdv1.S3Storage, of client.ObjectKey) (snapshot.S3, error) {
	bucket := snapshot.S3{Bucket: spec.Bucket, Region: cmp.Or(spec.Region, "us-east-1"), Endpoint: spec.Endpoint, PathStyle: spec.PathStyle}
	if err := s.checkEndpoint(spec.Endpoint); err != nil {
		return bucket, err
	}
	if spec.CABundle != "" {
		if bucket.Roots = x509.NewCertPool(); !bucket.Roots.AppendCertsFromPEM([]byte(spec.CABundle)) {
			return bucket, snapshot.Unusable("storage.s3.caBundle holds no certificate: give it as PEM, not in base64")
		}
	}

	const field = "storage.s3.credentialsSecretName"
	switch {
	case spec.CredentialsSecretName != "":
		data, err := from.read(ctx, field, spec.CredentialsSecretName, accessKeyIDKey, secretAccessKeyKey)
		text := func(key string) string { return strings.TrimSpace(string(data[key])) }
		bucket.Credentials = &aws.Credentials{AccessKeyID: text(accessKeyIDKey), SecretAccessKey: text(secretAccessKeyKey), SessionToken: text(sessionTokenKey)}
		return bucket, err
	case !s.OwnIdentity:
		return bucket, snapshot.Unusable("%s: set it, or start the manager with --snapshot-own-identity", field)
	// Every namespace shares that identity, so none may send it elsewhere or read another's snapshots with it.
	case spec.Endpoint != "":
		return bucket, snapshot.Unusable("%s: set it, because the manager's own identity is not sent to storage.s3.endpoint", field)
	case of.Namespace != from.namespace:
		return bucket, snapshot.Unusable("%s: set it, because the manager's own identity does not read the snapshots of another namespace", field)
	}
	return bucket, nil
}

func (s Stores) checkEndpoint(endpoint string) error {
	if endpoint == "" {
		return nil
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" {
		return snapshot.Unusable("storage.s3.endpoint: write it as https://host or https://host:port, without a user or a query")
	}
	if err := s.Endpoints.Check(u); err != nil {
		return snapshot.Unusable("storage.s3.endpoint: %s: name another", err)
	}
	return nil
}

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
