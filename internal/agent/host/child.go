package host

import (
	"context"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/agent/etcdlog"
)

const etcdLogPath = "/var/log/etcd.log"

// child supervises etcd as a process that dies with the agent.
type child struct {
	options Options

	mu sync.Mutex
	// cancel ends the loop that keeps etcd running, and ended is closed after it. Both are nil before the first start.
	cancel context.CancelFunc
	ended  chan struct{}
	// since is when the current process started, or zero if there is none.
	since    time.Time
	lastExit string
}

func (c *child) start(context.Context) error {
	c.mu.Lock()
	if c.ended != nil {
		select {
		case <-c.ended:
		default:
			c.mu.Unlock()
			return nil
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended, launched := make(chan struct{}), make(chan error, 1)
	c.cancel, c.ended = cancel, ended
	c.mu.Unlock()

	go func() {
		defer close(ended)
		c.keep(ctx, launched)
	}()
	return errors.Wrap(<-launched, "launching etcd")
}

func (c *child) resume(ctx context.Context) error {
	return c.start(ctx)
}

func (c *child) stop(context.Context) error {
	c.close()
	return nil
}

func (c *child) close() {
	c.mu.Lock()
	cancel, ended := c.cancel, c.ended
	c.mu.Unlock()
	if cancel != nil {
		cancel()
		<-ended
	}
}

func (c *child) status(context.Context) agent.EtcdStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.since.IsZero():
		return agent.EtcdStatus{State: agent.EtcdStopped, Error: c.lastExit}
	case time.Since(c.since) < settledAfter:
		return agent.EtcdStatus{State: agent.EtcdRunning, Error: c.lastExit}
	}
	return agent.EtcdStatus{State: agent.EtcdRunning}
}

// keep reports the outcome of the first launch on launched.
func (c *child) keep(ctx context.Context, launched chan<- error) {
	// The kernel sends the parent-death signal when the thread that forked ends, not when the process does.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	output := &boundedLog{path: c.options.path(etcdLogPath)}
	defer output.close()

	for {
		var reason etcdlog.Reason
		cmd := c.command(ctx, io.MultiWriter(&reason, output))
		err := cmd.Start()
		if err == nil {
			c.mu.Lock()
			c.since = time.Now()
			c.mu.Unlock()
		}
		if launched != nil {
			launched <- err
			launched = nil
		}

		ending := exit{status: 1}
		if err != nil {
			ending.reason = agent.Stable(err).Error()
		} else {
			_ = cmd.Wait() // The process state says more than the error does.
			ending = exitOf(cmd.ProcessState, reason.String())
		}
		c.mu.Lock()
		c.since, c.lastExit = time.Time{}, ending.String()
		if ctx.Err() != nil {
			c.lastExit = ""
		}
		c.mu.Unlock()

		if ending.final() {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(restartDelay):
		}
	}
}

func (c *child) command(ctx context.Context, output io.Writer) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/sh", c.options.path(launcherPath))
	cmd.Dir = c.options.Root
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // etcd takes settings, and proxies, from its environment.
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout
	return cmd
}

func exitOf(state *os.ProcessState, reason string) exit {
	if state == nil {
		return exit{status: 1, reason: reason}
	}
	if wait, ok := state.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		return exit{signal: wait.Signal()}
	}
	return exit{status: state.ExitCode(), reason: reason}
}
