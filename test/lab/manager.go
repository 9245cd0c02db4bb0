package lab

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/plane"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

const (
	// ManagerNamespace holds the manager's service account, and is where it may keep leases.
	ManagerNamespace = "etcd-system"
	managerName      = "manager"
	managerUser      = "system:serviceaccount:" + ManagerNamespace + ":" + managerName
)

// Manager is bin/manager, running as a child process.
type Manager struct {
	*proc.Process
	// MetricsURL serves Prometheus' text format without authentication.
	MetricsURL string
}

// StartManager runs a manager with the rights of config/rbac/role.yaml, and waits until it is ready.
// The flags, such as --leader-elect or --namespace, are added to the lab's own and override them.
func (l *Lab) StartManager(ctx context.Context, flags ...string) (*Manager, error) {
	return l.StartManagerOf(ctx, l.Checkout, flags...)
}

// StartManagerOf is StartManager for the manager and the agents that were built in another checkout.
func (l *Lab) StartManagerOf(ctx context.Context, checkout string, flags ...string) (*Manager, error) {
	identity, err := l.managerIdentity()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(l.SnapshotDir(), 0o700); err != nil {
		return nil, err
	}
	health, diagnostics := l.FreeAddress(), l.FreeAddress()
	cmd := exec.Command(filepath.Join(checkout, "bin", "manager"), slices.Concat(
		[]string{"--health-addr=" + health, "--diagnostics-address=" + diagnostics, "--insecure-diagnostics", "-v=2"},
		[]string{"--leader-elect-namespace=" + ManagerNamespace, "--snapshot-dir=" + l.SnapshotDir()}, flags)...)
	cmd.Env = []string{"KUBECONFIG=" + identity.Kubeconfig, "AWS_EC2_METADATA_DISABLED=true"}
	host.RunAsManager(cmd)
	process, err := l.Run(fmt.Sprint("manager-", l.managers.Add(1)), cmd)
	if err != nil {
		return nil, err
	}
	// The two ports open in either order.
	if err = plane.AwaitReady(ctx, process, health); err == nil {
		err = process.Await(ctx, func() error { return listens(diagnostics) })
	}
	if err != nil {
		process.Kill()
		return nil, err
	}
	return &Manager{Process: process, MetricsURL: "http://" + diagnostics + "/metrics"}, nil
}

func listens(address string) error {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return err
	}
	return conn.Close()
}

// ManagerConfig signs in as the manager, for a test that runs the reconcilers itself. Writes lists what it writes.
func (l *Lab) ManagerConfig() (*rest.Config, error) {
	identity, err := l.managerIdentity()
	if err != nil {
		return nil, err
	}
	return rest.CopyConfig(identity.Config), nil
}

// makeManagerIdentity has a deadline of its own, because its result serves every caller.
func (l *Lab) makeManagerIdentity() (plane.Identity, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	roles, err := plane.ReadManifests(Scheme, filepath.Join(l.Checkout, "config", "rbac", "role.yaml"))
	if err != nil {
		return plane.Identity{}, err
	}
	if err := l.Create(ctx, roles...); err != nil {
		return plane.Identity{}, err
	}
	identity, err := l.ServiceAccount(ctx, ManagerNamespace, managerName, roles[0].GetName())
	if err != nil {
		return plane.Identity{}, err
	}
	election := metav1.ObjectMeta{Namespace: ManagerNamespace, Name: "leader-election"}
	return identity, l.Create(ctx,
		&rbacv1.Role{ObjectMeta: election, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"get", "create", "update"}},
			{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create", "patch"}},
		}},
		&rbacv1.RoleBinding{
			ObjectMeta: election,
			RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: election.Name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: ManagerNamespace, Name: managerName}},
		})
}
