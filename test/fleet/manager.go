package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/measure"
)

// manager serves its diagnostics as it does when installed: with TLS, to a token, and with profiles.
type manager struct {
	*lab.Manager
	token string
}

func allowDiagnostics(ctx context.Context, l *lab.Lab) error {
	return l.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "diagnostics"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:auth-delegator"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:serviceaccounts:" + lab.ManagerNamespace}},
	})
}

func startManager(ctx context.Context, l *lab.Lab, checkout, namespace string) (manager, error) {
	m, err := l.StartManagerOf(ctx, checkout, "--leader-elect", "--namespace="+namespace, "--insecure-diagnostics=false", "-v=0")
	return manager{Manager: m, token: l.Admin.Config.BearerToken}, err
}

// The manager makes up its own certificate.
var diagnostics = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func (m manager) get(ctx context.Context, path string) ([]byte, error) {
	url := strings.NewReplacer("http:", "https:", "/metrics", path).Replace(m.MetricsURL)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	request.Header.Set("Authorization", "Bearer "+m.token)
	response, err := diagnostics.Do(request)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, errors.Errorf("GET %s: %s", url, response.Status)
	}
	body, err := io.ReadAll(response.Body)
	return body, errors.WithStack(err)
}

var passCount = regexp.MustCompile(`(?m)^controller_runtime_reconcile_time_seconds_count\{controller="etcdadmcluster"\} (\S+)$`)

// passes scrapes the manager, and returns how often it has reconciled a cluster.
func (m manager) passes(ctx context.Context) (float64, error) {
	metrics, err := m.get(ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	match := passCount.FindSubmatch(metrics)
	if match == nil {
		return 0, errors.New("the manager's metrics count no passes")
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

// awaitPasses waits for that many more.
func (m manager) awaitPasses(ctx context.Context, more int) error {
	first, err := m.passes(ctx)
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, time.Second, false, func(ctx context.Context) (bool, error) {
		now, err := m.passes(ctx)
		return now >= first+float64(more), err
	})
}

// awaitIdle waits until the manager uses next to no CPU for a second, as it does once its cache is filled.
func (m manager) awaitIdle(ctx context.Context) error {
	last := -time.Second
	return wait.PollUntilContextCancel(ctx, time.Second, false, func(context.Context) (bool, error) {
		usage, err := m.Usage()
		used := usage.CPU - last
		last = usage.CPU
		return used < 20*time.Millisecond, err
	})
}

// saveProfiles takes as long as one poll.
func (m manager) saveProfiles(ctx context.Context, dir, name string) error {
	for kind, path := range map[string]string{"cpu": fmt.Sprint("profile?seconds=", measure.RestingPoll.Seconds()), "heap": "heap", "goroutine": "goroutine"} {
		profile, err := m.get(ctx, "/debug/pprof/"+path)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name+"."+kind+".pprof"), profile, 0o644); err != nil {
			return errors.WithStack(err)
		}
	}
	return nil
}

func (m manager) peakBytes() (int64, error) { return proc.PeakBytes(m.PID()) }
