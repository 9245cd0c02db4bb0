package host

import (
	"context"
	"net/netip"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

// Service is what a process host runs from each boot until ctx ends, which is when its power is cut.
// The host waits for it then, so it must not call the Host's methods.
type Service func(ctx context.Context, system System)

// System is a host as its Service sees it.
type System struct {
	Name    string
	Address netip.Addr
	// LogDir is the folder with the host's logs.
	LogDir string

	process *process
}

// Path is where a file of the host's lies on this machine.
func (s System) Path(onHost string) string {
	return filepath.Join(s.process.host.root(), relative(onHost))
}

// Start runs a program of the host's, logged to a file of that name. The caller ends it.
func (s System) Start(ctx context.Context, cmd *exec.Cmd, log string) (*proc.Process, error) {
	running, err := s.process.start(ctx, cmd, log)
	if err == nil {
		s.process.agent.Store(running)
	}
	return running, err
}

// Dedicate makes a process host run the service in place of the receiver and the agent. If the host is on, it reboots.
func (h *Host) Dedicate(service Service) error {
	return h.change(func() error {
		p, ok := h.body.(*process)
		if !ok {
			return errors.New("this needs a process host that has no service yet")
		}
		wasOn := h.on
		if err := h.powerOff(); err != nil {
			return err
		}
		if h.body = (&dedicated{process: p, service: service}); !wasOn {
			return nil
		}
		return h.powerOn()
	})
}

type dedicated struct {
	*process
	service Service
}

func (d *dedicated) boot() error {
	h := d.host
	system := System{Name: h.Name(), Address: h.addresses()[0], LogDir: h.logs, process: d.process}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	d.cutPower = func() { cancel(); running.Wait() }
	h.markUp()
	running.Go(func() { d.service(ctx, system) })
	return nil
}
