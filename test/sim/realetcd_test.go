package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// patience is spent only by a test that fails.
const patience = time.Minute

// realEtcd speaks plain gRPC, because etcd's client would retry the very refusals that are compared.
type realEtcd struct {
	t         *testing.T
	minor     int
	subnet    string
	ids       map[string]uint64
	processes map[string]*realProcess
	deadline  time.Duration
	// disturbed is a moment before the last start or freeze.
	disturbed time.Time
}

type realProcess struct {
	*os.Process
	// command is the one that started it.
	command []string
	conn    *grpc.ClientConn
	exited  chan struct{}
}

func binaryOf(minor int) string { return fmt.Sprintf("../../bin/tools/etcd-3.%d/etcd", minor) }

func newRealEtcd(t *testing.T, minor int) *realEtcd {
	if _, err := os.Stat(binaryOf(minor)); err != nil && os.Getenv("CI") != "true" {
		t.Skipf("etcd 3.%d is not built; make test builds it", minor)
	}
	r := &realEtcd{t: t, minor: minor, subnet: claimSubnet(t), ids: map[string]uint64{}, processes: map[string]*realProcess{}, deadline: patience}
	r.launch("a", minor, "new", "a="+r.peerURL("a"))
	r.await("the seed", func() bool { return r.put("a") == nil })
	// etcd lets a learner be a tenth of the log behind, which must be more than the few entries of a join.
	// Past 100 entries, 3.6 and later send joiners a snapshot, and one that holds the joiner's own
	// announcement leaves it waiting for that until the request times out.
	for range 45 {
		r.check(r.put("a"))
	}
	status, err := r.status("a")
	r.check(err)
	r.ids["a"] = status.Header.MemberId
	return r
}

// claimSubnet holds a port on the subnet's first address, so that two runs never share one.
func claimSubnet(t *testing.T) string {
	var err error
	for range 100 {
		subnet := fmt.Sprintf("127.78.%d.", rand.IntN(256))
		var lock net.Listener
		if lock, err = net.Listen("tcp", subnet+"1:12300"); err == nil {
			t.Cleanup(func() { _ = lock.Close() })
			return subnet
		}
	}
	t.Fatal(err)
	return ""
}

func (r *realEtcd) check(err error) {
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *realEtcd) await(what string, reached func() bool) {
	for end := time.Now().Add(patience); !reached(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r *realEtcd) address(name string) string { return fmt.Sprint(r.subnet, name[0]) }

func (r *realEtcd) peerURL(name string) string { return "http://" + r.address(name) + ":12380" }

func (r *realEtcd) launch(name string, minor int, state, peers string) {
	r.disturbed = time.Now()
	client := r.address(name) + ":12379"
	// The long election timeout keeps a loaded machine from changing the leader.
	r.run(name, binaryOf(minor), "--name", name, "--data-dir", r.t.TempDir(), "--unsafe-no-fsync", "--log-level", "error",
		"--listen-client-urls", "http://"+client, "--advertise-client-urls", "http://"+client,
		"--listen-peer-urls", r.peerURL(name), "--initial-advertise-peer-urls", r.peerURL(name),
		"--initial-cluster", peers, "--initial-cluster-state", state, "--election-timeout", "10000")
}

func (r *realEtcd) run(name string, command ...string) {
	client := r.address(name) + ":12379"
	cmd := exec.Command(command[0], command[1:]...)
	var output bytes.Buffer
	cmd.Stderr, cmd.Env = &output, []string{"GOMAXPROCS=1"}
	conn, err := grpc.NewClient("passthrough:///"+client, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{MinConnectTimeout: patience, Backoff: backoff.Config{BaseDelay: 20 * time.Millisecond, MaxDelay: 20 * time.Millisecond}}))
	r.check(err)
	r.check(cmd.Start())
	p := &realProcess{Process: cmd.Process, command: command, conn: conn, exited: make(chan struct{})}
	r.processes[name] = p
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	r.t.Cleanup(func() {
		_ = conn.Close()
		_ = p.Kill()
		<-p.exited
		if r.t.Failed() {
			r.t.Logf("%s said:\n%s", name, &output)
		}
	})
}

func (p *realProcess) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// expect shortens the wait for a call that is to hang.
func (r *realEtcd) expect(outcome error) {
	if r.deadline = patience; errors.Is(outcome, errTimeout) {
		r.deadline = 2 * time.Second
	}
}

// refusals maps etcd's words to the model's errors.
var refusals = []struct {
	words string
	err   error
}{
	{"unhealthy cluster", errUnhealthy}, {"not enough started", errNotEnoughStarted}, {"already exist", errExists},
	{"too many learner", errTooManyLearners}, {"member not found", errNotFound}, {"in sync with leader", errNotInSync},
	{"can only promote a learner", errNotLearner}, {"not leader", errNotLeader}, {"bad leader transferee", errBadTransferee},
	{"space exceeded", errAlarm}, {"not supported for learner", errLearner},
	// The client and the server share the deadline, and either may be the first to tell.
	{"DeadlineExceeded", errTimeout}, {"request timed out", errTimeout}, {"context deadline exceeded", errTimeout},
}

func ask[Request, Reply fmt.Stringer](r *realEtcd, method func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), r.deadline)
	defer cancel()
	reply, err := method(ctx, request)
	for _, refusal := range refusals {
		if err != nil && strings.Contains(err.Error(), refusal.words) {
			return reply, refusal.err
		}
	}
	return reply, err
}

func (r *realEtcd) cluster() pb.ClusterClient { return pb.NewClusterClient(r.processes["a"].conn) }

func (r *realEtcd) maintenance(name string) pb.MaintenanceClient {
	return pb.NewMaintenanceClient(r.processes[name].conn)
}

func (r *realEtcd) status(name string) (*pb.StatusResponse, error) {
	return ask(r, r.maintenance(name).Status, &pb.StatusRequest{})
}

func (r *realEtcd) addLearner(name string) error {
	reply, err := ask(r, r.cluster().MemberAdd, &pb.MemberAddRequest{PeerURLs: []string{r.peerURL(name)}, IsLearner: true})
	if err == nil {
		r.ids[name] = reply.Member.ID
	}
	return r.committed(err)
}

func (r *realEtcd) promote(name string) error {
	_, err := ask(r, r.cluster().MemberPromote, &pb.MemberPromoteRequest{ID: r.ids[name]})
	return r.committed(err)
}

func (r *realEtcd) remove(name string) error {
	_, err := ask(r, r.cluster().MemberRemove, &pb.MemberRemoveRequest{ID: r.ids[name]})
	return r.committed(err)
}

// committed waits until the seed has applied all that it has committed, because raft drops a change
// that follows another too closely, and the caller then hangs.
func (r *realEtcd) committed(outcome error) error {
	r.await("the seed to apply its log", func() bool {
		status, err := r.status("a")
		return err == nil && status.RaftAppliedIndex >= status.RaftIndex
	})
	return outcome
}

func (r *realEtcd) moveLeader(via, heir string) error {
	_, err := ask(r, r.maintenance(via).MoveLeader, &pb.MoveLeaderRequest{TargetID: r.ids[heir]})
	if err == nil {
		r.await(heir+" to catch up", func() bool { return r.put(heir) == nil && r.put(via) == nil })
	}
	return err
}

func (r *realEtcd) put(via string) error {
	_, err := ask(r, pb.NewKVClient(r.processes[via].conn).Put, &pb.PutRequest{Key: []byte("key")})
	return err
}

func (r *realEtcd) alarm(action pb.AlarmRequest_AlarmAction, name string) error {
	_, err := ask(r, r.maintenance("a").Alarm, &pb.AlarmRequest{Action: action, MemberID: r.ids[name], Alarm: pb.AlarmType_NOSPACE})
	return err
}

func (r *realEtcd) raiseAlarm(name string) error { return r.alarm(pb.AlarmRequest_ACTIVATE, name) }

func (r *realEtcd) disarm(name string) error { return r.alarm(pb.AlarmRequest_DEACTIVATE, name) }

func (r *realEtcd) members() []plan.Member {
	reply, err := ask(r, r.cluster().MemberList, &pb.MemberListRequest{})
	r.check(err)
	var members []plan.Member
	for _, m := range reply.Members {
		members = append(members, plan.Member{ID: plan.ID(m.ID), Name: m.Name, PeerURL: m.PeerURLs[0], Learner: m.IsLearner})
	}
	return members
}

func (r *realEtcd) membership() string { return describe(r.members()) }

func (r *realEtcd) start(name string, how launch) error {
	var peers []string
	for _, m := range r.members() {
		if m.Name == "" {
			m.Name = name
		}
		peers = append(peers, m.Name+"="+m.PeerURL)
	}
	minor := r.minor
	switch how {
	case withStalePeers:
		peers = append(peers, "f="+r.peerURL("f"))
	case withOlderMinor:
		minor--
	}
	r.launch(name, minor, "existing", strings.Join(peers, ","))
	r.await(name+" to exit or catch up", func() bool {
		status, err := r.status(name)
		leader, leaderErr := r.status("a")
		return r.processes[name].hasExited() || (err == nil && leaderErr == nil &&
			status.RaftAppliedIndex >= leader.RaftIndex && strings.Contains(r.membership(), "learner:"+name))
	})
	if r.processes[name].hasExited() {
		return errExited
	}
	return nil
}

func (r *realEtcd) exit(name string) error {
	r.await(name+" to exit", r.processes[name].hasExited)
	return errExited
}

func (r *realEtcd) kill(name string) error {
	err := r.processes[name].Kill()
	<-r.processes[name].exited
	return err
}

func (r *realEtcd) freeze(name string) error {
	r.disturbed = time.Now()
	return r.processes[name].Signal(syscall.SIGSTOP)
}

func (r *realEtcd) thaw(name string) error {
	r.check(r.processes[name].Signal(syscall.SIGCONT))
	r.await(name+" to take writes", func() bool { return r.put(name) == nil && r.put("a") == nil })
	return nil
}

func (r *realEtcd) removeUnheard(voter, learner string) error {
	r.check(r.freeze(voter))
	// The signal is only on its way, and the voter could still take the entry.
	r.await(voter+" to fall silent", func() bool {
		_, err := r.status(voter)
		return errors.Is(err, errTimeout)
	})
	return r.remove(learner)
}

func (r *realEtcd) shutOut(name string) error {
	p := r.processes[name]
	r.check(p.Signal(syscall.SIGTERM))
	<-p.exited
	command := slices.Clone(p.command)
	command[slices.Index(command, "--listen-peer-urls")+1] = "http://" + r.address(name) + ":12381"
	r.run(name, command...)
	r.await(name+" to take writes", func() bool { return r.put(name) == nil })
	return nil
}

// age is the one real sleep: the passing of time is what is tested, and a longer one changes nothing.
func (r *realEtcd) age() error {
	time.Sleep(ageing + 2*time.Second)
	return nil
}
