// Package sandbox runs the program again in network, mount and PID namespaces of its own.
//
// The network has no route out. When the program ends, the kernel ends every process in the sandbox, and the mounts
// and links go with the last of them. Three processes take part: the original, which removes the folder and the
// cgroups afterwards; the sandbox's init, which collects orphans; and the program proper.
package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/proc"
)

const (
	stageVariable   = "LAB_SANDBOX_STAGE"
	scratchVariable = "LAB_SANDBOX_SCRATCH"
	cgroupsVariable = "LAB_SANDBOX_CGROUPS"
	pidVariable     = "LAB_SANDBOX_PID"

	initStage    = "init"
	programStage = "program"
)

// Inside tells whether the program runs in the sandbox.
func Inside() bool { return os.Getenv(stageVariable) == programStage }

// PID is the ID that the sandbox's init has outside, for nsenter.
func PID() string { return os.Getenv(pidVariable) }

// Cgroups lists an empty cgroup in each tree that systemd uses. They go with the sandbox.
func Cgroups() []string { return filepath.SplitList(os.Getenv(cgroupsVariable)) }

// TempDir makes a folder that is removed when the program ends, however it ends, in the sandbox or outside.
func TempDir(pattern string) (string, error) {
	return proc.TempDir(os.Getenv(scratchVariable), pattern)
}

// Enter returns nil inside the sandbox, or an error if there can be none. The calling process never returns
// otherwise: it exits as the program in the sandbox does. Prepare runs once beforehand, with the machine's network.
func Enter(prepare func()) error {
	switch os.Getenv(stageVariable) {
	case programStage:
		return nil
	case initStage:
		code, err := runInit()
		if err != nil {
			fmt.Fprintln(os.Stderr, "Cannot set up the lab's sandbox:", err)
		}
		os.Exit(code)
	}
	if os.Geteuid() != 0 {
		return errors.New("the lab does not run as root")
	}
	for _, tool := range []string{"ip", "nft"} {
		if _, err := exec.LookPath(tool); err != nil {
			return errors.Errorf("%s is missing: install iproute2 and nftables", tool)
		}
	}
	prepare()
	code, err := runOutside()
	if err == nil {
		os.Exit(code)
	}
	return err
}

func runOutside() (int, error) {
	scratch, err := proc.TempDir("", "etcd-lab-sandbox-")
	if err != nil {
		return 0, err
	}
	cgroups := makeCgroups(filepath.Base(scratch))
	defer func() {
		for _, dir := range append(cgroups, scratch) {
			_ = proc.RemoveAll(dir) // The reaper tries again.
		}
	}()

	// The parent-death signal follows the thread that forked, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd, err := again(initStage, scratchVariable+"="+scratch, cgroupsVariable+"="+strings.Join(cgroups, ":"))
	if err != nil {
		return 0, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		Pdeathsig:  syscall.SIGKILL,
	}
	code, err := supervise(cmd, waitFor)
	return code, errors.Wrap(err, "making namespaces")
}

func runInit() (int, error) {
	pid, err := os.Readlink("/proc/self")
	if err != nil {
		return 1, errors.WithStack(err)
	}
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return 1, errors.Wrap(err, "making mounts private")
	}
	if err := syscall.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return 1, errors.Wrap(err, "mounting /proc")
	}
	// ip and systemd-nspawn keep their state in /run, and must not find the machine's own services there.
	if err := syscall.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755"); err != nil {
		return 1, errors.Wrap(err, "mounting /run")
	}
	if err := proc.Run("ip", "link", "set", "lo", "up"); err != nil {
		return 1, err
	}
	cmd, err := again(programStage, pidVariable+"="+pid)
	if err != nil {
		return 1, err
	}
	return supervise(cmd, collectOrphans)
}

func again(stage string, env ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return &exec.Cmd{
		Path: self, Args: os.Args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		Env: append(append(os.Environ(), env...), stageVariable+"="+stage),
	}, nil
}

// supervise starts cmd, passes signals on to it, and returns its exit code as a shell would.
func supervise(cmd *exec.Cmd, wait func(pid int) (syscall.WaitStatus, error)) (int, error) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP)
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return 1, errors.WithStack(err)
	}
	go func() {
		for sig := range signals {
			_ = cmd.Process.Signal(sig) // It fails only when the child has ended.
		}
	}()
	status, err := wait(cmd.Process.Pid)
	if err != nil {
		return 1, errors.WithStack(err)
	}
	if status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return status.ExitStatus(), nil
}

func waitFor(pid int) (status syscall.WaitStatus, err error) {
	_, err = syscall.Wait4(pid, &status, 0, nil)
	return status, err
}

// collectOrphans waits for every child, as an init must, until the one with that ID ends.
func collectOrphans(pid int) (status syscall.WaitStatus, err error) {
	for ended := 0; ended != pid && err == nil; {
		ended, err = syscall.Wait4(-1, &status, 0, nil)
	}
	return status, err
}

// makeCgroups makes a cgroup below the process's own, so that its limits still hold, in the unified tree and,
// on a hybrid system, in systemd's. It returns none if one cannot be made: only container hosts need them.
// The name is the same in both, because systemd-nspawn copies its path from one tree to the other.
func makeCgroups(name string) []string {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil
	}
	trees := map[string]string{"": "/sys/fs/cgroup/unified", "name=systemd": "/sys/fs/cgroup/systemd"}
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		trees = map[string]string{"": "/sys/fs/cgroup"}
	}
	var made []string
	for line := range strings.Lines(string(own)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 || trees[fields[1]] == "" {
			continue
		}
		dir := filepath.Join(trees[fields[1]], fields[2], name)
		if os.Mkdir(dir, 0o755) != nil || proc.RemoveAtExit(dir) != nil {
			return nil
		}
		made = append(made, dir)
	}
	return made
}
