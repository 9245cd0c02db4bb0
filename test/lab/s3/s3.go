// Package s3 runs a real S3 server, versitygw, on a loopback address with TLS.
package s3

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/pkg/errors"
	certutil "k8s.io/client-go/util/cert"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

// Region is the only one that the server accepts.
const Region = "us-east-1"

// Server keeps each object as a plain file, at Path.
type Server struct {
	*proc.Process
	Endpoint string
	// CABundle is the PEM that its certificate is trusted by, and Roots the same as a pool.
	CABundle    string
	Roots       *x509.CertPool
	Credentials aws.Credentials
	Client      *awss3.Client

	data string
}

// Start runs the program in tools at address, with its files under dir, and waits until it answers. The caller kills it.
func Start(ctx context.Context, tools, dir, address string) (*Server, error) {
	s := &Server{
		Endpoint: "https://" + address, Roots: x509.NewCertPool(), data: filepath.Join(dir, "buckets"),
		Credentials: aws.Credentials{AccessKeyID: rand.Text(), SecretAccessKey: rand.Text()},
	}
	ip, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	cert, key, err := certutil.GenerateSelfSignedCertKey(ip, nil, nil)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	s.CABundle = string(cert)
	s.Roots.AppendCertsFromPEM(cert)
	certFile, keyFile, metadata := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"), filepath.Join(dir, "metadata")
	versions := filepath.Join(dir, "versions")
	for _, err := range []error{
		os.MkdirAll(s.data, 0o700), os.MkdirAll(metadata, 0o700), os.MkdirAll(versions, 0o700), os.WriteFile(certFile, cert, 0o600), os.WriteFile(keyFile, key, 0o600),
	} {
		if err != nil {
			return nil, errors.WithStack(err)
		}
	}

	// Not every file system has the extended attributes that the server would otherwise keep its metadata in.
	cmd := exec.Command(filepath.Join(tools, "versitygw"), "--port", address, "--region", Region, "--cert", certFile, "--key", keyFile, "--keep-alive",
		"posix", "--sidecar", metadata, "--versioning-dir", versions, s.data)
	cmd.Env = []string{"ROOT_ACCESS_KEY=" + s.Credentials.AccessKeyID, "ROOT_SECRET_KEY=" + s.Credentials.SecretAccessKey, "AWS_EC2_METADATA_DISABLED=true"}
	if s.Process, err = proc.Start(cmd, filepath.Join(dir, "versitygw.log")); err != nil {
		return nil, errors.WithMessage(err, "starting the S3 server, which make test builds")
	}
	s.Client = awss3.New(awss3.Options{
		Region: Region, BaseEndpoint: &s.Endpoint, UsePathStyle: true, Retryer: aws.NopRetryer{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return s.Credentials, nil }),
		HTTPClient:  &http.Client{Transport: s.Transport()},
	})
	if err := s.Await(ctx, func() error { _, err := s.Client.ListBuckets(ctx, nil); return err }); err != nil {
		s.Kill()
		return nil, err
	}
	return s, nil
}

// Transport trusts the server.
func (s *Server) Transport() *http.Transport {
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: s.Roots, MinVersion: tls.VersionTLS12}, DisableCompression: true}
}

// CreateBucket makes a bucket with a new name.
func (s *Server) CreateBucket(ctx context.Context) (string, error) {
	name := "bucket-" + strings.ToLower(rand.Text()[:10])
	_, err := s.Client.CreateBucket(ctx, &awss3.CreateBucketInput{Bucket: &name})
	return name, errors.WithStack(err)
}

// Keys lists a bucket's objects, sorted.
func (s *Server) Keys(ctx context.Context, bucket string) (keys []string, err error) {
	for pages := awss3.NewListObjectsV2Paginator(s.Client, &awss3.ListObjectsV2Input{Bucket: &bucket}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, errors.WithStack(err)
		}
		for _, object := range page.Contents {
			keys = append(keys, *object.Key)
		}
	}
	return keys, nil
}

// Path is the file that holds the object at a URL of the form s3://bucket/key. A test may read or damage it.
func (s *Server) Path(location string) string {
	return filepath.Join(s.data, strings.TrimPrefix(location, "s3://"))
}
