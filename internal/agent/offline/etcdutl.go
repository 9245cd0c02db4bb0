package offline

import (
	"bytes"
	"context"
	"os/exec"
	"time"
)

const helpTimeout = 20 * time.Second

// BumpsRevision tells whether an etcdutl has the flags that a Restoration passes. It asks the program, whose version
// need not be that of the etcd beside it.
func BumpsRevision(ctx context.Context, etcdutl string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, helpTimeout)
	defer cancel()
	var help bytes.Buffer
	cmd := exec.CommandContext(ctx, etcdutl, "snapshot", "restore", "--help")
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &help, &help, time.Second
	err := run(cmd)
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	return bytes.Contains(help.Bytes(), []byte("--bump-revision")) && bytes.Contains(help.Bytes(), []byte("--mark-compacted")), err
}
