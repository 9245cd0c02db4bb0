package snapshot

import (
	"context"
	"crypto/x509"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/storage"
	"github.com/pkg/errors"
	"gocloud.dev/blob"
	"gocloud.dev/blob/gcsblob"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"golang.org/x/oauth2/jwt"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
)

var gcsService = service{"GCS", "storage.gcs"}

// GCS is a bucket in Google Cloud Storage, and the way to it.
type GCS struct {
	Bucket string
	// Endpoint is empty for Google.
	Endpoint string
	// Roots, if set, replace the public ones.
	Roots *x509.CertPool
	// Account, if nil, is the process's own: from its environment, its files or its host's metadata service.
	Account *jwt.Config
}

// ParseServiceAccount takes only a key. Google's other kinds of credentials name files to read and programs to run.
func ParseServiceAccount(keyFile []byte) (*jwt.Config, error) {
	return google.JWTConfigFromJSON(keyFile, storage.ScopeReadWrite)
}

// OpenGCS returns the archive under prefix. It sends the store no request.
func OpenGCS(ctx context.Context, at GCS, prefix string, keys Keys) (*Archive, error) {
	store := gcsStore{newTransport(at.Roots)}
	// Tokens are fetched for as long as the archive is open.
	ctx = context.WithoutCancel(ctx)
	var tokens oauth2.TokenSource
	if at.Account != nil {
		const tokenTimeout = 15 * time.Second
		tokens = at.Account.TokenSource(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: store, Timeout: tokenTimeout}))
	} else if own, err := google.FindDefaultCredentials(ctx, storage.ScopeReadWrite); err == nil {
		tokens = own.TokenSource
	} else {
		return nil, Unusable("the manager has no Google credentials of its own: give it some, or set storage.gcs.credentialsSecretName")
	}
	endpoint := "https://storage.googleapis.com"
	if at.Endpoint != "" {
		endpoint = strings.TrimSuffix(at.Endpoint, "/")
	}
	client, err := storage.NewClient(ctx, storage.WithJSONReads(), option.WithEndpoint(endpoint+"/storage/v1/"),
		option.WithHTTPClient(&http.Client{Transport: &oauth2.Transport{Source: tokens, Base: store}}))
	if err != nil {
		return nil, err
	}
	client.SetRetry(storage.WithMaxAttempts(3))
	bucket, err := gcsblob.OpenBucket(ctx, nil, at.Bucket, &gcsblob.Options{Client: client})
	if err != nil {
		return nil, err
	}
	return newArchive(store, bucket, prefix, "gs://"+at.Bucket+"/"+prefix, keys), nil
}

type gcsStore struct{ transport *http.Transport }

// RoundTrip bounds every reply but an object's data, and lets no redirect be followed.
func (s gcsStore) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	switch reads := request.Method == http.MethodGet; {
	case response.StatusCode/100 == 3:
		_ = response.Body.Close()
		return nil, badReply("it redirects")
	case response.StatusCode/100 != 2 || !reads:
		return bounded(response, maxReplyBytes)
	case request.URL.Query().Get("alt") == "media":
		return response, nil
	}
	return bounded(response, maxVerboseListingBytes)
}

// put sends one request, because a resumable upload would go wherever the store's reply says, and takes a buffer.
func (gcsStore) put(ctx context.Context, bucket *blob.Bucket, key string, content io.Reader) error {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	var upload *storage.Writer
	w, err := bucket.NewWriter(ctx, key, &blob.WriterOptions{ContentType: contentType, BufferSize: -1, BeforeWrite: func(as func(any) bool) error {
		if !as(&upload) {
			return errors.New("gcsblob does not show its writer")
		}
		return nil
	}})
	if err != nil {
		return err
	}
	if _, err := io.Copy(w, content); err != nil {
		_ = upload.CloseWithError(err) //nolint:staticcheck // a cancelled context races with Close, which ends the request as if it were whole
		abort()
		_ = w.Close()
		return err
	}
	return w.Close()
}

func (gcsStore) explain(err error) error {
	var (
		refusal *googleapi.Error
		token   *oauth2.RetrieveError
	)
	switch {
	case errors.As(err, &token) && token.Response.StatusCode/100 == 4:
		return gcsService.explainStatus(http.StatusUnauthorized, "no token is given for them")
	case errors.As(err, &token):
		return errors.Errorf("the token service answers %d", token.Response.StatusCode)
	case errors.Is(err, storage.ErrBucketNotExist), errors.As(err, &refusal) && refusal.Code == http.StatusNotFound:
		return Unusable("the bucket does not exist: create it, or correct storage.gcs.bucket")
	case refusal != nil && len(refusal.Errors) > 0:
		return gcsService.explainStatus(refusal.Code, refusal.Errors[0].Reason)
	case refusal != nil:
		return gcsService.explainStatus(refusal.Code, http.StatusText(refusal.Code))
	}
	return gcsService.explain(err)
}

func (gcsStore) missing(err error) bool { return errors.Is(err, storage.ErrObjectNotExist) }

func (gcsStore) locked(err error) bool {
	var refusal *googleapi.Error
	return errors.As(err, &refusal) && slices.ContainsFunc(refusal.Errors, func(e googleapi.ErrorItem) bool {
		return e.Reason == "retentionPolicyNotMet" || e.Reason == "objectUnderActiveHold"
	})
}

func (gcsStore) pageSize() int { return 1_000 }

func (s gcsStore) close() { s.transport.CloseIdleConnections() }
