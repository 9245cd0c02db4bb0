package agent

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

// slowAgent takes a whole snapshot, and then needs a while to answer.
func slowAgent(conn net.Conn, busy, heartbeat time.Duration) {
	defer func() { _ = conn.Close() }()
	request, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	if request.URL.Path == StatusPath {
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{\"pin\":%q}", strings.Repeat("a", 64))
		return
	}
	fmt.Fprint(conn, "HTTP/1.1 100 Continue\r\n\r\n")
	_, _ = io.Copy(io.Discard, request.Body)
	for range busy / heartbeat {
		time.Sleep(heartbeat)
		fmt.Fprint(conn, "HTTP/1.1 102 Processing\r\n\r\n")
	}
	fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
}

func TestATransferOutlastsASlowDiskButNotADeadOne(t *testing.T) {
	const size = 120 << 20
	for name, c := range map[string]struct {
		busy, heartbeat time.Duration
		want            OmegaMatcher
	}{
		"slow":    {11 * time.Minute, 15 * time.Second, Succeed()},
		"silent":  {2 * time.Minute, 2 * time.Minute, MatchError(HaveSuffix("timed out"))},
		"endless": {13 * time.Minute, 15 * time.Second, MatchError(HaveSuffix("timed out"))},
		"a flood": {time.Minute, time.Millisecond, HaveOccurred()},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := NewClient(transport.Direct{}, Credentials{}, Target{Address: "host"})
				client.transport.DialTLSContext = func(context.Context, string, string) (net.Conn, error) {
					near, far := net.Pipe()
					go slowAgent(far, c.busy, c.heartbeat)
					return near, nil
				}
				err := client.Restore(t.Context(), RestoreRequest{Token: "new", Size: size}, io.LimitReader(anyBytes{}, size))
				NewWithT(t).Expect(err).To(c.want)
				time.Sleep(c.busy) // The agent ends with the bubble.
			})
		})
	}
}

type anyBytes struct{}

func (anyBytes) Read(p []byte) (int, error) { return len(p), nil }
