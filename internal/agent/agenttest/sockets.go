package agenttest

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// WriteTimeouts reads TCP_USER_TIMEOUT from each connection that a process has accepted on a port.
func WriteTimeouts(pid, port int) (timeouts []time.Duration) {
	process := Must(unix.PidfdOpen(pid, 0))
	defer func() { _ = unix.Close(process) }()
	for _, entry := range Must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))) {
		socket, err := unix.PidfdGetfd(process, Must(strconv.Atoi(entry.Name())), 0)
		if err != nil {
			continue // it has just been closed
		}
		if _, err := unix.Getpeername(socket); err == nil && hasPort(Must(unix.Getsockname(socket)), port) {
			timeouts = append(timeouts, time.Duration(Must(unix.GetsockoptInt(socket, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT)))*time.Millisecond)
		}
		Check(unix.Close(socket))
	}
	return timeouts
}

func hasPort(address unix.Sockaddr, port int) bool {
	v4, isV4 := address.(*unix.SockaddrInet4)
	v6, isV6 := address.(*unix.SockaddrInet6)
	return (isV4 && v4.Port == port) || (isV6 && v6.Port == port)
}
