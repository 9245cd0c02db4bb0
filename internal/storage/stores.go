// Package storage opens the archive that a spec names, with the credentials and the keys in its Secrets.
package storage

import (
	"context"
	"crypto/x509"
	"io/fs"
	"net/url"
	"path"
	"strings"

	"filippo.io/age"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/egress"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// Stores opens the storage that objects name, within what the manager's flags allow.
type Stores struct {
	// Reader is uncached, because the cache holds only the Secrets of etcd clusters.
	Reader client.Reader
	// SnapshotDir holds a folder for each namespace. If it is empty, folder storage is refused.
	SnapshotDir string
	// OwnIdentity lets a bucket without a Secret be used with the manager's own credentials.
	OwnIdentity bool
	// FolderQuota, unless zero, bounds the bytes in each namespace's folder.
	FolderQuota int64
	// Endpoints are those that storage may name. With nil, all but link-local ones may be.
	Endpoints *egress.AllowList
}

// Open returns the snapshots of the EtcdadmCluster of, as an object in namespace may see them.
func (s Stores) Open(ctx context.Context, namespace string, storage etcdv1.Storage, encryption *etcdv1.Encryption, of client.ObjectKey) (*snapshot.Archive, error) {
	return s.OpenWithIdentities(ctx, namespace, storage, encryption, of, nil)
}

// OpenWithIdentities takes private keys that are kept outside the management cluster, in place of the spec's.
func (s Stores) OpenWithIdentities(
	ctx context.Context, namespace string, storage etcdv1.Storage, encryption *etcdv1.Encryption, of client.ObjectKey, given []age.Identity,
) (*snapshot.Archive, error) {
	if len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Label(of.Namespace))+len(validation.IsDNS1123Subdomain(of.Name)) > 0 {
		return nil, snapshot.Unusable("%q is not the namespace and name of an EtcdadmCluster: correct them", of)
	}
	keys := keys{Encryption: encryption, secrets: secrets{s.Reader, namespace}, of: of, given: given}
	switch {
	case storage.S3 != nil:
		return s.openS3(ctx, storage.S3, keys)
	case storage.GCS != nil:
		return s.openGCS(ctx, storage.GCS, keys)
	case storage.Azure != nil:
		return s.openAzure(ctx, storage.Azure, keys)
	case storage.Folder == nil:
		return nil, snapshot.Unusable("storage: set one of s3, gcs, azure and folder")
	case s.SnapshotDir == "":
		return nil, snapshot.Unusable("storage.folder: the manager has no --snapshot-dir: give it one, or use a bucket")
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

// bucketSpec has the fields that all kinds of bucket share.
type bucketSpec struct {
	// field is that of the kind, such as storage.s3.
	field                                  string
	prefix, endpoint, caBundle, secretName string
}

// access is what a bucketSpec comes to. It has no credentials if the manager's own are to be used.
type access struct {
	prefix      string
	roots       *x509.CertPool
	credentials map[string][]byte
}

func (a access) text(key string) string { return strings.TrimSpace(string(a.credentials[key])) }

func (s Stores) access(ctx context.Context, spec bucketSpec, keys keys, required ...string) (a access, err error) {
	if a.prefix, err = under(spec.field+".prefix", spec.prefix, keys.of); err != nil {
		return a, err
	}
	if err := s.checkEndpoint(spec.field+".endpoint", spec.endpoint); err != nil {
		return a, err
	}
	if spec.caBundle != "" {
		if a.roots = x509.NewCertPool(); !a.roots.AppendCertsFromPEM([]byte(spec.caBundle)) {
			return a, snapshot.Unusable("%s.caBundle holds no certificate: give it as PEM, not in base64", spec.field)
		}
	}
	switch field := spec.field + ".credentialsSecretName"; {
	case spec.secretName != "":
		a.credentials, err = keys.secrets.read(ctx, field, spec.secretName, required...)
	case !s.OwnIdentity:
		err = snapshot.Unusable("%s: set it, or start the manager with --snapshot-own-identity", field)
	// Every namespace shares that identity, so none may send it elsewhere or read another's snapshots with it.
	case spec.endpoint != "":
		err = snapshot.Unusable("%s: set it, because the manager's own identity is not sent to %s.endpoint", field, spec.field)
	case keys.of.Namespace != keys.secrets.namespace:
		err = snapshot.Unusable("%s: set it, because the manager's own identity does not read the snapshots of another namespace", field)
	}
	return a, err
}

func (s Stores) checkEndpoint(field, endpoint string) error {
	if endpoint == "" {
		return nil
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil || u.RawQuery != "" {
		return snapshot.Unusable("%s: write it as https://host or https://host:port, without a user or a query", field)
	}
	if err := s.Endpoints.Check(u); err != nil {
		return snapshot.Unusable("%s: %s: name another", field, err)
	}
	return nil
}
