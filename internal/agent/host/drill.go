package host

//revive:disable:error-strings These errors are sentences that go into a status as they are.

import (
	"context"
	"net/http"
	"os"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/offline"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot/trailer"
)

const (
	drillDir = agent.DataDir + "/drill"

	// minDrillReserve is the least disk that a drill leaves free. It is far more than can be written between two checks.
	minDrillReserve = 512 << 20
	drillDiskCheck  = 50 * time.Millisecond
)

// driller tries backups. It writes only in drillDir.
type driller struct {
	options  Options
	restorer *restorer
	// work is claimed by whoever touches drillDir.
	work job
}

func (d *driller) dropFiles() { _ = os.RemoveAll(d.options.path(drillDir)) }

// reserve leaves the member room to defragment, and to double.
func (d *driller) reserve() int64 {
	if info, err := os.Stat(offline.DatabasePath(d.options.path(agent.DataDir))); err == nil {
		return max(2*info.Size(), minDrillReserve)
	}
	return minDrillReserve
}

func (d *driller) checkRoom(needed int64) error {
	free, err := diskFree(d.options)
	if reserve := d.reserve(); err == nil && free-reserve < needed {
		return errors.Errorf("The drill needs %d MiB in %s, and leaves %d MiB to etcd, but only %d MiB are free. Make room there.",
			needed>>20, agent.DataDir, reserve>>20, free>>20)
	}
	return err
}

func (d *driller) drill(ctx context.Context, request agent.DrillRequest, backup upload) error {
	if request.Size != backup.size {
		return errors.Errorf("the request names %d bytes, and comes with %d", request.Size, backup.size)
	}
	if err := checkLayout(request.Size, request.Changes); err != nil {
		return err
	}
	if d.restorer.work.busy() {
		return agent.Temporary(errors.New("the host is busy with a restore"))
	}
	claimed, release := d.work.claim()
	defer release()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer context.AfterFunc(claimed, func() { giveUp(errTakenOver) })()

	report, err := d.try(ctx, giveUp, request, backup)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	_ = backup.withHeartbeats(func() error {
		d.dropFiles()
		return nil
	})
	if err == nil {
		reply(backup.writer, http.StatusOK, report)
	}
	return err
}

func (d *driller) try(ctx context.Context, giveUp context.CancelCauseFunc, request agent.DrillRequest, backup upload) (report agent.DrillReport, err error) {
	tools, err := d.restorer.tools()
	if err == nil {
		err = d.checkRoom(2*request.Size + logBytes)
	}
	if err != nil {
		return report, err
	}
	go d.guardDisk(ctx, giveUp)

	drill := offline.Drill{Request: request, Etcdutl: tools.Etcdutl, Dir: d.options.path(drillDir)}
	check := trailer.NewHasher()
	if err := backup.save(ctx, drill.Bundle(), 0, check); err != nil {
		return report, errtext.Stable(err)
	}
	if !check.Matches() {
		return report, errors.New("what has arrived does not match its SHA-256")
	}
	_ = backup.control.SetReadDeadline(time.Time{})
	command, err := d.restorer.member.installer.Command()
	if err != nil {
		return report, err
	}
	err = backup.withHeartbeats(func() (err error) {
		report, err = drill.Run(ctx, command.Path)
		return err
	})
	return report, err
}

// guardDisk gives the drill up once it, or anything else, has eaten into the reserve.
func (d *driller) guardDisk(ctx context.Context, giveUp context.CancelCauseFunc) {
	for d.checkRoom(0) == nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(drillDiskCheck):
		}
	}
	giveUp(errors.Errorf("The drill was given up, because %s had less than %d MiB free. Make room there.", agent.DataDir, d.reserve()>>20))
}
