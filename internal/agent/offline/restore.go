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
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/keyspace"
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

	if err := r.etcdutl(ctx, fmt.Sprintf("--bump-revision=%d", start-source.newestKey), "--mark-compacted"); err != nil {
		return 0, 0, err
	}

	switch restored, err := Inspect(DatabasePath(r.DataDir)); {
	case err != nil:
		return 0, 0, errors.Wrap(errtext.Stable(err), "the restored data cannot be read")
	case restored.Revision != start:
		return 0, 0, errors.Errorf("etcdutl left the revision at %d, not %d", restored.Revision, start)
	}
	return source.Revision, start, nil
}

func (r Restoration) etcdutl(ctx context.Context, flags ...string) error {
	var output etcdlog.Reason
	cmd := exec.CommandContext(ctx, r.Etcdutl, append([]string{
		"snapshot", "restore", r.Source, "--data-dir=" + r.DataDir, "--skip-hash-check",
		"--name=" + r.Request.Name, "--initial-advertise-peer-urls=" + r.Request.PeerURL,
		"--initial-cluster=" + r.Request.Name + "=" + r.Request.PeerURL, "--initial-cluster-token=" + r.Request.Token,
	}, flags...)...)
	cmd.Stderr = &output
	err := run(cmd)
	if err == nil {
		return nil
	}
	complaint := cmp.Or(output.String(), errtext.Stable(err).Error())
	for _, line := range output.Lines() {
		if text, found := strings.CutPrefix(line, "Error: "); found {
			complaint = text
		}
	}
	return errors.Errorf("etcdutl failed: %s", complaint)
}

// ApplyChanges turns a verified bundle into a database, and deletes the bundle, so that the disk never holds three copies.
// The zero Cut stands for the snapshot's own revision. It returns the one that it has used, which has no
// history that the snapshot lacks.
func ApplyChanges(ctx context.Context, bundle string, changeBytes int64, cut keyspace.Cut, database string) (keyspace.Cut, error) {
	file, err := keyspace.Open(bundle, changeBytes)
	if err != nil {
		return cut, errors.Wrap(errtext.Stable(err), "the snapshot cannot be read")
	}
	defer file.Close()
	if cut.Revision == 0 {
		cut = keyspace.Cut{Revision: file.Revision, Compacted: file.Revision}
	}
	if file.Compacted > 0 {
		cut.Compacted = max(cut.Compacted, file.Compacted)
	}
	_ = os.Remove(database) // An interrupted try may have left one.
	if err := file.WriteDatabase(ctx, database, cut); err != nil {
		return cut, errors.Wrap(errtext.Stable(err), "the changes cannot be replayed")
	}
	return cut, os.Remove(bundle)
}

// run keeps a program from outliving the agent, whose successor would find it at work on the data.
func run(cmd *exec.Cmd) error {
	// The kernel sends the parent-death signal when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // etcd takes settings from its environment.
	if err := cmd.Start(); err != nil {
		return err
	}
	// If memory runs out, the kernel ends this and not the member.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", cmd.Process.Pid), []byte("1000"), 0)
	return cmd.Wait()
}
