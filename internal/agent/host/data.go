package host

//revive:disable:error-strings These errors are sentences that go into a status as they are.

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
)

// A member without a log may start only while the data directory holds a marker that it never had one.
//
// The agent writes the first marker once, before it accepts a StartRequest. It lies where the log will be, and etcd
// itself deletes it: etcd builds its first log in wal.tmp, removes wal, and renames wal.tmp to wal. For the moment
// in between, wal.tmp is the marker. So no marker ever exists beside data, whenever the power fails and whether
// or not an agent runs, and whatever takes the data away leaves none behind.
const (
	walDir             = memberDir + "/wal"
	neverStartedMarker = walDir + "/never-started"
	partialWALMarker   = walDir + ".tmp"
)

// dataState is what the data directory says about the member. The launcher makes the same judgement.
type dataState int

const (
	dataUnreadable dataState = iota
	dataNeverWritten
	dataPresent
	dataLost
)

// inspectData looks in the order in which etcd makes the files, so that it cannot miss them all while etcd works.
func inspectData(options Options) dataState {
	withoutLog := dataLost
	for _, marker := range []string{neverStartedMarker, partialWALMarker} {
		switch _, err := os.Stat(options.path(marker)); {
		case err == nil:
			withoutLog = dataNeverWritten
		case !errors.Is(err, fs.ErrNotExist):
			return dataUnreadable
		}
	}
	entries, err := os.ReadDir(options.path(walDir))
	switch {
	case slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return strings.HasSuffix(entry.Name(), ".wal") }):
		return dataPresent
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return dataUnreadable
	}
	return withoutLog
}

// checkDataDirFree fails if the data directory holds anything of value that the agent has not put there itself.
func checkDataDirFree(options Options) error {
	found, err := findData(options.path(agent.DataDir), "lost+found", filepath.Base(asideDir), filepath.Base(restoreDir))
	if found != "" {
		return errors.Errorf("%s already holds data (%s), which the agent never deletes. Use an image and a disk without it.", agent.DataDir, found)
	}
	return errors.Wrapf(err, "reading %s", agent.DataDir)
}

// findData returns the name of a file of value in dir, or "". Empty files and directories have none.
func findData(dir string, skipped ...string) (found string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(skipped, name):
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		if info, err := entry.Info(); err == nil && info.Size() == 0 && !strings.HasSuffix(name, ".wal") {
			return nil
		}
		found = name
		return fs.SkipAll
	})
	return found, err
}

func writeNeverStartedMarker(options Options) error {
	if err := durable.Write(durable.File{Path: options.path(neverStartedMarker), Mode: 0o600}); err != nil {
		return err
	}
	for _, dir := range []string{agent.DataDir, filepath.Dir(walDir)} {
		if err := os.Chmod(options.path(dir), 0o700); err != nil {
			return err
		}
	}
	return nil
}
