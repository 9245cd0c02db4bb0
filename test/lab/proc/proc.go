// Package proc runs the lab's child processes, and sees to it that none outlives the lab.
package proc

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/errors"
)

// Process is a child that leads a session of its own, so that Ctrl-C reaches only the lab.
type Process struct {
	pid  int
	name string
	log  string
	done chan struct{}
	err  error
}

// Start runs cmd and appends its output to the file at log. Standard output that cmd already has is kept.
// The child gets no environment but PATH and cmd.Env, so no proxy setting or credential of the user's reaches it.
func Start(cmd *exec.Cmd, log string) (*Process, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer func() { _ = out.Close() }()
	cmd.Stderr = out
	if cmd.Stdout == nil {
		cmd.Stdout = out
	}
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, cmd.Env...)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	if err := cmd.Start(); err != nil {
		return nil, errors.WithStack(err)
	}

	p := &Process{pid: cmd.Process.Pid, name: filepath.Base(cmd.Path), log: log, done: make(chan struct{})}
	forget, err := entrust(charge{Session: p.pid})
	go func() {
		defer close(p.done)
		p.err = cmd.Wait()
		killFamily(p.pid)
		forget()
	}()
	if err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// PID is the process's ID.
func (p *Process) PID() int { return p.pid }

// Log is the path of the file that holds the process's output.
func (p *Process) Log() string { return p.log }

// Done is closed once the process and all that it started have ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns when Done is closed, with nil if the process exited with status 0.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Running tells whether the process has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Kill ends the process and all that it started with SIGKILL, and waits for that.
func (p *Process) Kill() {
	if p.Running() {
		killFamily(p.pid)
	}
	<-p.done
}

// Stop asks the process to end with SIGTERM, and kills it if ctx ends first.
func (p *Process) Stop(ctx context.Context) {
	if p.Running() {
		Info{PID: p.pid}.Signal(syscall.SIGTERM)
	}
	select {
	case <-p.done:
	case <-ctx.Done():
		p.Kill()
	}
}

// Family lists the process and all that it started. It is empty once the process has ended.
func (p *Process) Family() []Info {
	if !p.Running() {
		return nil
	}
	return family(p.pid)
}

// Usage reads the memory and CPU time of the process, without its children.
func (p *Process) Usage() (Usage, error) {
	if !p.Running() {
		return Usage{}, errors.Errorf("%s has ended", p.name)
	}
	info, err := read(p.pid)
	return info.Usage, err
}

// Await polls until ready returns nil. It gives up, with the end of the log, as soon as the process ends.
func (p *Process) Await(ctx context.Context, ready func() error) error {
	tick := time.NewTicker(25 * time.Millisecond)
	defer tick.Stop()
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-tick.C:
		case <-p.done:
			return errors.Errorf("%s ended (%v); the end of %s:\n%s", p.name, p.err, p.log, tail(p.log))
		case <-ctx.Done():
			return errors.Wrapf(ctx.Err(), "%s is not ready (%v); see %s", p.name, err, p.log)
		}
	}
}

func tail(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(lines[max(0, len(lines)-10):], "\n")
}

// Output runs a short command to its end and returns its standard output. An error holds its standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	return stdout.String(), errors.Wrapf(err, "%s: %s", strings.Join(cmd.Args, " "), bytes.TrimSpace(stderr.Bytes()))
}

// Run is Output for a command whose output is of no interest.
func Run(name string, args ...string) error {
	_, err := Output(exec.Command(name, args...))
	return err
}
