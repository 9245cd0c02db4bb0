package agent

import (
	"bufio"
	"context"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

const (
	// deliveryTimeout is as long as the receiver waits.
	deliveryTimeout = 2 * time.Minute
	greetingTimeout = 5 * time.Second
	// stallTimeout ends a delivery that makes no progress, during which the cluster is not probed.
	stallTimeout    = 10 * time.Second
	maxReceiverLine = 256
)

// Deliver sends the receiver at address the agent for its architecture. The binary is no secret and the receiver
// checks it, so neither side authenticates the other. The agent listens shortly after Deliver returns.
func Deliver(ctx context.Context, dialer transport.Dialer, address string, binaries []Binary) error {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	return errors.WithMessagef(deliver(ctx, dialer, address, binaries), "delivering the agent to %s", endpoint(address))
}

func deliver(ctx context.Context, dialer transport.Dialer, address string, binaries []Binary) error {
	conn, err := dialHost(ctx, dialer, address)
	if err != nil {
		return errtext.Stable(err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	err = sendAgent(conn, binaries)
	if err != nil && ctx.Err() != nil {
		return errtext.Stable(ctx.Err())
	}
	return err
}

func sendAgent(conn net.Conn, binaries []Binary) error {
	lines := bufio.NewReaderSize(conn, maxReceiverLine)
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout))
	greeting, err := readLine(lines)
	if err != nil {
		return err
	}
	_ = conn.SetReadDeadline(time.Time{})

	arch, greeted := strings.CutPrefix(greeting, receiverGreeting+" ")
	if !greeted {
		return ErrStranger
	}
	i := slices.IndexFunc(binaries, func(b Binary) bool { return b.Arch == arch })
	if i < 0 {
		return errors.Errorf("the manager has no agent for the host's architecture, %q: use an image for another one", arch)
	}
	file, err := os.Open(binaries[i].Path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()

	// A receiver that expects another size stops reading early or waits for more. Ending the stream and reading its
	// verdict whatever became of the write turns both into a refusal.
	_, sendErr := io.Copy(deadlineWriter{conn}, file)
	if errors.Is(sendErr, os.ErrDeadlineExceeded) {
		return errtext.Stable(sendErr)
	}
	_ = conn.SetReadDeadline(time.Now().Add(stallTimeout))
	transport.CloseWrite(conn)
	verdict, err := readLine(lines)
	reason, refused := strings.CutPrefix(verdict, receiverRefused)
	switch {
	case verdict == receiverAccepted:
		return nil
	case refused:
		return errors.Errorf("the host refused it: %s", reason)
	case sendErr != nil:
		return errtext.Stable(sendErr)
	case err != nil:
		return err
	}
	return ErrStranger
}

// deadlineWriter gives each write a deadline of its own.
type deadlineWriter struct{ conn net.Conn }

func (w deadlineWriter) Write(data []byte) (int, error) {
	_ = w.conn.SetWriteDeadline(time.Now().Add(stallTimeout))
	return w.conn.Write(data)
}

func readLine(lines *bufio.Reader) (string, error) {
	line, err := lines.ReadSlice('\n')
	switch {
	case errors.Is(err, bufio.ErrBufferFull):
		return "", ErrStranger
	case err != nil:
		return "", errtext.Stable(err)
	}
	return errtext.Printable(string(line)), nil
}
