package storage

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot"
)

// The keys of a credentials Secret.
const (
	accessKeyIDKey     = "AWS_ACCESS_KEY_ID"
	secretAccessKeyKey = "AWS_SECRET_ACCESS_KEY"
	sessionTokenKey    = "AWS_SESSION_TOKEN"
	serviceAccountKey  = "key.json"
	accountKeyKey      = "AZURE_STORAGE_KEY"
	sasTokenKey        = "AZURE_STORAGE_SAS_TOKEN"
)

// googleTokenURLs are allowed as Google's own endpoint is.
var googleTokenURLs = []string{"https://oauth2.googleapis.com/token", "https://accounts.google.com/o/oauth2/token"}

func (s Stores) openS3(ctx context.Context, spec *etcdv1.S3Storage, keys keys) (*snapshot.Archive, error) {
	a, err := s.access(ctx, bucketSpec{"storage.s3", spec.Prefix, spec.Endpoint, spec.CABundle, spec.CredentialsSecretName}, keys, accessKeyIDKey, secretAccessKeyKey)
	if err != nil {
		return nil, err
	}
	at := snapshot.S3{Bucket: spec.Bucket, Region: cmp.Or(spec.Region, "us-east-1"), Endpoint: spec.Endpoint, PathStyle: spec.PathStyle, Roots: a.roots}
	if spec.CredentialsSecretName != "" {
		at.Credentials = &aws.Credentials{AccessKeyID: a.text(accessKeyIDKey), SecretAccessKey: a.text(secretAccessKeyKey), SessionToken: a.text(sessionTokenKey)}
	}
	return snapshot.OpenS3(ctx, at, a.prefix, keys)
}

func (s Stores) openGCS(ctx context.Context, spec *etcdv1.GCSStorage, keys keys) (*snapshot.Archive, error) {
	a, err := s.access(ctx, bucketSpec{"storage.gcs", spec.Prefix, spec.Endpoint, spec.CABundle, spec.CredentialsSecretName}, keys, serviceAccountKey)
	if err != nil {
		return nil, err
	}
	at := snapshot.GCS{Bucket: spec.Bucket, Endpoint: spec.Endpoint, Roots: a.roots}
	if spec.CredentialsSecretName != "" {
		const field = "storage.gcs.credentialsSecretName"
		if at.Account, err = snapshot.ParseServiceAccount(a.credentials[serviceAccountKey]); err != nil {
			return nil, snapshot.Unusable("%s: %s in the Secret %s is not the JSON key of a service account: put there what gcloud iam service-accounts keys create writes, unchanged",
				field, serviceAccountKey, spec.CredentialsSecretName)
		}
		if !slices.Contains(googleTokenURLs, at.Account.TokenURL) {
			if err := s.checkEndpoint(field+": the key's token_uri", at.Account.TokenURL); err != nil {
				return nil, err
			}
		}
	}
	return snapshot.OpenGCS(ctx, at, a.prefix, keys)
}

func (s Stores) openAzure(ctx context.Context, spec *etcdv1.AzureStorage, keys keys) (*snapshot.Archive, error) {
	a, err := s.access(ctx, bucketSpec{"storage.azure", spec.Prefix, spec.Endpoint, spec.CABundle, spec.CredentialsSecretName}, keys)
	if err != nil {
		return nil, err
	}
	at := snapshot.Azure{
		Account: spec.Account, Container: spec.Container, Endpoint: spec.Endpoint, Roots: a.roots,
		Key: a.text(accountKeyKey), SASToken: strings.TrimPrefix(a.text(sasTokenKey), "?"),
	}
	if spec.CredentialsSecretName != "" && at.Key+at.SASToken == "" {
		return nil, snapshot.Unusable("storage.azure.credentialsSecretName: the Secret %s has neither %s nor %s: add one", spec.CredentialsSecretName, accountKeyKey, sasTokenKey)
	}
	return snapshot.OpenAzure(ctx, at, a.prefix, keys)
}
