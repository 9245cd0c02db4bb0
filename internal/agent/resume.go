package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"time"

	"github.com/pkg/errors"
)

// skipSilence is long, because no agent waits meanwhile and a source may get over a stall by itself. One that stalls
// at the same place in every try would otherwise never be read to its end.
const skipSilence = 10 * time.Minute

// skipReceived reads as much of snapshot as the agent has of it already.
func (c *Client) skipReceived(ctx context.Context, request RestoreRequest, snapshot io.Reader) (ResumePoint, error) {
	status, err := c.Status(ctx)
	if had := status.Transfer; err != nil || had.Token != request.Token || had.Size != request.Size || had.Received == 0 {
		return ResumePoint{}, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(skipSilence, func() { cancel(os.ErrDeadlineExceeded) })
	defer silence.Stop()

	// The pipe is closed under a Read that does not return.
	skipped, feed := io.Pipe()
	defer func() { _ = skipped.Close() }()
	defer context.AfterFunc(ctx, func() { _ = feed.CloseWithError(context.Cause(ctx)) })()
	go func() {
		_ = pump(feed, io.LimitReader(snapshot, status.Transfer.Received), func() { silence.Reset(skipSilence) })
	}()

	hash := sha256.New()
	n, err := io.CopyBuffer(hash, skipped, make([]byte, chunkBytes))
	if err == nil && n < status.Transfer.Received {
		err = io.ErrUnexpectedEOF
	}
	return ResumePoint{Offset: n, SHA256: hex.EncodeToString(hash.Sum(nil))}, errors.WithMessage(err, "reading the file for the agent")
}
