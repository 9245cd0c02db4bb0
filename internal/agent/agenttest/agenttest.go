// Package agenttest makes hosts for the agent's tests: directories with the real boot files, on loopback addresses.
package agenttest

import (
	"archive/tar"
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/pki"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/transport"
)

// Minors are the versions of etcd that the repository builds.
var Minors = []string{"3.5", "3.6", "3.7"}

// Must returns value, and panics if making it failed.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Check panics if a test's set-up failed.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Day is the life of a test's certificates.
func Day() pki.Validity {
	return pki.Validity{From: time.Now(), For: 24 * time.Hour}
}

// NewAgentCA returns a CA that no host trusts yet.
func NewAgentCA() *pki.CA {
	return Must(pki.ParseCA(Must(pki.NewAgentCA("agents", time.Now())), time.Now()))
}

// EtcdCA signs every member of every test.
var EtcdCA = sync.OnceValue(func() *pki.CA {
	return Must(pki.ParseCA(Must(pki.NewEtcdCA("etcd", time.Now())), time.Now()))
})

// Etcd returns the directory and the version of a real etcd.
func Etcd(t testing.TB, minor string) (dir, version string) {
	t.Helper()
	_, file, _, _ := runtime.Caller(0)
	dir = filepath.Join(filepath.Dir(file), "../../../bin/tools/etcd-"+minor)
	output, err := exec.Command(filepath.Join(dir, "etcd"), "--version").Output()
	if err != nil {
		t.Fatalf("etcd %s does not run; make test builds it: %v", minor, err)
	}
	Must(fmt.Sscanf(string(output), "etcd Version: %s", &version))
	return dir, version
}

// Entry is a file of an archive. The zero Typeflag is a regular file.
type Entry struct {
	tar.Header
	Content []byte
}

// File returns a regular entry.
func File(name string, content []byte) Entry {
	return Entry{Header: tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}, Content: content}
}

// Archive returns a .tar.gz. An entry may claim more than it holds, if it is the last.
func Archive(entries ...Entry) []byte {
	var archive bytes.Buffer
	deflated := Must(gzip.NewWriterLevel(&archive, gzip.BestSpeed))
	files := tar.NewWriter(deflated)
	for _, entry := range entries {
		Check(files.WriteHeader(&entry.Header))
		Must(files.Write(entry.Content))
	}
	_ = files.Close()
	Check(deflated.Close())
	return archive.Bytes()
}

// Host is a machine on which cloud-init has run.
type Host struct {
	Name, Root, Address string
	CA                  *pki.CA
	OneTime             pki.KeyPair
}

// NewHost makes a host that accepts the binaries. Its root needs quoting wherever it is used.
func NewHost(t testing.TB, binaries ...agent.Binary) *Host {
	t.Helper()
	h := &Host{Root: filepath.Join(t.TempDir(), "a host's $root"), Address: Address(), CA: NewAgentCA()}
	h.Name = fmt.Sprintf("host-%x", []byte(net.ParseIP(h.Address).To4()))
	h.OneTime = Must(h.CA.IssueAgentIdentity(h.Name, Day()))
	identity := agent.Identity{CA: h.CA.Certificate(), Certificate: h.OneTime.Certificate, Key: h.OneTime.Key}
	for _, file := range agent.BootService(identity, binaries).AllFiles() {
		h.Write(file.Path, file.Content.String())
		Check(os.Chmod(h.Path(file.Path), os.FileMode(Must(strconv.ParseUint(file.Permissions, 8, 32)))))
	}
	return h
}

var usedAddresses sync.Map

// Address returns a loopback address that this process has not used before.
func Address() string {
	for {
		address := fmt.Sprintf("127.77.%d.%d", rand.N(256), 1+rand.N(254))
		if _, used := usedAddresses.LoadOrStore(address, struct{}{}); !used {
			return address
		}
	}
}

// Path returns where a path of the host is.
func (h *Host) Path(hostPath string) string {
	return filepath.Join(h.Root, hostPath)
}

// Write puts a file on the host.
func (h *Host) Write(hostPath, content string) {
	Check(os.MkdirAll(filepath.Dir(h.Path(hostPath)), 0o755))
	Check(os.WriteFile(h.Path(hostPath), []byte(content), 0o600))
}

// Endpoint returns the host's address with a port.
func (h *Host) Endpoint(port int) string {
	return net.JoinHostPort(h.Address, strconv.Itoa(port))
}

// Credentials are the controller's.
func (h *Host) Credentials() agent.Credentials {
	return agent.Credentials{Roots: h.CA.Pool(), Certificate: Must(Must(h.CA.IssueControllerClient(Day())).TLS())}
}

// Client returns the controller's client. The pin may be empty.
func (h *Host) Client(t testing.TB, pin string) *agent.Client {
	client := agent.NewClient(transport.Direct{}, h.Credentials(), agent.Target{Address: h.Address, Name: h.Name, Pin: pin})
	t.Cleanup(client.Close)
	return client
}

// Peer returns the host's entry in a membership.
func (h *Host) Peer() agent.Peer {
	return agent.Peer{Name: h.Name, URL: "https://" + h.Endpoint(agent.PeerPort)}
}

// StartRequest signs the keys. Without other peers the host is a seed.
func (h *Host) StartRequest(keys agent.PublicKeys, others ...agent.Peer) agent.StartRequest {
	signed := Must(EtcdCA().SignMember(h.Name, []string{h.Address}, pki.MemberKeys(keys), Day()))
	mode := agent.StartJoin
	if len(others) == 0 {
		mode = agent.StartSeed
	}
	return agent.StartRequest{
		Mode: mode, Name: h.Name, ClusterToken: "a 'token'", PeerURL: h.Peer().URL, ClientURL: "https://" + h.Endpoint(agent.ClientPort),
		Peers: append([]agent.Peer{h.Peer()}, others...), PeerCommonNames: []string{pki.PeerCommonName, "another name"},
		Certificates: agent.Certificates{
			CA: string(EtcdCA().Certificate()), Server: string(signed.Server), Peer: string(signed.Peer),
			PeerClient: string(signed.PeerClient), Client: string(signed.Client),
		},
	}
}

// Etcdctl runs the host's etcdctl in /opt/bin as an operator would.
func (h *Host) Etcdctl(args ...string) (string, error) {
	script := `. "$0/etc/etcd/etcdctl.env" && exec "$0/opt/bin/etcdctl" --dial-timeout=500ms --command-timeout=3s "$@"`
	output, err := exec.Command("/bin/sh", append([]string{"-c", script, h.Root}, args...)...).CombinedOutput()
	return string(output), err
}

// Receive runs the receiver for each connection, as systemd does, until one has succeeded. It then frees the port
// and closes the channel.
func (h *Host) Receive(t testing.TB) <-chan struct{} {
	listener := Must(net.Listen("tcp", h.Endpoint(agent.Port)))
	delivered := make(chan struct{})
	finish := sync.OnceFunc(func() {
		_ = listener.Close()
		close(delivered)
	})
	var receivers sync.WaitGroup
	receivers.Go(func() {
		for {
			conn, err := listener.(*net.TCPListener).AcceptTCP()
			if err != nil {
				return
			}
			socket := Must(conn.File())
			_ = conn.Close()
			receivers.Go(func() {
				defer func() { _ = socket.Close() }()
				cmd := exec.Command("/bin/sh", h.Path(agent.ReceiverPath), h.Root)
				cmd.Stdin, cmd.Stdout = socket, socket
				if cmd.Run() == nil {
					finish()
				}
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		receivers.Wait()
	})
	return delivered
}
