package snapshot

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/egress"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

const (
	maxReplyBytes  = 64 << 10
	maxHeaderBytes = 32 << 10
	// maxVerboseListingBytes holds a page of GCS or Azure, which tell more of each object than S3 does.
	maxVerboseListingBytes = 4 << 20
)

// newTransport takes nil for the public roots.
func newTransport(roots *x509.CertPool) *http.Transport {
	return &http.Transport{
		Proxy: egress.ProxyFromEnvironment, DialContext: egress.Dial,
		TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: 10 * time.Second, ExpectContinueTimeout: time.Second,
		MaxIdleConnsPerHost: parallelRequests, DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

// bounded reads a reply that an SDK would read to its end, into memory.
func bounded(response *http.Response, limit int) (*http.Response, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(limit)+1))
	_ = response.Body.Close()
	switch {
	case err != nil:
		return nil, err
	case len(body) > limit && response.StatusCode/100 == 2:
		return nil, badReply(fmt.Sprintf("a reply has more than %d KiB", limit>>10))
	case len(body) > limit:
		body = nil // The status says enough.
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// badReply is a reply that no working store gives.
type badReply string

func (e badReply) Error() string { return string(e) }

// RetryableError keeps AWS's SDK from asking again, and NonRetriable Azure's.
func (badReply) RetryableError() bool { return false }
func (badReply) NonRetriable()        {}

// service is a kind of store, and the field that names one.
type service struct{ name, field string }

// explain words the faults that are the same for all kinds.
func (s service) explain(err error) error {
	var (
		bad     badReply
		refusal egress.Refusal
	)
	switch {
	case errors.As(err, &bad):
		return fmt.Errorf("the store does not answer as %s does (%w): check %s.endpoint, and any proxy before it", s.name, bad, s.field)
	case errors.As(err, &refusal):
		return Unusable("%s: correct %s.endpoint", refusal, s.field)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the reply was cut short")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return Unusable("the store's certificate is not trusted (%s): check %s.caBundle and endpoint", errtext.Stable(err), s.field)
	}
	return errtext.Stable(err)
}

// explainStatus takes only the code from a refusal: its text may repeat the request, with the credentials.
func (s service) explainStatus(status int, code string) error {
	code = errtext.Line(code, 64)
	switch {
	case status == http.StatusUnauthorized:
		return Unusable("the store refuses the credentials (%s): correct the Secret in %s.credentialsSecretName", code, s.field)
	case status == http.StatusForbidden:
		return Unusable("the store denies access (%s): let the credentials list, read, write and delete objects", code)
	case status < http.StatusInternalServerError && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests:
		return Unusable("the store answers %d (%s): check %s", status, code, s.field)
	}
	return errors.Errorf("the store answers %d (%s)", status, code)
}
