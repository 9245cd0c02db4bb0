package agent

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
)

const (
	// HeartbeatParameter is the query parameter of WatchPath that gives the seconds between two lines, from 1 to 60.
	HeartbeatParameter = "heartbeat"
	// MaxWatch is the longest that an agent keeps up a watch.
	MaxWatch = 12 * time.Hour
	// maxCountLine has room for a uint64.
	maxCountLine = 32
)

// Watch holds a connection of its own open, and hands report each Status.Changes that the agent sends: at once, after each
// change, and at each heartbeat. It returns when ctx ends, or the agent falls silent or hangs up.
//
// A manager keeps tens of thousands of these, so it does without a transport, whose goroutines would triple their size.
func (c *Client) Watch(ctx context.Context, heartbeat time.Duration, report func(changes uint64)) error {
	// A watch carries no secret, so it does without the post-quantum exchange, which costs time and a larger buffer.
	config := c.tls.Clone()
	config.CurvePreferences = []tls.CurveID{tls.X25519, tls.CurveP256}
	conn, err := c.dialWith(ctx, config)
	if err != nil {
		return c.describe(err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	_ = conn.SetDeadline(time.Now().Add(dialTimeout))
	// With HTTP/1.0 the body is not chunked, and ends with the connection.
	if _, err := fmt.Fprintf(conn, "GET %s?%s=%.0f HTTP/1.0\r\n\r\n", WatchPath, HeartbeatParameter, heartbeat.Seconds()); err != nil {
		return c.describe(err)
	}
	limited := &io.LimitedReader{R: conn, N: MaxHeaderBytes}
	lines := bufio.NewReaderSize(limited, maxCountLine)
	response, err := http.ReadResponse(lines, nil) //nolint:bodyclose // the connection is the body
	if err != nil {
		return c.describe(err)
	}
	if response.StatusCode != http.StatusOK {
		return errors.Errorf("the agent answered with HTTP status %d", response.StatusCode)
	}
	for {
		limited.N = maxCountLine
		line, err := lines.ReadSlice('\n')
		if err != nil {
			return c.describe(err)
		}
		changes, err := strconv.ParseUint(strings.TrimSpace(string(line)), 10, 64)
		if err != nil {
			return c.describe(errors.New("the reply is not a count"))
		}
		report(changes)
		_ = conn.SetReadDeadline(time.Now().Add(heartbeat + max(heartbeat/2, time.Second)))
	}
}
