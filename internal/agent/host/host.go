// Package host is the agent: it serves the protocol of package agent, and keeps the host's one etcd member.
package host

import (
	"context"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/pkg/errors"
	"golang.org/x/sync/errgroup"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/install"
)

// Options configure the agent.
type Options struct {
	// Version is the agent's own release.
	Version string
	// Root is an absolute prefix for every path on the host. With any but "/", etcd runs as a child process.
	Root string
	// ListenAddress is the one IP address that the agent and etcd bind. If it is empty they bind all.
	ListenAddress string
}

func (o Options) path(hostPath string) string {
	return filepath.Join(o.Root, hostPath)
}

// host answers the calls.
type host struct {
	options   Options
	identity  *identity
	installer *install.Installer
	member    *member
	post      *postCommands
	// keys is nil until they are on disk.
	keys atomic.Pointer[etcdKeys]

	// changing keeps Install and Start apart. Status never takes it.
	changing sync.Mutex
}

// Run serves until ctx ends. An etcd under systemd outlives it; a child process does not.
func Run(ctx context.Context, options Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)

	h := &host{options: options}
	var err error
	if h.identity, err = loadIdentity(options); err != nil {
		return errors.Wrap(err, "loading the agent's identity")
	}
	// Holding the port comes before all other work, since it keeps a second agent out.
	listener, err := net.Listen("tcp", net.JoinHostPort(options.ListenAddress, strconv.Itoa(agent.Port)))
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	removeStrayDeliveries(options)

	if h.installer, err = install.Open(install.Options{Root: options.Root, OfficialURL: install.OfficialReleases}); err != nil {
		return err
	}
	defer h.installer.Close()
	if h.member, err = openMember(options, newSupervisor(options)); err != nil {
		return err
	}
	defer h.member.supervisor.close()
	h.member.resume(ctx)
	h.post = openPostCommands(options)

	// Keys that exist are loaded before the first call, so that a finished installation never looks unfinished.
	switch keys, err := loadKeys(options); {
	case err == nil:
		h.keys.Store(keys)
	case errors.Is(err, fs.ErrNotExist):
		group.Go(func() error {
			keys, err := makeKeys(options)
			h.keys.Store(keys)
			return errors.Wrap(err, "making etcd's keys")
		})
	default:
		return errors.Wrap(err, "loading etcd's keys")
	}
	group.Go(func() error {
		h.post.runOnce(ctx, h.member)
		return nil
	})
	group.Go(func() error { return serve(ctx, listener, h) })
	return group.Wait()
}

// removeStrayDeliveries deletes what receivers left when the host lost power.
func removeStrayDeliveries(options Options) {
	dir := filepath.Dir(options.path(agent.BinaryPath))
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if stray, _ := filepath.Match("part.*", entry.Name()); stray {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

func (h *host) status(ctx context.Context) agent.Status {
	status := agent.Status{
		Version:           h.options.Version,
		Pin:               h.identity.pin,
		Install:           h.installer.Status(),
		Etcd:              h.member.status(ctx),
		PostCommandsError: h.post.failure(),
	}
	if keys := h.keys.Load(); keys != nil {
		status.Keys = keys.public()
	} else if status.Install.State == agent.InstallDone {
		status.Install = agent.InstallStatus{State: agent.InstallRunning}
	}
	return status
}

func (h *host) install(_ context.Context, request agent.InstallRequest) error {
	h.changing.Lock()
	defer h.changing.Unlock()
	if h.member.accepted.Load() != nil && !h.installer.Has(request) {
		return errors.New("this host's member has started, so its etcd stays as it is: replace the Machine to change it")
	}
	return h.installer.Accept(request)
}

func (h *host) start(ctx context.Context, request agent.StartRequest) error {
	h.changing.Lock()
	defer h.changing.Unlock()
	command, err := h.installer.Command()
	if err != nil {
		return err
	}
	keys := h.keys.Load()
	if keys == nil {
		return errors.New("etcd's keys are not made yet")
	}
	// A caller that hangs up must not leave etcd half restarted.
	return h.member.start(context.WithoutCancel(ctx), configuration{h.options, request, command, keys})
}
