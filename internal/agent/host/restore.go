package host

//revive:disable:error-strings These errors are sentences that go into a status as they are.

import (
	"context"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/offline"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/keyspace"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot/trailer"
)

const (
	restorationPath = agent.ConfigDir + "/restore.json"

	// logBytes is what etcd reserves for its log: the segment in use, and the next.
	logBytes = 128 << 20
	// A snapshot is whole sectors, and then their SHA-256.
	sectorBytes = 512
)

// restoration is the record of a RestoreRequest whose source arrived whole.
type restoration struct {
	Request agent.RestoreRequest `json:"request"`
	Status  agent.RestoreStatus  `json:"status"`
}

// restorer prepares the data of a new cluster beside the member's.
type restorer struct {
	options Options
	member  *member
	// work is claimed by whoever touches restoreDir or writes the record.
	work job
	last atomic.Pointer[restoration]
	// partial is set from the start of a transfer until etcdutl is done with the snapshot.
	partial atomic.Pointer[partial]
}

func openRestorer(options Options, m *member) (*restorer, error) {
	r := &restorer{options: options, member: m}
	last, err := durable.Load[restoration](options.path(restorationPath))
	// A transfer whose record cannot be read begins again.
	received, _ := durable.Load[partial](options.path(partialPath))
	switch {
	case last == nil || last.Status.State == agent.InstallRunning && received != nil:
		last = nil
		r.partial.Store(received)
	case last.Status.State == agent.InstallRunning:
		last.Status.State, last.Status.Error = agent.InstallFailed, "The restore was cut short by a restart of the agent."
	}
	r.last.Store(last)
	return r, err
}

// resume deletes what an interrupted restore left, but for its transfer. That takes long, and the agent serves meanwhile.
func (r *restorer) resume() {
	switch _, err := os.Stat(r.options.path(restoreDir)); {
	case err != nil, r.status().State == agent.InstallDone:
	case r.partial.Load() != nil:
		r.work.begin(func(context.Context) { _ = r.keepOnlyPartial() })
	default:
		r.work.begin(func(context.Context) { r.dropFiles() })
	}
}

func (r *restorer) status() agent.RestoreStatus {
	last := r.last.Load()
	if last == nil {
		return agent.RestoreStatus{}
	}
	status := last.Status
	// The order is that in which the data moves.
	if token := status.Token; status.State == agent.InstallDone && !holdsRestored(r.options, restoredMemberDir, token) &&
		!holdsRestored(r.options, memberDir, token) && !r.member.usesToken(token) && r.member.checkToken(token) == nil {
		return agent.RestoreStatus{Token: token, State: agent.InstallFailed, Error: "The restored data in " + restoreDir + " is gone."}
	}
	return status
}

// covers tells whether the last restore does, or has done, all that request asks for.
func (r *restorer) covers(request agent.RestoreRequest) bool {
	if accepted := r.member.accepted.Load(); accepted != nil && accepted.ClusterToken == request.Token {
		return true
	}
	last := r.last.Load()
	if last == nil || r.status().State == agent.InstallFailed || request.After > max(last.Request.After, last.Status.Revision) {
		return false
	}
	request.After, request.Resume = last.Request.After, agent.ResumePoint{}
	return request == last.Request
}

// rehearse judges the member's own data as a source.
func (r *restorer) rehearse(ctx context.Context) error {
	info, err := os.Stat(offline.DatabasePath(r.options.path(agent.DataDir)))
	if err != nil || r.member.accepted.Load() == nil || inspectData(r.options) != dataPresent {
		return errors.Errorf("The host has no member's data in %s. Restore from another source.", agent.DataDir)
	}
	if err := r.checkTools(ctx); err != nil {
		return err
	}
	return r.checkRoom(info.Size())
}

func (r *restorer) tools() (offline.Restoration, error) {
	command, err := r.member.installer.Command()
	if err != nil {
		return offline.Restoration{}, err
	}
	etcdutl := filepath.Join(filepath.Dir(command.Path), "etcdutl")
	if info, err := os.Stat(etcdutl); err != nil || info.Mode()&0o111 == 0 {
		return offline.Restoration{}, errors.New(
			"The host has no etcdutl beside its etcd, and a restore needs it. Put it into cloudInitConfig.installDir, or use an image without etcd.")
	}
	return offline.Restoration{Etcdutl: etcdutl, Version: command.Version}, nil
}

func (r *restorer) checkTools(ctx context.Context) error {
	tools, err := r.tools()
	if err != nil {
		return err
	}
	switch able, err := offline.BumpsRevision(ctx, tools.Etcdutl); {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled), errors.Is(err, syscall.ETXTBSY):
		return agent.Temporary(errors.Wrap(errtext.Stable(err), "running etcdutl"))
	case err != nil:
		return errors.Errorf("The host's etcdutl does not run: %v. Replace it in cloudInitConfig.installDir.", errtext.Stable(err))
	case !able:
		return errors.New("The host's etcdutl lacks --bump-revision, which a restore needs. " +
			"Set cloudInitConfig.version to 3.5.10 or later, or put the etcdutl of such a release into cloudInitConfig.installDir.")
	}
	return nil
}

// checkRoom counts what an earlier try has left as free, since the next one discards it or goes on with it.
func (r *restorer) checkRoom(dataBytes int64) error {
	free, err := diskFree(r.options)
	if err != nil {
		return err
	}
	_ = filepath.Walk(r.options.path(restoreDir), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			free += info.Size()
		}
		return nil
	})
	if needed := dataBytes + logBytes; free < needed {
		return errors.Errorf("The restore needs %d MiB in %s, which has %d MiB free. Make room there.", (needed-1)>>20+1, agent.DataDir, free>>20)
	}
	return nil
}

func (r *restorer) validate(request agent.RestoreRequest, snapshot upload) error {
	// Far beyond any real value, and far from an overflow.
	const maxNumber = 1 << 60
	switch {
	case !listItem.MatchString(request.Name):
		return errors.Errorf("etcd cannot take %.100q as a name", request.Name)
	case !validURL(request.PeerURL):
		return errURL
	case request.After < 0 || request.After > maxNumber:
		return errors.Errorf("%d is not a revision", request.After)
	case request.Resume.Offset < 0 || request.Resume.Offset > max(0, request.Size-trailer.Size):
		return errors.Errorf("a snapshot of %d bytes cannot be resumed at %d", request.Size, request.Resume.Offset)
	case request.Size-request.Resume.Offset != snapshot.size || request.Size < 0 || request.Size > maxNumber:
		return errors.Errorf("the request names %d bytes, and comes with %d", request.Size-request.Resume.Offset, snapshot.size)
	case request.Source == agent.SentSnapshot:
		if err := checkLayout(request.Size, request.Changes); err != nil {
			return err
		}
	}
	return r.member.checkToken(request.Token)
}

// checkLayout takes the size of a snapshot, or of a bundle with that many bytes of changes.
func checkLayout(size, changes int64) error {
	if changes != 0 {
		size -= changes + trailer.Size
	}
	if changes < 0 || size%sectorBytes != trailer.Size {
		return errors.Errorf("The snapshot has %d bytes, so it is cut short or lacks its SHA-256. Choose another.", size)
	}
	return nil
}

// fromOwnData needs that the fence does not change meanwhile.
func (r *restorer) fromOwnData(ctx context.Context, request agent.RestoreRequest) error {
	if !r.member.fence.Load().activeUnder(request.Token) {
		return errors.New("the host is not fenced under this token")
	}
	if holdsRestored(r.options, memberDir, request.Token) {
		return errors.New("the restored data has taken the place of the member's own")
	}
	if err := r.rehearse(ctx); err != nil {
		return err
	}
	working, release := r.work.claim()
	err := r.discard()
	if err == nil {
		err = r.accept(request)
	}
	return r.restoreInBackground(working, release, err)
}

func (r *restorer) fromSnapshot(ctx context.Context, request agent.RestoreRequest, snapshot upload) error {
	if err := r.checkTools(ctx); err != nil {
		return err
	}
	// etcdutl works on a copy.
	if err := r.checkRoom(2 * request.Size); err != nil {
		return err
	}
	var working context.Context
	var release func()
	// The work that this ends may be in a flush.
	_ = snapshot.withHeartbeats(func() error {
		working, release = r.work.claim()
		return nil
	})
	err := r.receive(working, request, snapshot)
	if err == nil {
		// This flush may have to wait for all that has just been written.
		err = snapshot.withHeartbeats(func() error { return r.accept(request) })
	}
	return r.restoreInBackground(working, release, err)
}

// accept records that the source is there, however it came.
func (r *restorer) accept(request agent.RestoreRequest) error {
	request.Resume = agent.ResumePoint{}
	return r.store(restoration{request, agent.RestoreStatus{Token: request.Token, State: agent.InstallRunning}})
}

// restoreInBackground takes over the claim on work. Unless the request was refused, it has the source restored in the background.
func (r *restorer) restoreInBackground(ctx context.Context, release func(), refusal error) error {
	if refusal != nil {
		defer release()
		if agent.RefusalFor(refusal).Code == agent.RefusalFinal {
			r.dropFiles()
		}
		return refusal
	}
	go func() {
		defer release()
		r.finish(ctx, r.last.Load().Request)
	}()
	return nil
}

// finish records how the restore ended. One that was only interrupted, and still has its snapshot, is not a failure:
// it is forgotten, so that the controller asks again.
func (r *restorer) finish(ctx context.Context, request agent.RestoreRequest) {
	status, err := r.prepare(ctx, request)
	if ctx.Err() != nil && r.partial.Load() != nil && r.keepOnlyPartial() == nil {
		return
	}
	if ctx.Err() != nil {
		err = errors.New("another request took over")
	}
	if err == nil {
		err = r.store(restoration{request, status})
	}
	if err == nil {
		r.partial.Store(nil)
		_ = os.Remove(r.options.path(partialPath))
		return
	}
	log.Printf("The restore failed: %v", err)
	r.dropFiles()
	failed := restoration{request, agent.RestoreStatus{
		Token: request.Token, State: agent.InstallFailed, Error: errtext.Printable("The restore failed: " + err.Error()),
	}}
	if r.store(failed) != nil {
		r.last.Store(&failed) // The next agent finds it cut short.
	}
}

func (r *restorer) prepare(ctx context.Context, request agent.RestoreRequest) (agent.RestoreStatus, error) {
	status := agent.RestoreStatus{Token: request.Token, State: agent.InstallDone}
	work, err := r.tools()
	if err != nil {
		return status, err
	}
	work.Request, work.Source, work.DataDir = request, r.options.path(snapshotPath), r.options.path(restoredDataDir)
	if request.Source == agent.OwnData {
		if err := r.member.awaitWholeData(ctx); err != nil {
			return status, err
		}
		work.Source = offline.DatabasePath(r.options.path(agent.DataDir))
	}
	if request.Changes > 0 {
		work.Source = r.options.path(replayedPath)
		cut := keyspace.Cut{Revision: request.Revision, Compacted: request.Revision}
		if _, err := offline.ApplyChanges(ctx, r.options.path(snapshotPath), request.Changes, cut, work.Source); err != nil {
			return status, err
		}
	}
	if status.Revision, status.Start, err = work.Run(ctx); err != nil {
		return status, err
	}
	// The snapshot goes before the flush, which it would double. Its record stays, so an interruption is still no failure.
	_, _ = os.Remove(r.options.path(snapshotPath)), os.Remove(r.options.path(replayedPath))
	if err := durable.SyncTree(r.options.path(restoreDir)); err != nil {
		return status, errtext.Stable(err)
	}
	seal := durable.File{Path: r.options.path(restoredMemberDir + sealName), Mode: 0o600, Content: []byte(agent.Digest(request.Token))}
	if err := durable.Write(seal); err != nil {
		return status, errtext.Stable(err)
	}
	return status, durable.Sync(r.options.path(agent.DataDir))
}

func (r *restorer) store(record restoration) error {
	if err := durable.Store(r.options.path(restorationPath), record); err != nil {
		return errors.Errorf("Cannot write %s: %v. Make room on the host.", restorationPath, errtext.Stable(err))
	}
	r.last.Store(&record)
	return nil
}

// forget needs work to be claimed.
func (r *restorer) forget() error {
	if err := durable.Remove(r.options.path(restorationPath)); err != nil {
		return agent.Temporary(errors.Wrap(err, "forgetting the last restore"))
	}
	r.last.Store(nil)
	return nil
}

// discard needs work to be claimed.
func (r *restorer) discard() error {
	r.partial.Store(nil)
	if err := r.forget(); err != nil {
		return err
	}
	return agent.Temporary(errors.Wrap(os.RemoveAll(r.options.path(restoreDir)), "discarding the last restore"))
}

// abandon frees the disk of what was received or prepared under token.
func (r *restorer) abandon(token string) error {
	if received := r.partial.Load(); r.status().Token != token && (received == nil || received.Token != token) {
		return nil
	}
	_, release := r.work.claim()
	defer release()
	return r.discard()
}

// leaveOwnData ends a restore that reads the member's data.
func (r *restorer) leaveOwnData() {
	if last := r.last.Load(); last != nil && last.Request.Source == agent.OwnData && last.Status.State == agent.InstallRunning {
		r.work.stop()
	}
}

// checkReady fails unless the data for request is prepared.
func (r *restorer) checkReady(request agent.StartRequest) error {
	switch last, status := r.last.Load(), r.status(); {
	case last == nil || status.Token != request.ClusterToken || status.State != agent.InstallDone:
		return errors.New("no restored data is ready under this token")
	case last.Request.Name != request.Name || last.Request.PeerURL != request.PeerURL:
		return errors.Errorf("the data was restored for %s at %s", last.Request.Name, last.Request.PeerURL)
	}
	return nil
}
