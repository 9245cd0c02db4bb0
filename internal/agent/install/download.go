package install

//revive:disable:error-strings These errors are sentences that go into a status as they are.

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"runtime"
	"strings"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/net/http/httpproxy"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

// OfficialReleases is the base URL of etcd's own releases.
const OfficialReleases = "https://github.com/etcd-io/etcd/releases/download"

const (
	connectTimeout = 10 * time.Second
	// silenceTimeout ends a download that has stalled, long before the attempt's own deadline.
	silenceTimeout = 30 * time.Second
	maxRedirects   = 10
	maxSumsBytes   = 64 << 10
)

func archiveName(version string) string {
	return fmt.Sprintf("etcd-v%s-linux-%s.tar.gz", version, runtime.GOARCH)
}

// archiveURL takes a whole archive URL as it is, and completes a base URL.
func archiveURL(location, version string) (*url.URL, error) {
	u, err := url.Parse(location)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		// The text stays out of the message: what cannot be parsed cannot be cleared of secrets.
		return nil, errors.New("The release URL is not an http or https URL. Correct cloudInitConfig.etcdReleaseURL.")
	}
	if strings.HasSuffix(u.Path, ".tar.gz") || strings.HasSuffix(u.Path, ".tgz") {
		return u, nil
	}
	return u.JoinPath("v"+version, archiveName(version)), nil
}

// redacted leaves out the parts of a URL that may hold a secret.
func redacted(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

// downloader uses the request's proxy and roots, and never the environment's proxy.
type downloader struct {
	client *http.Client
}

func newDownloader(request agent.InstallRequest) (downloader, error) {
	proxy, err := proxyFunc(request.Proxy)
	if err != nil {
		return downloader{}, err
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if request.TrustedCAs != "" {
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		if !config.RootCAs.AppendCertsFromPEM([]byte(request.TrustedCAs)) {
			return downloader{}, errors.New("The CAs to trust hold no PEM certificate. Correct certBundles and registryMirror.caCert.")
		}
	}
	return downloader{&http.Client{
		Transport: &http.Transport{
			Proxy:                  func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
			DialContext:            dialWithIdleTimeout,
			TLSClientConfig:        config,
			TLSHandshakeTimeout:    connectTimeout,
			MaxResponseHeaderBytes: 64 << 10,
			DisableKeepAlives:      true,
			// The checksum is of the compressed bytes, even where a server labels them as a content encoding.
			DisableCompression: true,
		},
		CheckRedirect: checkRedirect,
	}}, nil
}

func proxyFunc(proxy agent.Proxy) (func(*url.URL) (*url.URL, error), error) {
	// httpproxy would ignore a value that it cannot parse, and connect directly.
	for _, setting := range [][2]string{{"httpProxy", proxy.HTTP}, {"httpsProxy", proxy.HTTPS}} {
		field, value := setting[0], setting[1]
		if value == "" {
			continue
		}
		if !strings.Contains(value, "://") {
			value = "http://" + value
		}
		if u, err := url.Parse(value); err != nil || u.Host == "" {
			return nil, errors.Errorf("The proxy's address is not a URL. Correct proxy.%s.", field)
		}
	}
	config := httpproxy.Config{HTTPProxy: proxy.HTTP, HTTPSProxy: proxy.HTTPS, NoProxy: strings.Join(proxy.NoProxy, ",")}
	return config.ProxyFunc(), nil
}

func checkRedirect(next *http.Request, earlier []*http.Request) error {
	next.Header.Del("Referer") // It would hand the query string to the next site.
	switch {
	case len(earlier) > maxRedirects:
		return errors.New("too many redirects")
	case earlier[0].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("redirected from https to http")
	}
	return nil
}

func dialWithIdleTimeout(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return idleTimeoutConn{conn}, nil
}

type idleTimeoutConn struct{ net.Conn }

func (c idleTimeoutConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(silenceTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// unavailableError means that a site did not give what was asked for, as opposed to giving something wrong.
type unavailableError struct {
	url   *url.URL
	cause error
}

func (e unavailableError) Error() string {
	var network *net.OpError
	if errors.As(e.cause, &network) && network.Op == "proxyconnect" {
		return fmt.Sprintf("GET %s: connecting to the proxy of the field proxy: %v", redacted(e.url), errtext.Stable(e.cause))
	}
	var untrusted x509.UnknownAuthorityError
	if errors.As(e.cause, &untrusted) {
		return fmt.Sprintf("GET %s: the site's CA is neither on the host nor in certBundles", redacted(e.url))
	}
	return fmt.Sprintf("GET %s: %v", redacted(e.url), errtext.Stable(e.cause))
}

// get returns a body whose failures are unavailableErrors, like its own.
func (d downloader) get(ctx context.Context, u *url.URL) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), http.NoBody)
	if err != nil {
		return nil, unavailableError{u, err}
	}
	response, err := d.client.Do(request)
	if err != nil {
		return nil, unavailableError{u, err}
	}
	switch code := response.StatusCode; {
	case code != http.StatusOK:
		err = unavailableError{u, errors.Errorf("%d %s", code, http.StatusText(code))}
	case response.ContentLength > maxArchiveBytes:
		err = errArchiveSize
	default:
		return body{response.Body, u}, nil
	}
	_ = response.Body.Close()
	return nil, err
}

type body struct {
	io.ReadCloser
	url *url.URL
}

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = unavailableError{b.url, err}
	}
	return n, err
}

// publishedSum looks an archive up in the SHA256SUMS beside it.
func (d downloader) publishedSum(ctx context.Context, archive *url.URL) (string, error) {
	sumsURL := archive.JoinPath("..", "SHA256SUMS")
	sums, err := d.get(ctx, sumsURL)
	if err != nil {
		return "", err
	}
	defer func() { _ = sums.Close() }()

	name := path.Base(archive.Path)
	lines := bufio.NewScanner(io.LimitReader(sums, maxSumsBytes))
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) == 2 && strings.TrimPrefix(fields[1], "*") == name && sumPattern.MatchString(fields[0]) {
			return fields[0], nil
		}
	}
	if err := lines.Err(); err != nil {
		return "", err
	}
	return "", unavailableError{sumsURL, errors.Errorf("it does not list %s", name)}
}
