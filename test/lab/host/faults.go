package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

// PowerOn starts the host, if it is off, and does not wait for it. See WaitUp.
func (h *Host) PowerOn() error { return h.change(h.powerOn) }

// PowerOff cuts the power. A container host then answers nothing, and a process host refuses connections.
func (h *Host) PowerOff() error { return h.change(h.powerOff) }

// Reboot cuts the power and restores it.
func (h *Host) Reboot() error { return h.change(h.powerOff, h.powerOn) }

// Wipe boots the host again from its image and its user data, as if its disk were new.
func (h *Host) Wipe() error { return h.change(h.powerOff, h.erase, h.format, h.powerOn) }

// WipeData empties etcd's data directory, and kills etcd if it runs.
func (h *Host) WipeData() error {
	return h.change(func() error {
		// A stopped etcd writes nothing more, and its supervisor does not restart it on half of its data.
		running := h.processes("etcd")
		signal(running, syscall.SIGSTOP)
		defer signal(running, syscall.SIGKILL)
		dir := filepath.Join(h.root(), agent.DataDir)
		entries, err := os.ReadDir(dir)
		if err != nil {
			return errors.WithStack(err)
		}
		for _, entry := range entries {
			if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
				return errors.WithStack(err)
			}
		}
		return nil
	})
}

// Freeze stops every process of the host. Its kernel still accepts connections, and nothing answers them.
func (h *Host) Freeze() error {
	return h.change(func() error {
		h.frozen.Store(true)
		if leader := h.body.leader(); leader != nil {
			leader.Freeze()
		}
		return nil
	})
}

// FreezeEtcd stops etcd alone, so that it hangs while the agent answers.
func (h *Host) FreezeEtcd() error {
	return h.change(func() error {
		etcd, err := h.etcd()
		signal(etcd, syscall.SIGSTOP)
		return err
	})
}

// Thaw undoes Freeze and FreezeEtcd.
func (h *Host) Thaw() error {
	return h.change(func() error {
		h.frozen.Store(false)
		if leader := h.body.leader(); leader != nil {
			leader.Thaw()
		}
		return nil
	})
}

// StopEtcd kills etcd and takes the execute bits from its program, so that it stays down, across reboots too.
func (h *Host) StopEtcd() error {
	return h.change(func() error {
		etcd, err := h.etcd()
		if err != nil {
			return err
		}
		// The link is a path on the host for a container, and a path on this machine for a process host.
		program, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", etcd[0].PID))
		if err != nil {
			return errors.WithStack(err)
		}
		if _, onHost, found := strings.Cut(program, h.root()); found {
			program = onHost
		}
		h.disabled = filepath.Join(h.root(), program)
		if err := os.Chmod(h.disabled, 0o644); err != nil {
			return errors.WithStack(err)
		}
		signal(etcd, syscall.SIGKILL)
		return nil
	})
}

// StartEtcd undoes StopEtcd. etcd runs again when its supervisor next tries.
func (h *Host) StartEtcd() error {
	return h.change(func() error {
		if h.disabled == "" {
			return errors.New("etcd was not stopped")
		}
		return errors.WithStack(os.Chmod(h.disabled, 0o755))
	})
}

// Kill sends SIGKILL to the processes that run a program, such as "etcd" or "etcd-agent". Their supervisor restarts them.
func (h *Host) Kill(program string) error {
	return h.change(func() error {
		running := h.processes(program)
		if len(running) == 0 {
			return errors.Errorf("%s does not run", program)
		}
		signal(running, syscall.SIGKILL)
		return nil
	})
}

// ChangeAddress gives the host a new address from outside any pool, as DHCP may, and its LabMachine reports it.
// A container host keeps running. A process host reboots, because its agent is told its address at start.
func (h *Host) ChangeAddress() error {
	defer h.fleet.announce(h)
	return h.change(func() error {
		next, err := h.fleet.slots.take(Pool{})
		if err != nil {
			return err
		}
		defer h.fleet.slots.free(h.slot)
		h.slot = next
		if !h.on {
			return nil
		}
		return h.body.readdress()
	})
}

func (h *Host) etcd() ([]proc.Info, error) {
	running := h.processes("etcd")
	if len(running) == 0 {
		return nil, errors.New("etcd does not run")
	}
	return running, nil
}

func signal(processes []proc.Info, sig syscall.Signal) {
	for _, info := range processes {
		info.Signal(sig)
	}
}
