package agent

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/pkg/errors"
)

// Restore sends request.Size bytes of snapshot, which is nil if that is zero, and returns once the agent has them.
// It takes as long as ctx allows, unless nothing moves for SilenceTimeout. An error of snapshot matches the result.
// An agent that refuses, or that has this restore already, does not take the snapshot.
func (c *Client) Restore(ctx context.Context, request RestoreRequest, snapshot io.Reader) error {
	if request.Size < 0 || request.Size > 0 && snapshot == nil {
		return errors.Errorf("there is no snapshot of %d bytes to send", request.Size)
	}
	return upload(ctx, c, RestorePath, request, snapshot, request.Size)
}

// Update has the agent become binary. Status.Program tells what came of it.
func (c *Client) Update(ctx context.Context, binary Binary) error {
	file, err := os.Open(binary.Path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return upload(ctx, c, UpdatePath, UpdateRequest{Arch: binary.Arch, SHA256: binary.SHA256}, file, binary.Size)
}

func upload[R Request](ctx context.Context, c *Client, path string, request R, file io.Reader, size int64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(SilenceTimeout, func() { cancel(os.ErrDeadlineExceeded) })
	defer silence.Stop()

	header, err := json.Marshal(request)
	if err != nil {
		return errors.Wrap(err, "encoding the request")
	}
	call, err := http.NewRequestWithContext(ctx, http.MethodPut, "https://agent"+path, http.NoBody)
	if err != nil {
		return c.describe(err)
	}
	call.Header.Set(RequestHeader, string(header))
	if size == 0 {
		call.Header["Idempotency-Key"] = nil
		_, err = c.exchange(call)
		return err
	}

	// net/http waits for a body's Read whatever the context says, so it gets a pipe, which can be closed under it.
	body, feed := io.Pipe()
	defer context.AfterFunc(ctx, func() { _ = feed.CloseWithError(context.Cause(ctx)) })()
	fed := make(chan error, 1)
	go func() { fed <- pump(feed, file, silence) }()
	call.Body, call.ContentLength = body, size
	call.Header.Set("Expect", "100-continue")
	// A file cannot be sent twice, so it must not meet an idle connection that the agent has closed.
	c.transport.CloseIdleConnections()

	_, err = c.exchange(call)
	_ = body.Close()
	select {
	case readErr := <-fed:
		if readErr != nil {
			return errors.WithMessage(readErr, "reading the file for the agent")
		}
	case <-ctx.Done():
	}
	return err
}

// pump returns only the errors of file.
func pump(feed *io.PipeWriter, file io.Reader, silence *time.Timer) error {
	buffer := make([]byte, 256<<10)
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
			silence.Reset(SilenceTimeout)
		}
		if err != nil {
			return feed.Close()
		}
	}
}
