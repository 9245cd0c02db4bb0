package host

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

const chunkBytes = 256 << 10

var errTakenOver = agent.Temporary(errors.New("the transfer was given up for another request"))

// upload is the file that comes with a request. The caller sends it only once the agent begins to read.
type upload struct {
	size    int64
	body    io.Reader
	writer  http.ResponseWriter
	control *http.ResponseController
}

func acceptUpload[R agent.Request](act func(context.Context, R, upload) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request R
		if err := json.Unmarshal([]byte(r.Header.Get(agent.RequestHeader)), &request); err != nil {
			reply(w, http.StatusBadRequest, agent.RefusalFor(errors.New("the header "+agent.RequestHeader+" is not valid JSON")))
			return
		}
		control := http.NewResponseController(w)
		_ = control.SetWriteDeadline(time.Time{})
		err := act(r.Context(), request, upload{size: r.ContentLength, body: r.Body, writer: w, control: control})
		_ = control.SetWriteDeadline(time.Now().Add(agent.SilenceTimeout))
		if err != nil {
			reply(w, http.StatusConflict, agent.RefusalFor(err))
		}
	}
}

// withHeartbeats keeps the caller from taking a slow disk for a dead agent. work must not read the file.
func (u upload) withHeartbeats(work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(agent.HeartbeatInterval):
			u.writer.WriteHeader(http.StatusProcessing)
		}
	}
}

// save writes the file to tee, and to path from offset on, until ctx ends or the caller falls silent. It flushes nothing.
// Only a fault of the disk is an fs.PathError. After any other, path and tee have all that arrived.
func (u upload) save(ctx context.Context, path string, offset int64, tee io.Writer) error {
	if err := durable.MakeDir(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if err := file.Truncate(offset); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = u.control.SetReadDeadline(time.Now()) })()

	out, buffer := io.MultiWriter(file, tee), make([]byte, chunkBytes)
	for left := u.size; left > 0; {
		_ = u.control.SetReadDeadline(time.Now().Add(agent.SilenceTimeout))
		if ctx.Err() != nil {
			return errTakenOver
		}
		n, readErr := io.ReadFull(u.body, buffer[:min(left, int64(len(buffer)))])
		if _, err := out.Write(buffer[:n]); err != nil {
			return err
		}
		if readErr != nil {
			return agent.Temporary(errors.Errorf("the transfer broke off: %v", errtext.Stable(readErr)))
		}
		left -= int64(n)
	}
	return file.Close()
}

// acknowledge sends the reply of success at once.
func (u upload) acknowledge() {
	u.writer.Header().Set("Content-Length", "0")
	_ = u.control.Flush()
}
