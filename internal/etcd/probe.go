package etcd

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	maxMembers = 32
	// maxPeersEver is far more than maxMembers, because a count stays after its member has left.
	maxPeersEver    = 4096
	maxMetricsBytes = 4 << 20
)

// Probe is what the planner needs of a member, and what only status shows.
type Probe struct {
	plan.Probe
	Learner bool
	// CertificateExpiry is when the certificate ends that the member served this connection with.
	CertificateExpiry time.Time
}

// Probe asks for the member's status and then for a linearizable read. A failure is part of the answer.
//
// The read is the member list: it proves quorum like any other, and needs no right to any key.
func (c *Client) Probe(ctx context.Context) Probe {
	var p Probe
	err := c.call(ctx, func(ctx context.Context, conn *connection) error {
		reply, err := conn.Status(ctx, thisMember)
		if err == nil {
			p = fromStatus(reply)
			p.CertificateExpiry = conn.certificateExpiry()
		}
		return err
	})
	if err == nil && !p.Learner && p.Leader != 0 {
		err = c.call(ctx, func(ctx context.Context, conn *connection) error {
			reply, err := conn.MemberList(ctx)
			if err == nil {
				p.addMembers(reply.Members)
			}
			return err
		})
	}
	if err != nil {
		p.Detail = err.Error()
		if p.Answer == plan.Silent && errors.Is(err, errRefused) {
			p.Answer = plan.Refused
		}
	}
	return p
}

// An alarm about the whole cluster has the member ID zero, which the text leaves out.
var alarmText = regexp.MustCompile(`(?:memberID:\s*(\d+)\s+|^)alarm:\s*([A-Z]{1,32})`)

func fromStatus(reply *clientv3.StatusResponse) Probe {
	p := Probe{Learner: reply.IsLearner, Probe: plan.Probe{
		Answer:    plan.Answered,
		ClusterID: plan.ID(reply.Header.GetClusterId()),
		MemberID:  plan.ID(reply.Header.GetMemberId()),
		Leader:    plan.ID(reply.Leader),
		Version:   clip(reply.Version),
		Committed: reply.RaftIndex,
		Applied:   reply.RaftAppliedIndex,
		Revision:  reply.Header.GetRevision(),

		StorageVersion: clip(reply.StorageVersion),
		Size:           reply.DbSize, InUse: reply.DbSizeInUse, Quota: reply.DbSizeQuota,
	}}
	// The alarm call would give the same, but it is a write to the raft log.
	for _, text := range reply.Errors {
		if match := alarmText.FindStringSubmatch(text); match != nil {
			id, _ := strconv.ParseUint(match[1], 10, 64)
			p.Alarms = append(p.Alarms, plan.Alarm{Member: plan.ID(id), Type: match[2]})
		}
	}
	slices.SortFunc(p.Alarms, func(a, b plan.Alarm) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Member, b.Member)) })
	return p
}

// addMembers accepts only a list that a real member could have given.
func (p *Probe) addMembers(listed []*pb.Member) {
	members := make([]plan.Member, 0, len(listed))
	for _, m := range listed {
		member := plan.Member{ID: plan.ID(m.GetID()), Name: clip(m.GetName()), PeerURL: clip(strings.Join(m.GetPeerURLs(), ",")), Learner: m.GetIsLearner()}
		if urls := m.GetClientURLs(); len(urls) > 0 {
			member.ClientURL = clip(urls[0])
		}
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b plan.Member) int { return cmp.Compare(a.ID, b.ID) })
	members = slices.CompactFunc(members, func(a, b plan.Member) bool { return a.ID == b.ID })

	itself := slices.ContainsFunc(members, func(m plan.Member) bool { return m.ID == p.MemberID })
	if !itself || members[0].ID == 0 || len(members) != len(listed) || len(members) > maxMembers {
		p.Detail = "its member list is not plausible"
		return
	}
	p.Answer, p.Members = plan.Serving, members
}

// Traffic is how many bytes a leader has received from each peer. A follower answers every heartbeat, so a count
// that stands still means that the leader does not hear it.
//
// The gauge etcd_network_active_peers cannot be trusted for this. It is one too high on a member that was once sent a
// snapshot, and stays 0 for a working peer after a late send failure.
type Traffic map[plan.ID]float64

// Traffic fails unless the member leads. No RPC tells this; only the metrics do.
func (c *Client) Traffic(ctx context.Context) (Traffic, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+"/metrics", http.NoBody)
	if err != nil {
		return nil, err
	}
	once := &http.Transport{
		// net/http would let the dial and the handshake outlive the call.
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			return c.dialer.DialContext(ctx, network, address)
		},
		TLSHandshakeTimeout:    callTimeout,
		TLSClientConfig:        c.tls,
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 16 << 10,
	}
	response, err := once.RoundTrip(request)
	if err != nil {
		return nil, errtext.Stable(err)
	}
	defer func() { _ = response.Body.Close() }()
	return parseTraffic(io.LimitReader(response.Body, maxMetricsBytes))
}

var receivedBytes = regexp.MustCompile(`^etcd_network_peer_received_bytes_total\{From="([0-9a-f]{1,16})"\} ([0-9.e+]+)$`)

// parseTraffic relies on the metrics being sorted by name, so that a body that was cut short
// before the last peer lacks the leader's line too.
func parseTraffic(metrics io.Reader) (Traffic, error) {
	peers := Traffic{}
	lines := bufio.NewScanner(metrics)
	for lines.Scan() && len(peers) <= maxPeersEver {
		if string(lines.Bytes()) == "etcd_server_is_leader 1" {
			return peers, nil
		}
		var id plan.ID
		if match := receivedBytes.FindSubmatch(lines.Bytes()); match != nil && id.UnmarshalText(match[1]) == nil {
			peers[id], _ = strconv.ParseFloat(string(match[2]), 64)
		}
	}
	return nil, errors.New("its metrics do not show it as the leader")
}
