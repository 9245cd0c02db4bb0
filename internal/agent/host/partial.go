package host

//revive:disable:error-strings These errors are sentences that go into a status as they are.

import (
	"context"
	"encoding/hex"
	"io"
	"io/fs"
	"os"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/snapshot/trailer"
)

// partialPath says what snapshotPath is the beginning of.
const partialPath = restoreDir + "/transfer.json"

// errCannotResume has the caller start from the first byte, which it can once the agent has dropped what it had.
var errCannotResume = agent.Temporary(errors.New("what the host had received is not the beginning of this snapshot, so all of it is sent again"))

// partial is a snapshot of which the host has the beginning, or all. The file is never flushed, and so never trusted:
// after a restart it is read again, and a transfer goes on only if the caller has the same bytes.
type partial struct {
	Token string `json:"token"`
	Size  int64  `json:"size"`
	// check has been written a beginning of the file. It needs that work is claimed.
	check *trailer.Hasher
}

func (r *restorer) transferStatus() agent.TransferStatus {
	p := r.partial.Load()
	info, err := os.Stat(r.options.path(snapshotPath))
	if p == nil || err != nil || r.last.Load() != nil {
		return agent.TransferStatus{}
	}
	return agent.TransferStatus{Token: p.Token, Size: p.Size, Received: min(info.Size(), p.Size-trailer.Size)}
}

// receive needs that work is claimed. It returns nil once snapshotPath is the whole snapshot, and verified.
func (r *restorer) receive(ctx context.Context, request agent.RestoreRequest, snapshot upload) error {
	err := snapshot.withHeartbeats(func() error {
		if request.Resume.Offset == 0 {
			return r.startPartial(request)
		}
		return r.continuePartial(ctx, request)
	})
	if err != nil {
		return err
	}
	check := r.partial.Load().check
	err = snapshot.save(ctx, r.options.path(snapshotPath), request.Resume.Offset, check)
	if failure := new(fs.PathError); errors.As(err, &failure) {
		return errors.Errorf("Cannot write to %s: %v. Make room there.", restoreDir, errtext.Stable(err))
	}
	if err == nil && !check.Matches() {
		return errors.New("The snapshot does not match its SHA-256, so it is damaged. Choose another.")
	}
	return err
}

func (r *restorer) startPartial(request agent.RestoreRequest) error {
	if err := r.discard(); err != nil {
		return err
	}
	p := partial{Token: request.Token, Size: request.Size, check: trailer.NewHasher()}
	if err := durable.Store(r.options.path(partialPath), p); err != nil {
		return errors.Errorf("Cannot write to %s: %v. Make room there.", restoreDir, errtext.Stable(err))
	}
	r.partial.Store(&p)
	return nil
}

func (r *restorer) continuePartial(ctx context.Context, request agent.RestoreRequest) error {
	p, from := r.partial.Load(), request.Resume
	if p == nil || p.Token != request.Token || p.Size != request.Size {
		return errCannotResume
	}
	if p.check == nil || p.check.Written() > from.Offset {
		p.check = trailer.NewHasher()
	}
	err := hashUpTo(ctx, p.check, r.options.path(snapshotPath), from.Offset)
	switch {
	case ctx.Err() != nil:
		return errTakenOver
	case err != nil || hex.EncodeToString(p.check.Sum()) != from.SHA256:
		r.dropFiles()
		return errCannotResume
	}
	return r.keepOnlyPartial()
}

// keepOnlyPartial needs that work is claimed. It undoes all of a restore but the transfer.
func (r *restorer) keepOnlyPartial() error {
	if err := r.forget(); err != nil {
		return err
	}
	return agent.Temporary(errors.Wrap(os.RemoveAll(r.options.path(restoredDataDir)), "discarding the last restore"))
}

// dropFiles needs that work is claimed. What it cannot delete, the next restore does.
func (r *restorer) dropFiles() {
	r.partial.Store(nil)
	_ = os.RemoveAll(r.options.path(restoreDir))
}

// hashUpTo writes check what it lacks of the file. If ctx ends, the next call goes on from there.
func hashUpTo(ctx context.Context, check *trailer.Hasher, path string, offset int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()

	_, err = io.CopyBuffer(check, io.NewSectionReader(file, check.Written(), offset-check.Written()), make([]byte, chunkBytes))
	if info, statErr := file.Stat(); err == nil && (statErr != nil || info.Size() < offset) {
		return io.ErrUnexpectedEOF
	}
	return err
}
