package host

//revive:disable:error-strings These errors are sentences that go into a status as they are.

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

const (
	// maxPeers is far above the seven members, and their seven replacements, that a cluster can have.
	maxPeers     = 32
	reachTimeout = 3 * time.Second
)

func reach(ctx context.Context, request agent.ReachRequest) error {
	if len(request.Hosts) > maxPeers || slices.Contains(request.Hosts, "") {
		return errors.Errorf("the request must name at most %d hosts, and no empty one", maxPeers)
	}
	failures := make([]string, len(request.Hosts))
	var dials sync.WaitGroup
	for i, peer := range request.Hosts {
		dials.Go(func() {
			address := net.JoinHostPort(peer, strconv.Itoa(agent.PeerPort))
			conn, err := (&net.Dialer{Timeout: reachTimeout}).DialContext(ctx, "tcp", address)
			if err != nil {
				failures[i] = fmt.Sprintf("%s (%v)", address, errtext.Stable(err))
				return
			}
			_ = conn.Close()
		})
	}
	dials.Wait()

	failures = slices.DeleteFunc(failures, func(failure string) bool { return failure == "" })
	if len(failures) == 0 {
		return nil
	}
	slices.Sort(failures)
	return errors.Errorf("The host cannot reach %s. Open port %d between the etcd hosts.", strings.Join(failures, ", "), agent.PeerPort)
}
