package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/gomega"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"k8s.io/apimachinery/pkg/util/wait"
)

var (
	// localRead needs only the member that is asked, so no election fails it.
	localRead  = &etcdserverpb.RangeRequest{Key: []byte("any"), Serializable: true}
	quorumRead = &etcdserverpb.RangeRequest{Key: []byte("any")}
)

// visit makes one request on a connection of its own. Unlike etcd's client, it does not try a handshake again.
func (c cluster) visit(url string, config *tls.Config, request *etcdserverpb.RangeRequest) error {
	connection, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(url, "https://"), grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(config)))
	if err != nil {
		return err
	}
	defer func() { _ = connection.Close() }()
	ctx, cancel := context.WithTimeout(c.ctx, 2*restingPoll)
	defer cancel()
	_, err = etcdserverpb.NewKVClient(connection).Range(ctx, request)
	return err
}

// credentials are those in the API servers' Secrets now.
func (c cluster) credentials() *tls.Config {
	c.t.Helper()
	config, err := c.TLSConfig(c.ctx)
	c.must(err)
	return config
}

func (c cluster) clientURLs() []string {
	c.t.Helper()
	return strings.Split(c.status().Endpoints, ",")
}

// startVisitors keeps visiting each member with the newest credentials. The function that it returns checks that
// no visit has failed.
func (c cluster) startVisitors() (expectNoneFailed func()) {
	c.t.Helper()
	ctx, cancel := context.WithCancel(c.ctx)
	var (
		running  sync.WaitGroup
		rounds   atomic.Int64
		failures []string
		torn     int
	)
	stop := func() { cancel(); running.Wait() }
	c.t.Cleanup(stop)
	urls := c.clientURLs()
	round := func(context.Context) {
		config, err := c.TLSConfig(c.ctx)
		if err != nil {
			failures = append(failures, err.Error())
			return
		}
		for _, url := range urls {
			err := c.visit(url, config, localRead)
			// etcd opens the certificate and then the key. A swap between the two costs any client a second handshake.
			if err != nil && strings.Contains(err.Error(), "tls: internal error") {
				torn++
				err = c.visit(url, config, localRead)
			}
			if err != nil {
				failures = append(failures, fmt.Sprint(time.Now().Format(time.TimeOnly), " ", url, ": ", err))
			}
		}
		rounds.Add(1)
	}
	running.Go(func() { wait.UntilWithContext(ctx, round, 300*time.Millisecond) })
	return func() {
		c.t.Helper()
		c.Eventually(rounds.Load).Should(BeNumerically(">=", rounds.Load()+2))
		stop()
		c.Expect(failures).To(BeEmpty())
		c.Expect(torn).To(BeNumerically("<=", 1), "handshakes that met a swap")
		c.t.Logf("%d requests on new connections, of which none failed and %d took a second handshake", int(rounds.Load())*len(urls), torn)
	}
}
