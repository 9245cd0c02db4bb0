package host

//revive:disable:error-strings These errors are sentences that go into a status as they are.

import (
	"os"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/errtext"
)

// All of a restore happens inside the data directory, which may be a mount, so that data moves by a rename.
const (
	memberDir = agent.DataDir + "/member"
	// asideDir is a data directory, with the member that the host had before its last reset or restore.
	asideDir = agent.DataDir + "/set-aside"

	restoreDir        = agent.DataDir + "/restore"
	snapshotPath      = restoreDir + "/snapshot.db"
	replayedPath      = restoreDir + "/replayed.db"
	restoredDataDir   = restoreDir + "/data"
	restoredMemberDir = restoredDataDir + "/member"
	// sealName is a file that moves with a restored member directory, and holds the Digest of its cluster's token.
	sealName = "/restored"
)

func holdsRestored(options Options, dir, token string) bool {
	seal, _ := os.ReadFile(options.path(dir + sealName))
	return string(seal) == agent.Digest(token)
}

// setAside empties the member's place on a host that is fenced under token. What was set aside before is deleted only
// for data that a member has run on.
func setAside(options Options, token string) error {
	member := options.path(memberDir)
	found, err := findData(member)
	switch {
	case err != nil:
	case found == "" || holdsRestored(options, memberDir, token):
		if err = os.RemoveAll(member); err == nil {
			err = durable.MakeDir(options.path(agent.DataDir))
		}
	default:
		if err = os.RemoveAll(options.path(asideDir)); err == nil {
			err = durable.Move(member, options.path(asideDir+"/member"))
		}
	}
	if err != nil {
		return errors.Errorf("Cannot set the member's data aside in %s: %v. Check the disk.", asideDir, errtext.Stable(err))
	}
	return nil
}
