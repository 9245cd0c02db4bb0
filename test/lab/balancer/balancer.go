// Package balancer is a TCP load balancer, which passes TLS through.
package balancer

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/pkg/errors"
)

const dialTimeout = 5 * time.Second

// Backends lists the addresses, each with its port, that a new connection may go to.
type Backends func(context.Context) []string

// Serve listens until ctx ends, and does not wait for that. New connections go to the backends in turn. One that is
// open stays with its backend, even after that has left the list.
func Serve(ctx context.Context, address string, backends Backends) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return errors.WithStack(err)
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(ctx, client, backends, turn)
		}
	}()
	return nil
}

func forward(ctx context.Context, client net.Conn, backends Backends, turn int) {
	defer func() { _ = client.Close() }()
	addresses := backends(ctx)
	dialer := net.Dialer{Timeout: dialTimeout}
	for i := range addresses {
		if backend, err := dialer.DialContext(ctx, "tcp", addresses[(turn+i)%len(addresses)]); err == nil {
			splice(ctx, client, backend)
			return
		}
	}
}

// splice ends both connections when either side ends its own.
func splice(ctx context.Context, a, b net.Conn) {
	hangUp := func() { _, _ = a.Close(), b.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	var copying sync.WaitGroup
	for to, from := range map[net.Conn]net.Conn{a: b, b: a} {
		copying.Go(func() {
			defer hangUp()
			_, _ = io.Copy(to, from) // The other side learns of an error by the hang-up.
		})
	}
	copying.Wait()
}
