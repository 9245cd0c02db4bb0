package agent

import (
	"context"
	"encoding/json"
	"io"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

// DrillRequest restores a backup in a folder of its own, starts an etcd on it that nothing else can reach, and deletes
// it all again. The agent answers at the end, with a DrillReport. It gives up if the caller does, or a restore begins.
type DrillRequest struct {
	// Size and Changes are as in a RestoreRequest.
	Size    int64 `json:"size"`
	Changes int64 `json:"changes,omitempty"`
	// The history from Compacted to Revision is restored, and hashed. Without a Revision, the snapshot's own is both.
	Revision  int64 `json:"revision,omitempty"`
	Compacted int64 `json:"compacted,omitempty"`
}

// DrillReport is what the restored etcd said of itself.
type DrillReport struct {
	Revision  int64  `json:"revision"`
	Compacted int64  `json:"compacted"`
	Hash      uint32 `json:"hash"`
	Keys      int64  `json:"keys"`
	// Damage, if set, is why no database could be made of the backup. Then nothing else is.
	Damage string `json:"damage,omitempty"`
}

// Drill sends request.Size bytes of backup. An error of backup matches the result.
func (c *Client) Drill(ctx context.Context, request DrillRequest, backup io.Reader) (report DrillReport, err error) {
	reply, err := upload(ctx, c, DrillPath, request, backup, request.Size, heartbeatPatience+3*Allowance(request.Size))
	switch {
	case errors.Is(err, errUnknownCall):
		return report, errors.New("its agent is of an earlier release, which runs no drills")
	case err != nil:
		return report, err
	case json.Unmarshal(reply, &report) != nil || report.Revision < 1 && report.Damage == "" || report.Revision >= 1<<53:
		return DrillReport{}, c.describe(errors.New("the reply is not a drill's report"))
	}
	report.Damage = errtext.Printable(report.Damage)
	return report, nil
}
