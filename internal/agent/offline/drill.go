package offline

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/keyspace"
)

// Drill restores a backup in a directory, and asks an isolated etcd what it holds.
type Drill struct {
	Request      agent.DrillRequest
	Etcdutl, Dir string
}

// Bundle is where the backup is expected.
func (d Drill) Bundle() string { return filepath.Join(d.Dir, "bundle") }

// Run leaves the revision where it is, and keeps the history that was asked for, so that etcd's hash is the source's.
func (d Drill) Run(ctx context.Context, etcd string) (report agent.DrillReport, err error) {
	r := Restoration{
		Request: agent.RestoreRequest{Name: isolatedName, PeerURL: isolatedPeerURL, Token: "drill"},
		Etcdutl: d.Etcdutl, Source: filepath.Join(d.Dir, "replayed.db"), DataDir: filepath.Join(d.Dir, "data"),
	}
	cut := keyspace.Cut{Revision: d.Request.Revision, Compacted: d.Request.Compacted}
	err = withLowPriority(func() (err error) {
		if cut, err = ApplyChanges(ctx, d.Bundle(), d.Request.Changes, cut, r.Source); err != nil {
			return err
		}
		return cmp.Or(r.etcdutl(ctx), os.Remove(r.Source))
	})
	if errors.Is(err, changes.ErrDamaged) {
		return agent.DrillReport{Damage: err.Error()}, nil
	} else if err != nil {
		return report, err
	}
	var refusal error
	launch := func(cmd *exec.Cmd) error { return withLowPriority(func() error { return run(cmd) }) }
	err = isolated{etcd: etcd, dataDir: r.DataDir, scratch: filepath.Join(d.Dir, "sockets"), launch: launch}.runUntil(ctx, func(ctx context.Context, s sockets) bool {
		// An alarm that the source had is restored with it, and is no fault of the backup.
		_, serves := s.get(ctx, metricsSocket, "/health?exclude=NOSPACE&exclude=CORRUPT", "")
		if serves {
			report, refusal = s.report(ctx, cut.Revision)
		}
		return serves
	})
	return report, errors.WithMessage(cmp.Or(err, refusal), "the restored etcd does not serve")
}

// report asks for the hash as a peer would, which needs no user even if the data has authentication enabled.
func (s sockets) report(ctx context.Context, revision int64) (agent.DrillReport, error) {
	var hash struct {
		Value     uint32 `json:"hash"`
		Compacted int64  `json:"compact_revision"`
	}
	reply, answered := s.get(ctx, peerSocket, "/members/hashkv", fmt.Sprintf(`{"revision":%d}`, revision))
	if !answered || json.Unmarshal([]byte(reply), &hash) != nil {
		return agent.DrillReport{}, errors.Errorf("it gives no hash of revision %d: %.200s", revision, reply)
	}
	return agent.DrillReport{Revision: revision, Compacted: hash.Compacted, Hash: hash.Value, Keys: int64(s.metric(ctx, "etcd_debugging_mvcc_keys_total"))}, nil
}

// withLowPriority has work, and the programs that it starts, give way to the member. Its thread ends with it.
func withLowPriority(work func() error) error {
	const nice = 10
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		_ = syscall.Setpriority(syscall.PRIO_PROCESS, syscall.Gettid(), nice)
		done <- work()
	}()
	return <-done
}
