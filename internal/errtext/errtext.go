// Package errtext makes errors and foreign text fit for a Kubernetes status.
package errtext

import (
	"context"
	"crypto/x509"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
	"unicode"

	"github.com/pkg/errors"
)

// MaxBytes bounds what Printable returns.
const MaxBytes = 1024

// Printable returns text as one line of at most 1 KiB, in valid UTF-8 and without control characters.
func Printable(text string) string {
	return Line(text, MaxBytes)
}

// Line is Printable with another limit.
func Line(text string, maxBytes int) string {
	const ellipsis = "..."
	text = strings.TrimSpace(strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return -1
		}
		return r
	}, text))
	if len(text) > maxBytes {
		return strings.ToValidUTF8(text[:maxBytes-len(ellipsis)], "") + ellipsis
	}
	return text
}

// Stable rewords an error of the network or the file system so that its text stays the same while the fault does,
// and holds no URL. It drops ports, resolvers, temporary names and the time. errors.Is still sees the original.
func Stable(err error) error {
	return stableError{cause: err}
}

type stableError struct{ cause error }

func (e stableError) Unwrap() error { return e.cause }

func (e stableError) Error() string {
	var (
		lookup  *net.DNSError
		timeout net.Error
		invalid x509.CertificateInvalidError
		errno   syscall.Errno
		network *net.OpError
		request *url.Error
	)
	switch err := e.cause; {
	case errors.As(err, &lookup):
		return Printable("cannot resolve " + lookup.Name)
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded),
		errors.As(err, &timeout) && timeout.Timeout():
		return "timed out"
	case errors.As(err, &invalid) && invalid.Reason == x509.Expired:
		return "the certificate is expired or not yet valid"
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		// Which of these a hang-up causes is a matter of timing.
		return "the connection was closed"
	case errors.As(err, &errno):
		return errno.Error()
	case errors.As(err, &network):
		return Printable(network.Err.Error())
	case errors.As(err, &request):
		return Printable(request.Err.Error())
	default:
		return Printable(err.Error())
	}
}
