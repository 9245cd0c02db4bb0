package proc

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/errors"
)

// Usage is what a process consumes.
type Usage struct {
	ResidentBytes int64
	// CPU is user and system time since the process started.
	CPU time.Duration
}

// Info describes a process at one moment.
type Info struct {
	PID, Parent int
	// Name is the first 15 bytes of the program's file name.
	Name string
	Usage

	session int
	state   string
}

// Signal sends sig to the process. One that has ended meanwhile needs no signal, so there is no error.
func (i Info) Signal(sig syscall.Signal) { _ = syscall.Kill(i.PID, sig) }

// clockTick is USER_HZ, which Linux fixes for all architectures that the lab runs on.
const clockTick = 10 * time.Millisecond

// read parses /proc/PID/stat. Fields are numbered as in proc_pid_stat(5).
func read(pid int) (Info, error) {
	data, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return Info{}, errors.WithStack(err)
	}
	stat := string(data)
	open, end := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[end+1:])
	if open < 0 || end < open || len(fields) < 22 {
		return Info{}, errors.Errorf("cannot parse the state of process %d: %q", pid, stat)
	}
	field := func(n int) int {
		value, _ := strconv.Atoi(fields[n-3])
		return value
	}
	return Info{
		PID: pid, Parent: field(4), Name: stat[open+1 : end], session: field(6), state: fields[0],
		Usage: Usage{
			ResidentBytes: int64(field(24)) * int64(os.Getpagesize()),
			CPU:           time.Duration(field(14)+field(15)) * clockTick,
		},
	}, nil
}

// family lists the live members of a session and their descendants, parents first.
// The session finds orphans, and descent finds those that started a session of their own.
func family(session int) []Info {
	entries, _ := os.ReadDir("/proc")
	var members []Info
	children := map[int][]Info{}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		info, err := read(pid)
		switch {
		case err != nil || info.state == "Z" && threads(pid) <= 1:
		case info.session == session:
			members = append(members, info)
		default:
			children[info.Parent] = append(children[info.Parent], info)
		}
	}
	for i := 0; i < len(members); i++ {
		members = append(members, children[members[i].PID]...)
	}
	return members
}

// threads counts a process's threads. A zombie that has more than one still holds its sockets and files.
func threads(pid int) int {
	tasks, _ := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/task")
	return len(tasks)
}

// killFamily returns once no member is left, so that their ports and files are free.
func killFamily(session int) {
	tick := time.NewTicker(2 * time.Millisecond)
	defer tick.Stop()
	for members := family(session); len(members) > 0; members = family(session) {
		for _, member := range members {
			member.Signal(syscall.SIGKILL)
		}
		<-tick.C
	}
}

// Freeze stops the process and all that it started, those that fork meanwhile included.
func (p *Process) Freeze() {
	stopped := map[int]bool{}
	for before := -1; before != len(stopped); {
		before = len(stopped)
		for _, member := range p.Family() {
			member.Signal(syscall.SIGSTOP)
			stopped[member.PID] = true
		}
	}
}

// Thaw lets the process and all that it started run again.
func (p *Process) Thaw() {
	for _, member := range p.Family() {
		member.Signal(syscall.SIGCONT)
	}
}
