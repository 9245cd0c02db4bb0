package main

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

// managers are two managers that compete for one lease.
type managers struct {
	lab *lab.Lab
	// validity is how long the certificates last that they issue.
	validity time.Duration
	running  []*lab.Manager
	logs     []string
}

func (m *managers) replenish(ctx context.Context) error {
	for len(m.running) < 2 {
		manager, err := m.lab.StartManager(ctx, "--leader-elect", "--max-certificate-validity="+m.validity.String())
		if err != nil {
			return err
		}
		m.running, m.logs = append(m.running, manager), append(m.logs, manager.Log())
	}
	return nil
}

// killLeader returns errUnfit while the lease waits to be taken over.
func (m *managers) killLeader(ctx context.Context) (*lab.Manager, error) {
	var leaders []*lab.Manager
	for _, manager := range m.running {
		metrics, err := scrape(ctx, manager.MetricsURL)
		if err != nil {
			return nil, err
		}
		if leading.Match(metrics) {
			leaders = append(leaders, manager)
		}
	}
	switch {
	case len(leaders) == 0:
		return nil, errUnfit
	case len(leaders) > 1:
		return nil, errors.New("both managers say that they lead")
	}
	leaders[0].Kill()
	m.running = slices.DeleteFunc(m.running, func(manager *lab.Manager) bool { return manager == leaders[0] })
	return leaders[0], nil
}

var leading = regexp.MustCompile(`(?m)^leader_election_master_status\{.*\} 1$`)

func scrape(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return body, errors.WithStack(err)
}

// checkRunning keeps the other manager from covering up a crash.
func (m *managers) checkRunning() error {
	for _, manager := range m.running {
		if !manager.Running() {
			return errors.Errorf("a manager ended by itself: see %s", manager.Log())
		}
	}
	return nil
}

// noStep finds the lines that name an action, but tell of a failed try or repeat a step as an event.
var noStep = regexp.MustCompile(` failed=| deferred=|"Event occurred"`)

// timesDone counts the steps with that action which the managers have logged as done.
func (m *managers) timesDone(action plan.Action) (n int, err error) {
	for _, path := range m.logs {
		text, err := os.ReadFile(path)
		if err != nil {
			return 0, errors.WithStack(err)
		}
		for line := range strings.Lines(string(text)) {
			if strings.Contains(line, ` action="`+string(action)+`"`) && !noStep.MatchString(line) {
				n++
			}
		}
	}
	return n, nil
}

// checkLogs finds the panics that controller-runtime recovers from.
func (m *managers) checkLogs() error {
	for _, path := range m.logs {
		text, err := os.ReadFile(path)
		if err != nil {
			return errors.WithStack(err)
		}
		if bytes.Contains(text, []byte("Observed a panic")) {
			return errors.Errorf("a manager panicked: see %s", path)
		}
	}
	return nil
}
