package agent

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"time"

	"github.com/pkg/errors"
)

const (
	chunkBytes = 256 << 10
	// heartbeatPatience is how long heartbeats alone keep the transfer of a small file alive.
	heartbeatPatience = 10 * time.Minute
	maxHeartbeats     = int(24 * time.Hour / HeartbeatInterval)
)

// Restore sends request.Size bytes of snapshot, which is nil for OwnData, and returns once the agent has them.
// It takes as long as ctx allows, unless nothing moves for SilenceTimeout. An error of snapshot matches the result.
// An agent that refuses, or that has this restore already, does not take the snapshot.
//
// snapshot always begins at its first byte. What the agent has from an earlier try is read, and not sent.
func (c *Client) Restore(ctx context.Context, request RestoreRequest, snapshot io.Reader) (err error) {
	if request.Source == SentSnapshot {
		if request.Size <= 0 || snapshot == nil {
			return errors.Errorf("there is no snapshot of %d bytes to send", request.Size)
		}
		if request.Resume, err = c.skipReceived(ctx, request, snapshot); err != nil {
			return err
		}
	}
	path := RestorePath
	if request.Changes > 0 {
		path = ReplayPath
	}
	_, err = upload(ctx, c, path, request, snapshot, request.Size-request.Resume.Offset, heartbeatPatience+Allowance(request.Size))
	if errors.Is(err, errUnknownCall) && path == ReplayPath {
		return finalRefusal("its agent is of an earlier release, and cannot replay changes: restore a snapshot by name, or wait until the agents are updated")
	}
	return err
}

// Update has the agent become binary. Status.Program tells what came of it.
func (c *Client) Update(ctx context.Context, binary Binary) error {
	file, err := os.Open(binary.Path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	_, err = upload(ctx, c, UpdatePath, UpdateRequest{Arch: binary.Arch, SHA256: binary.SHA256}, file, binary.Size, heartbeatPatience)
	return err
}

// upload gives up after SilenceTimeout without a sign of life, and after patience with no other than heartbeats.
func upload[R Request](ctx context.Context, c *Client, path string, request R, file io.Reader, size int64, patience time.Duration) (reply []byte, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(SilenceTimeout, func() { cancel(os.ErrDeadlineExceeded) })
	defer silence.Stop()
	standstill := time.AfterFunc(patience, func() { cancel(os.ErrDeadlineExceeded) })
	defer standstill.Stop()
	moved := func() {
		silence.Reset(SilenceTimeout)
		standstill.Reset(patience)
	}
	heartbeats := 0
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(int, textproto.MIMEHeader) error {
		silence.Reset(SilenceTimeout)
		// With this hook net/http accepts any number of them, as fast as they come.
		if heartbeats++; heartbeats > maxHeartbeats {
			return errors.New("the agent sends heartbeats without end")
		}
		return nil
	}})

	header, err := json.Marshal(request)
	if err != nil {
		return nil, errors.Wrap(err, "encoding the request")
	}
	call, err := http.NewRequestWithContext(ctx, http.MethodPut, "https://agent"+path, http.NoBody)
	if err != nil {
		return nil, c.describe(err)
	}
	call.Header.Set(RequestHeader, string(header))
	if size == 0 {
		call.Header["Idempotency-Key"] = nil
		return c.exchange(call)
	}

	// net/http waits for a body's Read whatever the context says, so it gets a pipe, which can be closed under it.
	body, feed := io.Pipe()
	defer context.AfterFunc(ctx, func() { _ = feed.CloseWithError(context.Cause(ctx)) })()
	fed := make(chan error, 1)
	go func() { fed <- pump(feed, file, moved) }()
	call.Body, call.ContentLength = body, size
	call.Header.Set("Expect", "100-continue")
	// A file cannot be sent twice, so it must not meet an idle connection that the agent has closed.
	c.transport.CloseIdleConnections()

	reply, err = c.exchange(call)
	_ = body.Close()
	select {
	case readErr := <-fed:
		if readErr != nil {
			return nil, errors.WithMessage(readErr, "reading the file for the agent")
		}
	case <-ctx.Done():
	}
	return reply, err
}

// pump returns only the errors of file.
func pump(feed *io.PipeWriter, file io.Reader, moved func()) error {
	buffer := make([]byte, chunkBytes)
	for {
		n, err := file.Read(buffer)
		if err != nil && err != io.EOF { // A wrapped EOF is a failure, by io.Reader's contract.
			_ = feed.CloseWithError(err)
			return err
		}
		if n > 0 {
			if _, closed := feed.Write(buffer[:n]); closed != nil {
				return nil
			}
			moved()
		}
		if err != nil {
			return feed.Close()
		}
	}
}
