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
)

// upload is the file that comes with a request. The caller sends it only once the agent begins to read.
type upload struct {
	size    int64
	body    io.Reader
	headers http.Header
	control *http.ResponseController
}

func acceptUpload[R agent.Request](act func(context.Context, R, upload) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request R
		if err := json.Unmarshal([]byte(r.Header.Get(agent.RequestHeader)), &request); err != nil {
			reply(w, http.StatusBadRequest, agent.Refusal{Error: "the header " + agent.RequestHeader + " is not valid JSON"})
			return
		}
		control := http.NewResponseController(w)
		_ = control.SetWriteDeadline(time.Time{})
		err := act(r.Context(), request, upload{size: r.ContentLength, body: r.Body, headers: w.Header(), control: control})
		_ = control.SetWriteDeadline(time.Now().Add(agent.SilenceTimeout))
		if err != nil {
			reply(w, http.StatusConflict, agent.Refusal{Error: agent.Printable(err.Error())})
		}
	}
}

// save writes the file to path and to tee, until ctx ends or the caller falls silent. It flushes nothing.
// Only a fault of the disk is an fs.PathError.
func (u upload) save(ctx context.Context, path string, tee io.Writer) error {
	if err := durable.MakeDir(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = u.control.SetReadDeadline(time.Now()) })()

	out, buffer := io.MultiWriter(file, tee), make([]byte, 256<<10)
	for left := u.size; left > 0; {
		_ = u.control.SetReadDeadline(time.Now().Add(agent.SilenceTimeout))
		if ctx.Err() != nil {
			return errors.New("the transfer was given up for another request")
		}
		n, err := io.ReadFull(u.body, buffer[:min(left, int64(len(buffer)))])
		if err != nil {
			return errors.Errorf("the transfer broke off: %v", agent.Stable(err))
		}
		if _, err := out.Write(buffer[:n]); err != nil {
			return err
		}
		left -= int64(n)
	}
	return file.Close()
}

// acknowledge sends the reply of success at once.
func (u upload) acknowledge() {
	u.headers.Set("Content-Length", "0")
	_ = u.control.Flush()
}
