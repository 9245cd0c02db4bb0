package snapshot

import (
	"cmp"
	"context"
	"crypto/x509"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/pkg/errors"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
)

var azureService = service{"Azure Blob Storage", "storage.azure"}

// Azure is a container in Azure Blob Storage, and the way to it.
type Azure struct {
	Account, Container string
	// Endpoint is empty for Azure's public cloud.
	Endpoint string
	// Roots, if set, replace the public ones.
	Roots *x509.CertPool
	// With neither Key nor SASToken, the credentials are the process's own: from its environment or its host's metadata service.
	Key, SASToken string
}

// OpenAzure returns the archive under prefix. It sends no request.
func OpenAzure(ctx context.Context, at Azure, prefix string, keys Keys) (*Archive, error) {
	store := azureStore{newTransport(at.Roots)}
	client, err := at.client(&container.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport: store, Retry: policy.RetryOptions{MaxRetries: 2, RetryDelay: 200 * time.Millisecond, MaxRetryDelay: 10 * time.Second},
	}})
	if err != nil {
		return nil, err
	}
	bucket, err := azureblob.OpenBucket(ctx, client, nil)
	if err != nil {
		return nil, err
	}
	return newArchive(store, bucket, prefix, "azblob://"+at.Container+"/"+prefix, keys), nil
}

func (at Azure) client(options *container.ClientOptions) (*container.Client, error) {
	url := strings.TrimSuffix(cmp.Or(at.Endpoint, "https://"+at.Account+".blob.core.windows.net"), "/") + "/" + at.Container
	switch {
	case at.Key != "":
		key, err := container.NewSharedKeyCredential(at.Account, at.Key)
		if err != nil {
			return nil, Unusable("storage.azure.credentialsSecretName: AZURE_STORAGE_KEY is not in base64: copy the account's key as it is shown")
		}
		return container.NewClientWithSharedKeyCredential(url, key, options)
	case at.SASToken != "":
		return container.NewClientWithNoCredential(url+"?"+at.SASToken, options)
	}
	own, err := azidentity.NewDefaultAzureCredential(nil)
	if err != nil {
		return nil, Unusable("the manager has no Azure credentials of its own: give it some, or set storage.azure.credentialsSecretName")
	}
	return container.NewClient(url, own, options)
}

type azureStore struct{ transport *http.Transport }

// Do bounds every reply but an object's data, and follows no redirect. It refuses what the driver would trip over.
func (s azureStore) Do(request *http.Request) (*http.Response, error) {
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	switch {
	case response.StatusCode/100 != 2 || request.Method != http.MethodGet && request.Method != http.MethodHead:
		return bounded(response, maxReplyBytes)
	case request.URL.Query().Get("comp") == "list":
		return bounded(response, maxVerboseListingBytes)
	case response.Header.Get("Last-Modified") == "", request.Method == http.MethodHead && response.Header.Get("X-Ms-Creation-Time") == "":
		err = badReply("it does not say when an object was written")
	case !sendsRange(request, response):
		err = badReply("it does not send the range that was asked for")
	default:
		return response, nil
	}
	_ = response.Body.Close()
	return nil, err
}

func sendsRange(request *http.Request, response *http.Response) bool {
	asked := request.Header["x-ms-range"] //nolint:staticcheck // The SDK writes its headers in lower case.
	return len(asked) == 0 || strings.HasPrefix(response.Header.Get("Content-Range"), strings.Replace(asked[0], "=", " ", 1))
}

// put commits no block until all of content is read.
func (azureStore) put(ctx context.Context, bucket *blob.Bucket, key string, content io.Reader) error {
	return bucket.Upload(ctx, key, content, &blob.WriterOptions{ContentType: contentType, BufferSize: partSize, MaxConcurrency: partsInFlight})
}

func azureReply(err error) (code string, status int) {
	if refusal := (*azcore.ResponseError)(nil); errors.As(err, &refusal) {
		return refusal.ErrorCode, refusal.StatusCode
	}
	return "", 0
}

func (azureStore) explain(err error) error {
	switch code, status := azureReply(err); {
	case code == "ContainerNotFound":
		return Unusable("the container does not exist: create it, or correct storage.azure.container")
	case code == "AuthenticationFailed":
		return azureService.explainStatus(http.StatusUnauthorized, code)
	case status != 0:
		return azureService.explainStatus(status, code)
	}
	return azureService.explain(err)
}

func (azureStore) missing(err error) bool {
	code, _ := azureReply(err)
	return code == "BlobNotFound"
}

func (azureStore) locked(err error) bool {
	code, _ := azureReply(err)
	return strings.HasPrefix(code, "BlobImmutableDueTo")
}

func (azureStore) pageSize() int { return 1_000 }

func (s azureStore) close() { s.transport.CloseIdleConnections() }
