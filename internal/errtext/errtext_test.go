package errtext

import (
	"context"
	"io"
	"io/fs"
	"net"
	"net/url"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

func TestStableDropsWhatChangesAndKeepsTheCause(t *testing.T) {
	g := NewWithT(t)
	local := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 49152}
	for err, want := range map[error]string{
		&net.DNSError{Name: "host", Server: "127.0.0.53:53"}:                               "cannot resolve host",
		&net.OpError{Op: "dial", Source: local, Err: context.DeadlineExceeded}:             "timed out",
		&net.OpError{Op: "read", Source: local, Err: syscall.ECONNRESET}:                   "the connection was closed",
		&fs.PathError{Op: "write", Path: "/tmp/file123", Err: syscall.ENOSPC}:              "no space left on device",
		&url.Error{Op: "Get", URL: "https://host/?token=secret", Err: io.ErrUnexpectedEOF}: "unexpected EOF",
	} {
		g.Expect(Stable(err).Error()).To(Equal(want))
		g.Expect(Stable(err)).To(MatchError(err))
	}
}

func TestPrintableIsOneBoundedLine(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Printable(" a\x1b[2J\nb\t")).To(Equal("a[2J b"))
	g.Expect(Printable(strings.Repeat("é", MaxBytes))).To(Equal(strings.Repeat("é", MaxBytes/2-2) + "..."))
}
