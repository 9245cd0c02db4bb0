package offline

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/etcdlog"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

// Restoration makes the data of a new cluster of one.
type Restoration struct {
	Request agent.RestoreRequest
	// Etcdutl is the program, and Version is that of the etcd that will serve the data.
	Etcdutl, Version string
	// Source is a database, or a snapshot whose trailer has been verified. DataDir does not exist yet.
	Source, DataDir string
}

// Run returns the revision of the source, and the one at which the new cluster starts.
func (r Restoration) Run(ctx context.Context) (revision, start int64, err error) {
	source, err := Inspect(r.Source)
	if err != nil {
		return 0, 0, errors.Wrap(errtext.Stable(err), "the source cannot be read")
	}
	if !source.Admits(r.Version) {
		return 0, 0, errors.Errorf("the source is from etcd %s, and this host has %s; raise cloudInitConfig.version, or choose an older snapshot",
			plan.MinorVersion(source.version), r.Version)
	}
	start = max(source.Revision, r.Request.After) + agent.RevisionBump

	var output etcdlog.Reason
	cmd := exec.CommandContext(ctx, r.Etcdutl, "snapshot", "restore", r.Source, "--data-dir="+r.DataDir, "--skip-hash-check",
		"--name="+r.Request.Name, "--initial-advertise-peer-urls="+r.Request.PeerURL,
		"--initial-cluster="+r.Request.Name+"="+r.Request.PeerURL, "--initial-cluster-token="+r.Request.Token,
		fmt.Sprintf("--bump-revision=%d", start-source.newestKey), "--mark-compacted")
	cmd.Stderr = &output
	if err := run(cmd); err != nil {
		complaint := cmp.Or(output.String(), errtext.Stable(err).Error())
		for _, line := range output.Lines() {
			if text, found := strings.CutPrefix(line, "Error: "); found {
				complaint = text
			}
		}
		return 0, 0, errors.Errorf("etcdutl failed: %s", complaint)
	}

	switch restored, err := Inspect(DatabasePath(r.DataDir)); {
	case err != nil:
		return 0, 0, errors.Wrap(errtext.Stable(err), "the restored data cannot be read")
	case restored.Revision != start:
		return 0, 0, errors.Errorf("etcdutl left the revision at %d, not %d", restored.Revision, start)
	}
	return source.Revision, start, nil
}

// run keeps a program from outliving the agent, whose successor would find it at work on the data.
func run(cmd *exec.Cmd) error {
	// The kernel sends the parent-death signal when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // etcd takes settings from its environment.
	return cmd.Run()
}
