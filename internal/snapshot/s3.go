package snapshot

import (
	"cmp"
	"context"
	"crypto/x509"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/pkg/errors"
	"gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

const (
	contentType = "application/octet-stream"

	// An upload holds one part more than it sends at once. S3's smallest part, 10,000 times, is 48 GiB.
	partSize      = 5 << 20
	partsInFlight = 2
)

// S3 is a bucket and the way to it.
type S3 struct {
	Bucket, Region string
	// Endpoint is empty for AWS.
	Endpoint  string
	PathStyle bool
	// Roots, if set, replace the public ones.
	Roots *x509.CertPool
	// Credentials, if nil, are the process's own: from its environment, its files or its host's metadata service.
	Credentials *aws.Credentials
}

// OpenS3 returns the archive under prefix. It sends no request.
func OpenS3(ctx context.Context, at S3, prefix string, keys Keys) (*Archive, error) {
	settings := aws.Config{Region: at.Region}
	if at.Credentials != nil {
		settings.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return *at.Credentials, nil })
	} else {
		var err error
		if settings, err = config.LoadDefaultConfig(ctx, config.WithRegion(at.Region)); err != nil {
			return nil, Unusable("the manager's own AWS settings cannot be loaded (%s): correct them", errtext.Stable(err))
		}
	}
	transport := newTransport(cmp.Or(at.Roots, configuredRoots(settings)))
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		o.HTTPClient, o.APIOptions = boundedClient{transport}, append(o.APIOptions, checkReplies)
		o.UsePathStyle, o.DisableLogOutputChecksumValidationSkipped = at.PathStyle, true
		if at.Endpoint != "" {
			o.BaseEndpoint = &at.Endpoint
		}
		usual := aws.RequestChecksumCalculationWhenSupported
		if o.BaseEndpoint != nil {
			// Many other stores refuse the trailing checksums that AWS takes.
			usual = aws.RequestChecksumCalculationWhenRequired
		}
		o.RequestChecksumCalculation = cmp.Or(configuredChecksums(settings), usual)
		if o.RequestChecksumCalculation == aws.RequestChecksumCalculationWhenRequired {
			o.APIOptions = append(o.APIOptions, addContentMD5)
		}
	})
	bucket, err := s3blob.OpenBucket(ctx, client, at.Bucket, &s3blob.Options{RequestChecksumCalculation: client.Options().RequestChecksumCalculation})
	if err != nil {
		return nil, err
	}
	return newArchive(s3Store{transport}, bucket, prefix, "s3://"+at.Bucket+"/"+prefix, keys), nil
}

// configuredRoots are those of AWS_CA_BUNDLE, or nil.
func configuredRoots(settings aws.Config) *x509.CertPool {
	if client, built := settings.HTTPClient.(*awshttp.BuildableClient); built && client.GetTransport().TLSClientConfig != nil {
		return client.GetTransport().TLSClientConfig.RootCAs
	}
	return nil
}

// configuredChecksums is zero unless a person has set it. The loaded value does not tell that from the SDK's default.
func configuredChecksums(settings aws.Config) (chosen aws.RequestChecksumCalculation) {
	for _, source := range settings.ConfigSources {
		switch source := source.(type) {
		case config.EnvConfig:
			chosen = cmp.Or(chosen, source.RequestChecksumCalculation)
		case config.SharedConfig:
			chosen = cmp.Or(chosen, source.RequestChecksumCalculation)
		}
	}
	return chosen
}

// addContentMD5 gives uploads the checksum that every store knows. A bucket with Object Lock refuses one without any.
func addContentMD5(stack *middleware.Stack) error {
	if stack.ID() != "PutObject" && stack.ID() != "UploadPart" {
		return nil
	}
	return smithyhttp.AddContentChecksumMiddleware(stack)
}

type s3Store struct{ transport *http.Transport }

// put leaves its context alive when content fails, because the uploader needs it to discard the parts.
func (s3Store) put(ctx context.Context, bucket *blob.Bucket, key string, content io.Reader) error {
	return bucket.Upload(ctx, key, content, &blob.WriterOptions{ContentType: contentType, BufferSize: partSize, MaxConcurrency: partsInFlight})
}

// explain takes only the code from a reply: its text may repeat the request, with the key's ID and the token.
func (s3Store) explain(err error) error {
	code, status := reply(err)
	switch {
	case errors.As(err, new(badReply)):
	case code == "NoSuchBucket":
		return Unusable("the bucket does not exist: create it, or correct storage.s3.bucket")
	case code == "InvalidAccessKeyId", code == "XAdminUserNotFound", code == "SignatureDoesNotMatch", code == "InvalidToken", code == "ExpiredToken":
		return Unusable("the store refuses the credentials (%s): correct the Secret in storage.s3.credentialsSecretName", code)
	case code == "AuthorizationHeaderMalformed", status/100 == 3:
		return Unusable("the bucket is in another region or at another endpoint (%s): correct storage.s3.region and endpoint", code)
	case code == "RequestTimeTooSkewed":
		return Unusable("the clocks of the manager and the store differ (%s): set them", code)
	case status == http.StatusForbidden:
		return Unusable("the store denies access (%s): let the credentials list the bucket and get, put and delete its objects", code)
	case status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests && code != "RequestTimeout" && code != "NoSuchUpload" && code != "BadDigest":
		return Unusable("the store answers %d (%s): check storage.s3.endpoint, pathStyle and bucket", status, code)
	case status >= http.StatusBadRequest:
		return errors.Errorf("the store answers %d (%s)", status, code)
	case errors.As(err, new(*smithy.DeserializationError)):
		err = badReply("a reply cannot be decoded")
	}
	return service{"S3", "storage.s3"}.explain(err)
}

// locked is never true: a deletion only hides a locked version, and a write adds one.
func (s3Store) locked(error) bool { return false }

func (s3Store) missing(err error) bool {
	code, _ := reply(err)
	return code == "NoSuchKey" || code == "NotFound"
}

func (s3Store) pageSize() int { return 1_000 }

func (s s3Store) close() { s.transport.CloseIdleConnections() }

func reply(err error) (code string, status int) {
	if refusal := smithy.APIError(nil); errors.As(err, &refusal) {
		code = refusal.ErrorCode()
		code = errtext.Printable(code[:min(len(code), 64)])
	}
	if response := (*smithyhttp.ResponseError)(nil); errors.As(err, &response) && response.Response != nil && response.Response.Response != nil {
		status = response.HTTPStatusCode()
	}
	return code, status
}
