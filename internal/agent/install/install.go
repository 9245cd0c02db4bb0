// Package install gets etcd's programs onto a host and checks them, without starting a member.
package install

//revive:disable:error-strings These errors are sentences that go into a status as they are.

import (
	"bytes"
	"context"
	"encoding/json"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/durable"
)

const (
	recordPath = agent.ConfigDir + "/install.json"

	attemptTimeout = 30 * time.Minute
	firstRetry     = time.Second
	slowestRetry   = 2 * time.Minute
)

// Options say where an Installer works.
type Options struct {
	// Root is the prefix of every path on the host.
	Root string
	// OfficialURL is the base URL for requests that have none.
	OfficialURL string
}

// Command is how to run the installed etcd with the user's settings.
type Command struct {
	Path  string
	Flags []string
}

// record is what outlives the agent: the last request, and its result once it has succeeded.
type record struct {
	Request   agent.InstallRequest `json:"request"`
	Installed *installed           `json:"installed,omitempty"`
}

// Installer works on the last request until it succeeds.
type Installer struct {
	options Options

	// changing makes one caller at a time replace the worker. Status never waits for it.
	changing sync.Mutex
	stop     func()

	mu      sync.Mutex
	record  *record
	failure string
}

// Open resumes whatever an earlier agent left unfinished.
func Open(options Options) (*Installer, error) {
	i := &Installer{options: options, stop: func() {}}
	stored, err := os.ReadFile(filepath.Join(options.Root, recordPath))
	if errors.Is(err, fs.ErrNotExist) {
		return i, nil
	}
	if err != nil {
		return nil, err
	}
	i.record = new(record)
	if err := json.Unmarshal(stored, i.record); err != nil {
		return nil, errors.Wrapf(err, "reading %s", recordPath)
	}
	if i.record.Installed == nil {
		i.begin(i.record.Request)
	}
	return i, nil
}

// Close stops the work and waits for that.
func (i *Installer) Close() {
	i.changing.Lock()
	defer i.changing.Unlock()
	i.stop()
}

// Has tells whether request is the one that the installer has accepted.
func (i *Installer) Has(request agent.InstallRequest) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.record == nil {
		return false
	}
	// The encoding is the same for a nil and an empty map, and cannot fail for this type.
	accepted, _ := json.Marshal(i.record.Request)
	offered, _ := json.Marshal(request)
	return bytes.Equal(accepted, offered)
}

// Accept records a request and starts on it, in place of any other. A repeated request changes nothing.
// Faults in the request appear in Status.
func (i *Installer) Accept(request agent.InstallRequest) error {
	i.changing.Lock()
	defer i.changing.Unlock()
	if i.Has(request) {
		return nil
	}
	i.stop()
	if err := i.store(record{Request: request}); err != nil {
		return err
	}
	i.begin(request)
	return nil
}

// Status reports a failure until an attempt succeeds, also while the next one runs.
func (i *Installer) Status() agent.InstallStatus {
	i.mu.Lock()
	defer i.mu.Unlock()
	switch {
	case i.record == nil:
		return agent.InstallStatus{}
	case i.record.Installed != nil:
		return agent.InstallStatus{State: agent.InstallDone, Version: i.record.Installed.Version, Warning: i.record.Installed.Warning}
	case i.failure != "":
		return agent.InstallStatus{State: agent.InstallFailed, Error: i.failure}
	}
	return agent.InstallStatus{State: agent.InstallRunning}
}

// Command fails until the installation is done.
func (i *Installer) Command() (Command, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.record == nil || i.record.Installed == nil {
		return Command{}, errors.New("etcd is not installed yet")
	}
	done := attempt{i.record.Request, i.options}
	return Command{Path: done.etcd(), Flags: slices.Concat(extraFlags(done.ExtraArgs), cipherFlags(done.CipherSuites))}, nil
}

func (i *Installer) store(r record) error {
	encoded, err := json.Marshal(r)
	if err == nil {
		// The request may hold passwords.
		err = durable.Write(durable.File{Path: filepath.Join(i.options.Root, recordPath), Mode: 0o600, Content: encoded})
	}
	if err != nil {
		return errors.Errorf("Cannot write %s: %v. Make room on the host.", recordPath, agent.Stable(err))
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.record, i.failure = &r, ""
	return nil
}

func (i *Installer) begin(request agent.InstallRequest) {
	ctx, cancel := context.WithCancel(context.Background())
	var worker sync.WaitGroup
	worker.Go(func() { i.work(ctx, request) })
	i.stop = func() {
		cancel()
		worker.Wait()
	}
}

func (i *Installer) work(ctx context.Context, request agent.InstallRequest) {
	// The agent never needs this much memory again.
	defer debug.FreeOSMemory()

	for delay := firstRetry; ; delay = min(2*delay, slowestRetry) {
		err := i.try(ctx, request)
		if err == nil || ctx.Err() != nil {
			return
		}
		log.Printf("Installing etcd failed: %v", err)
		i.mu.Lock()
		i.failure = err.Error()
		i.mu.Unlock()

		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

func (i *Installer) try(ctx context.Context, request agent.InstallRequest) error {
	limited, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()

	result, err := attempt{request, i.options}.run(limited)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		// A download that was cut short by the agent's own end is no reason to settle for the image's etcd.
		return err
	}
	log.Printf("Installed etcd %s", result.Version)
	return i.store(record{Request: request, Installed: &result})
}
