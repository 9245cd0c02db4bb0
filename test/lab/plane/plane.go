// Package plane runs a management plane as child processes: etcd, kube-apiserver, kube-controller-manager and
// stock Cluster API.
package plane

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/runtime"
	kerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/loopback"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/sandbox"
)

// Options say where a plane finds its programs and what it serves.
type Options struct {
	// Tools is the folder bin/tools.
	Tools string
	// Dir receives the logs and the kubeconfig files.
	Dir string
	// Scheme has the kinds of Client, which include Kubernetes' own and CustomResourceDefinition.
	Scheme *runtime.Scheme
	// CRDs are folders of CustomResourceDefinitions to install beside Cluster API's.
	CRDs []string
	// AuditedUser is the user whose writes Writes lists.
	AuditedUser string
	// Storage, if set, holds the API server's flags for an etcd that it is to use instead of one of its own.
	Storage []string
}

// Plane is a running management plane.
type Plane struct {
	// Admin may do anything.
	Admin Identity
	// Client acts as Admin, without a cache.
	Client client.WithWatch
	// StorageURL is the etcd behind the API server, unless Options.Storage names one.
	StorageURL string

	opts    Options
	scratch string
	block   *loopback.Range
	// certificate is the one that all of the plane's servers present, followed by its CA.
	certificate []byte

	lock      sync.Mutex
	lastPort  uint16
	processes []*proc.Process
}

// Identity is a way to reach the API server as one user.
type Identity struct {
	Config *rest.Config
	// Kubeconfig is the path of a file with the same content.
	Kubeconfig string
}

// Start returns once Cluster API accepts objects.
func Start(ctx context.Context, opts Options) (*Plane, error) {
	block, err := loopback.Claim()
	if err != nil {
		return nil, err
	}
	p := &Plane{opts: opts, block: block, lastPort: 12400}
	if err := p.start(ctx); err != nil {
		return nil, kerrors.NewAggregate([]error{err, p.Close()})
	}
	return p, nil
}

func (p *Plane) start(ctx context.Context) (err error) {
	if p.scratch, err = sandbox.TempDir("etcd-lab-plane-"); err != nil {
		return err
	}
	storage := p.opts.Storage
	if storage == nil {
		if p.StorageURL, err = p.startEtcd(); err != nil {
			return err
		}
		storage = []string{"--etcd-servers=" + p.StorageURL}
	}
	// The definitions are large, so they are parsed while the API server starts.
	definitions := sync.OnceValues(p.readDefinitions)
	go func() { _, _ = definitions() }()
	if err := p.startAPIServer(ctx, storage); err != nil {
		return err
	}
	d, err := definitions()
	if err != nil {
		return err
	}
	// Cluster API's webhook server listens on every address, so its port must differ between labs.
	webhook := p.block.AddrPort(12000 + uint16(p.block.Number))
	if err := p.install(ctx, d, webhook); err != nil {
		return err
	}
	// The garbage collector looks for new kinds only every 30 s, so it starts after they are all there.
	if _, err := p.Run("kube-controller-manager", exec.Command(p.kubernetes("kube-controller-manager"),
		"--kubeconfig="+p.Admin.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--kube-api-qps=500", "--kube-api-burst=1000",
		"--controllers=garbage-collector-controller,namespace-controller,clusterrole-aggregation-controller",
	)); err != nil {
		return err
	}
	return p.startClusterAPI(ctx, webhook)
}

// Close kills every process that the plane has run.
func (p *Plane) Close() error {
	p.lock.Lock()
	defer p.lock.Unlock()
	for _, process := range slices.Backward(p.processes) {
		process.Kill()
	}
	return kerrors.NewAggregate([]error{os.RemoveAll(p.scratch), p.block.Release()})
}

// Run starts a process that ends with the plane at the latest, and logs it to NAME.log.
func (p *Plane) Run(name string, cmd *exec.Cmd) (*proc.Process, error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	process, err := proc.Start(cmd, filepath.Join(p.opts.Dir, name+".log"))
	if err != nil {
		return nil, errors.Wrapf(err, "starting %s", name)
	}
	p.processes = append(p.processes, process)
	return process, nil
}

// FreeAddress returns an address and port that nothing in any lab uses.
func (p *Plane) FreeAddress() string {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.lastPort++
	return p.block.AddrPort(p.lastPort)
}

// kubernetes finds a program in KUBEBUILDER_ASSETS, or else among the tools.
func (p *Plane) kubernetes(program string) string {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		if path, err := exec.LookPath(filepath.Join(assets, program)); err == nil {
			return path
		}
	}
	return filepath.Join(p.opts.Tools, program)
}

func (p *Plane) startEtcd() (url string, err error) {
	url, peer := "http://"+p.FreeAddress(), "http://"+p.FreeAddress()
	_, err = p.Run("etcd", exec.Command(filepath.Join(p.opts.Tools, "etcd-3.6", "etcd"),
		"--data-dir="+filepath.Join(p.scratch, "etcd"), "--unsafe-no-fsync", "--log-level=warn",
		"--listen-client-urls="+url, "--advertise-client-urls="+url,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
		"--heartbeat-interval=50", "--election-timeout=250"))
	return url, err
}

const apiServerPort = 12400

func (p *Plane) startAPIServer(ctx context.Context, storage []string) error {
	address := p.block.Addr().String()
	certificate, key, err := cert.GenerateSelfSignedCertKey(address, nil, nil)
	if err != nil {
		return errors.WithStack(err)
	}
	p.certificate = certificate
	token := rand.Text()
	for name, data := range map[string][]byte{
		"tls.crt":    certificate,
		"tls.key":    key,
		"tokens.csv": []byte(token + ",admin,admin,system:masters\n"),
		"audit.yaml": fmt.Appendf(nil, auditPolicy, p.opts.AuditedUser),
	} {
		if err := os.WriteFile(filepath.Join(p.scratch, name), data, 0o600); err != nil {
			return errors.WithStack(err)
		}
	}
	cmd := exec.Command(p.kubernetes("kube-apiserver"),
		"--bind-address="+address, "--advertise-address="+address, fmt.Sprint("--secure-port=", apiServerPort),
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=192.0.2.0/24",
		"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--token-auth-file=tokens.csv",
		"--service-account-issuer=https://lab.invalid",
		"--service-account-key-file=tls.key", "--service-account-signing-key-file=tls.key",
		"--authorization-mode=RBAC", "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--enable-priority-and-fairness=false",
		"--audit-policy-file=audit.yaml", "--audit-log-path="+p.auditLog())
	cmd.Args, cmd.Dir = append(cmd.Args, storage...), p.scratch
	// Start-up allocates heavily, and memory is cheaper here than time.
	cmd.Env = []string{"GOGC=300"}
	server, err := p.Run("kube-apiserver", cmd)
	if err != nil {
		return err
	}
	if p.Admin, err = p.identity("admin", token); err != nil {
		return err
	}
	httpClient, err := rest.HTTPClientFor(p.Admin.Config)
	if err != nil {
		return errors.WithStack(err)
	}
	if err := server.Await(ctx, func() error { return get(ctx, httpClient, p.Admin.Config.Host+"/readyz") }); err != nil {
		return err
	}
	p.Client, err = client.NewWithWatch(p.Admin.Config, client.Options{Scheme: p.opts.Scheme})
	return errors.WithStack(err)
}

func (p *Plane) identity(name, token string) (Identity, error) {
	server := "https://" + p.block.AddrPort(apiServerPort)
	id := Identity{
		Kubeconfig: filepath.Join(p.opts.Dir, name+".kubeconfig"),
		Config: &rest.Config{
			Host: server, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: p.certificate}, QPS: -1,
		},
	}
	return id, errors.WithStack(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: server, CertificateAuthorityData: p.certificate}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: name}},
		CurrentContext: "lab",
	}, id.Kubeconfig))
}

// AwaitReady waits until a process answers /readyz on its health address.
func AwaitReady(ctx context.Context, process *proc.Process, healthAddress string) error {
	return process.Await(ctx, func() error { return get(ctx, http.DefaultClient, "http://"+healthAddress+"/readyz") })
}

func get(ctx context.Context, c *http.Client, url string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return errors.WithStack(err)
	}
	response, err := c.Do(request)
	if err != nil {
		return errors.WithStack(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return errors.Errorf("GET %s: %s", url, response.Status)
	}
	return nil
}
